"""What a formula means where R, Python and the data's types could each suggest something else."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gramian
from gramian import ols
from gramian._formula.parse import parse
from houses import assert_params, make_houses, reference

HOUSES = make_houses()
SIZES = ["small", "medium", "large"]


def holds(condition, frame, new=None):
    """Where a condition is true, read from a model of its row number with no other term."""
    model = ols(f"row ~ 0 + I(1 * ({condition}))", frame.assign(row=np.arange(1, len(frame) + 1)))
    return list(pickle.loads(pickle.dumps(model)).predict(frame if new is None else new) > 0)


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("I( (x)^2*1e3 )", "I(x ** 2 * 1000.0)"),
        ('I((g=="a")&(x<1))', "I((g == 'a') & (x < 1))"),
        ("I(g == 'a' & x < 1)", "I((g == 'a') & (x < 1))"),
        ("I(!x > 1)", "I(!(x > 1))"),
        ("I(x-(z-1)%%2)", "I(x - (z - 1) %% 2)"),
        ("I((-x)^-1)", "I((-x) ** (-1))"),
        ("bs(x,knots=(1,),)", "bs(x, knots=(1,))"),
        ("log(lambda)", "log(lambda)"),
    ],
)
def test_a_factor_has_one_name_however_it_is_typed(written, name):
    assert parse(f"y ~ {written}").factors[0].name == name


def test_pythons_operators_bind_as_in_python():
    x, flag = HOUSES.id, HOUSES.garden
    for expression, value in [("3 * id % 7 // 2", 3 * x % 7 // 2), ("~garden * id", ~flag * x)]:
        (slope,) = ols(f"y ~ 0 + I({expression})", HOUSES.assign(y=value)).params.values()
        assert slope == pytest.approx(1)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("price ~ area-rooms", r"cannot remove rooms.*I\(a - b\)"),
        ("price ~ area * rooms - area:garden", "cannot remove area:garden"),
        ("price ~ area + rooms + -rooms", "cannot remove rooms"),
        ("price ~ . - log(area)", "cannot remove log"),
        ("price ~ (1 + 0):area", "a term on each side"),
        ("price ~ (area + rooms)^1.5", "whole number"),
        ("price ~ area + 2", "2 is not a term"),
        ("price ~ area > 900", r"write I\("),
        ("price ~ I(1 < rooms < 9)", "cannot be chained"),
        ("price ~ I(rooms = 3)", "write =="),
        ("price ~ I(~area > 900)", r"write ~\("),
        ("price ~ I(log(id - 2.5) > 0)", "undefined in row 0"),
        ("price ~ I(rooms %in% c(3, 'a'))", "numbers or of texts"),
        ("price ~ I(sold > '2023-13-01')", "write a date"),
        ("price ~ scale(area, 'yes')", "TRUE, FALSE or a number"),
        ("price ~ bs(area, knots=[5000])", "knots must lie"),
        ("price ~ log(area) + `log(area)`", r"Q\('log\(area\)'\)"),
        ("price ~ " + "(" * 2000 + "area" + ")" * 2000, "nested too deeply"),
    ],
    ids=lambda text: text[:40],
)
def test_what_would_mislead_is_refused(formula, message):
    with pytest.raises(ValueError, match=message):
        ols(formula, HOUSES)


def test_a_column_that_the_dot_left_out_may_be_removed():
    frame = HOUSES[["price", "area", "weight"]]
    model = ols("price ~ . - weight - price", frame, weights="weight")
    assert list(model.params) == ["Intercept", "area"]


@pytest.mark.parametrize("name", ["Intercept", "area:id", "heating[T.oil]"])
def test_no_column_takes_another_coefficients_name(name):
    frame = HOUSES.rename(columns={"rooms": name})
    with pytest.raises(ValueError, match=r"name of another coefficient; write Q\("):
        ols(f"price ~ heating + area:id + `{name}`", frame)
    assert len(ols(f"price ~ heating + area:id + Q('{name}')", frame).params) == 4


def test_ordered_levels_compare_in_their_order(tmp_path):
    frame = pd.DataFrame({"size": pd.Categorical(SIZES * 2, SIZES, ordered=True)})
    assert holds("size >= 'medium'", frame) == [False, True, True] * 2
    assert holds("'large' > size", frame, {"size": SIZES}) == [True, True, False]
    assert holds("size >= 'medium'", frame.astype(str)) == [True, True, False] * 2
    with pytest.raises(ValueError, match="'huge' is not among"):
        holds("size < 'huge'", frame)
    with pytest.raises(ValueError, match="'huge' is not among"):
        holds("size < 'large'", frame, {"size": ["huge"]})
    frame = frame.assign(y=[0, 5, 5] * 2)
    frame.to_parquet(tmp_path / "sizes.parquet", row_group_size=1)
    enum = pl.DataFrame({"size": pl.Series(SIZES, dtype=pl.Enum(SIZES)), "y": [0, 5, 5]})
    for data in tmp_path, enum:
        assert list(ols("y ~ I(size > 'small')", data).params.values()) == pytest.approx([0, 5])


def test_a_stream_compares_text_but_refuses_levels_with_an_order():
    frame = pd.DataFrame({"size": SIZES * 2, "y": [5, 0, 0] * 2})
    model = ols("y ~ I(size > 'medium')", pa.table(frame).to_reader())
    assert list(model.params.values()) == pytest.approx([0, 5])
    frame["size"] = pd.Categorical(frame["size"], SIZES, ordered=True)
    with pytest.raises(ValueError, match="a stream cannot give"):
        ols("y ~ I(size > 'medium')", pa.table(frame).to_reader())


@pytest.mark.parametrize("condition", ["x == -0.1", "x >= -0.1", "x %in% c(-0.1, 7)"])
def test_a_constant_is_rounded_as_its_column_was(condition):
    frame = pd.DataFrame({"x": np.float32([-0.3, -0.2, -0.1])})
    assert holds(condition, frame) == [False, False, True]


def test_a_date_is_read_on_its_columns_clock():
    days = pd.date_range("2024-03-30", periods=4, tz="Europe/Berlin")  # Summer time begins.
    frame, later = pd.DataFrame({"day": days}), [False, False, True, True]
    assert holds("day >= '2024-04-01'", frame) == later
    assert holds("day >= '2024-03-31T22:00Z'", frame) == later
    assert holds("day %in% c('2024-04-01', '2024-04-02')", frame) == later
    for new in days.tz_convert("Asia/Tokyo"), days.tz_localize(None), days.strftime("%Y-%m-%d"):
        assert holds("day == '2024-04-01' | day == '2024-04-02'", frame, {"day": new}) == later
    trend = ols("y ~ day", frame.assign(y=[0, 24, 47, 71]))
    assert trend.predict({"day": "2024-04-01"}) == pytest.approx([47])


def test_a_chosen_base_level_is_left_out_where_one_level_must_be(tmp_path):
    unit, period = np.divmod(np.arange(60), 3)
    frame = pd.DataFrame({"unit": unit, "period": period, "treated": unit % 2})
    frame["y"] = np.random.default_rng(0).normal(size=60)
    effects, term = "y ~ C(unit) + C(period)", "C(period, Treatment(1))"
    model = ols(f"{effects} + {term}:treated", frame, cluster="unit")
    model.save(tmp_path / "model.gram")
    by_hand = f"{effects} + I(treated * (period == 0)) + I(treated * (period == 2))"
    expected = reference(by_hand, frame, cov_type="cluster", cov_kwds={"groups": unit})
    for fit in model, gramian.load(tmp_path / "model.gram"):
        assert list(fit.params)[-2:] == [f"{term}[T.0]:treated", f"{term}[T.2]:treated"]
        np.testing.assert_allclose(fit.summary().coef[-2:], expected.params[-2:])
        np.testing.assert_allclose(fit.summary().std_err[-2:], expected.bse[-2:])
    # Where every level has an estimate, none is forced to 0.
    for formula in f"y ~ {term}:treated", f"y ~ 0 + {term}":
        assert_params(ols(formula, frame), reference(formula, frame).params)


def test_a_factorial_is_limited_by_its_coefficients(monkeypatch, tmp_path):
    monkeypatch.setattr("gramian._formula.levels.MAX_COLUMNS", 20)
    formula = "price ~ district * heating * garden"  # 15 coefficients, 44 with base levels.
    frame = make_houses(400).sort_values("district", ascending=False)
    frame[:150].to_parquet(tmp_path / "1.parquet")  # Without the base level.
    frame[150:].to_parquet(tmp_path / "2.parquet")
    expected = reference(formula, frame, cov_type="HC1")
    model = pickle.loads(pickle.dumps(ols(formula, tmp_path, cov="HC1")))
    assert_params(model, expected.params)
    np.testing.assert_allclose(model.summary().std_err, expected.bse[list(model.params)])
    model = ols(formula, frame[::2]).merge(ols(formula, frame[1::4])).partial_fit(frame[3::4])
    assert_params(model, expected.params)
    with pytest.raises(ValueError, match="too wide to change its base levels"):
        model.merge(ols(formula, frame.replace("north", "Alps")))


@pytest.mark.parametrize(
    "terms", ["(.)**5", ".**1000000000", "(.)^3:(.)^3", "*".join("abcdefghijklmn")]
)
def test_too_many_terms_are_refused_before_they_are_all_made(terms):
    with pytest.raises(ValueError, match="more than the 8,192 columns"):
        parse(f"y ~ {terms}", tuple(f"x{j}" for j in range(20)))


def test_too_deep_an_interaction_is_refused_before_it_is_coded():
    frame = pd.DataFrame({f"g{j}": ["a", "b"] for j in range(60)})
    with pytest.raises(ValueError, match="more than the 8,192 columns"):
        ols("y ~ " + ":".join(frame), frame.assign(y=[0, 1]))


@pytest.mark.parametrize("dtype", ["int64", "Int64", "uint64", "category"])
def test_long_identifiers_are_compared_by_every_digit(dtype, tmp_path):
    big = 2**60
    frame = pd.DataFrame({"id": pd.Series([7, big, big + 1, big + 2]).astype(dtype)})
    assert holds(f"id == {big + 1}", frame) == [False, False, True, False]
    assert holds(f"{big} != id", frame) == [True, False, True, True]
    assert holds(f"id %in% c(7, {big + 2})", frame) == [True, False, False, True]
    frame.assign(y=[0, 0, 5, 0]).to_csv(tmp_path / "ids.csv", index=False)
    model = ols(f"y ~ I(id == {big + 1})", tmp_path / "ids.csv")
    assert list(model.params.values()) == pytest.approx([0, 5])


def test_a_long_identifier_is_not_compared_once_rounded():
    frame = pd.DataFrame({"id": 2**60 + np.arange(4), "y": np.arange(4)})
    with pytest.raises(ValueError, match="needs every digit"):
        ols(f"y ~ log(id) + I(id == {2**60})", frame)


def test_a_constant_keeps_its_fraction_and_size_beside_large_integers():
    frame = pd.DataFrame({"n": [2**60, 0, 1]})
    assert holds("n >= 0.5 & n < 1e30", frame) == [True, False, True]
    assert holds("n %in% c(0.5, 1)", frame) == [False, False, True]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_categories_that_are_numbers_equal_those_numbers(dtype):
    frame = pd.DataFrame({"dose": pd.Categorical(np.array([0.1, -2, 3, 0.1], dtype))})
    assert holds("dose == 0.1", frame) == [True, False, False, True]
    assert holds("dose != -2", frame, {"dose": [-2, 3, None]}) == [False, True, False]
    assert holds("dose %in% 3:-2", frame) == [False, True, True, False]
    with pytest.raises(ValueError, match="'dose' holds categories"):
        holds("dose > 0", frame)


def test_two_columns_of_levels_are_compared_by_name():
    frame = pd.DataFrame(
        {"a": ["x", "y", "z", None, "z"], "b": pd.Categorical(["x", "z", "z", "x", "w"])}
    )
    assert holds("a == b", frame) == [True, False, True, False, False]
    assert holds("a != b", frame) == [False, True, False, False, True]
