import tracemalloc

import formulaic
import numpy as np
import pandas as pd
import pytest

import gramian
from gramian import ols
from gramian._formula.parse import parse
from houses import assert_params, make_houses, reference

HOUSES = make_houses()


def least_squares(formula, frame):
    """formulaic's own matrix, solved by NumPy."""
    y, x = formulaic.model_matrix(formula, frame)
    scale = np.linalg.norm(x, axis=0)
    return dict(zip(x.columns, np.linalg.lstsq(x / scale, y.iloc[:, 0])[0] / scale, strict=True))


@pytest.mark.parametrize(
    "formula",
    [
        "price ~ area",
        "price ~ 1",
        "np.log(price) ~ np.log(area) + I(area ** 2) + district",
        "price ~ district * heating",
        "price ~ area * district * heating",
        "price ~ district:heating",
        "price ~ district / area",
        "price ~ area:rooms + garden",
        "price ~ 0 + district + heating",
        "price ~ area + C(rooms) - 1",
        "price ~ C(area // 1000)",
        "price ~ (area + rooms + heating) ** 2",
        "price ~ C(district, Treatment('south'))",
        "price ~ I(area > 1000) + I((district == 'north') & (rooms < 9))",
        "I(price / area) ~ np.sqrt(rooms) + np.maximum(area - 1500, 0)",
        "price ~ center(area) + I(center(area) ** 2)",
        "price ~ Q('area')",
    ],
)
def test_names_and_coefficients_are_those_of_statsmodels(formula):
    model, expected = ols(formula, HOUSES), reference(formula, HOUSES)
    names = {name: name.replace(".0]", "]") for name in expected.params.index}
    assert_params(model, expected.params.rename(names), rtol=1e-7)
    np.testing.assert_allclose(model.predict(HOUSES), expected.fittedvalues, rtol=1e-9)


@pytest.mark.parametrize(
    "terms",
    [
        "scale(area)",
        "poly(area, 4)",
        "poly(area, 2, raw=True)",
        "poly(log(area), 2) * heating",
        "poly(area, 2):poly(rooms, 2)",
        "bs(area, df=6)",
        "bs(area, knots=[900, 1500], degree=2)",
        "bs(area, knots=[900], lower_bound=0, upper_bound=3000)",
    ],
)
def test_terms_that_learn_from_data_agree_in_memory_and_streamed(terms, tmp_path):
    formula = f"price ~ {terms}"
    for i, start in enumerate(range(0, 120, 25)):
        HOUSES.sort_values("area")[start : start + 25].to_csv(tmp_path / f"{i}.csv", index=False)
    expected = least_squares(formula, HOUSES)
    in_memory, streamed = ols(formula, HOUSES), ols(formula, tmp_path)
    assert_params(in_memory, expected, rtol=1e-7)
    assert_params(streamed, expected, rtol=1e-7)
    np.testing.assert_allclose(streamed.predict(HOUSES[:2]), in_memory.predict(HOUSES)[:2])


def test_a_spline_on_too_many_streamed_rows_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr("gramian._formula.transforms._MAX_SPLINE_VALUES", 100)
    for name in "ab":
        HOUSES.to_csv(tmp_path / f"{name}.csv")
    with pytest.raises(ValueError, match=r"bs\(area, df=5\).*give knots"):
        ols("price ~ bs(area, df=5)", tmp_path)


def test_a_caret_is_a_power():
    expected = ols("price ~ area + I((area + 1) ** 2)", HOUSES).params
    assert ols("price ~ area + I((area + 1)^2)", HOUSES).params == expected


def test_integer_products_do_not_overflow():
    x = np.array([50_000, 60_000, 70_000, 90_000], np.int32)
    frame = {"x": x, "y": 3 + 2 * x.astype(float) ** 2}
    assert_params(ols("y ~ I(x * x)", frame), {"Intercept": 3, "I(x * x)": 2})


def test_dot_is_every_other_column():
    frame = HOUSES[["area", "price", "district", "weight", "id"]]
    expected = reference("np.log(price) ~ area + district", frame, "weight").params
    assert_params(ols("log(price) ~ . - id", frame, weights="weight"), expected)


def test_a_formula_may_have_more_terms_than_python_has_stack_frames():
    names = [f"x{j}" for j in range(1100)]
    formula = parse(f"y ~ g + {' + '.join(names)} + a:b - x7")
    assert [
        block.names
        for block in formula.subterms(dict.fromkeys([*names, "a", "b"], "number") | {"g": "label"})
    ] == [("g",), *((name,) for name in names if name != "x7"), ("a", "b")]
    assert len(parse("y ~ .", tuple(names)).terms) == 1100


def test_names_with_spaces_and_dots():
    frame = HOUSES.rename(columns={"price": "sale.price", "area": "floor area (m²)"})
    model = ols("log(sale.price) ~ `floor area (m²)` + log(`floor area (m²)`)", frame)
    expected = reference("np.log(price) ~ area + np.log(area)", HOUSES).params
    names = ["Intercept", "floor area (m²)", "log(`floor area (m²)`)"]
    assert_params(model, zip(names, expected, strict=True))


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_dates_count_days_since_1970(unit):
    days = HOUSES.assign(sold=(HOUSES.sold - pd.Timestamp(0)).dt.days)
    frame = HOUSES.assign(sold=HOUSES.sold.dt.as_unit(unit))
    assert_params(ols("price ~ sold", frame), reference("price ~ sold", days).params)
    late = ols("price ~ I(sold >= '2023-07-01')", frame).params.values()
    np.testing.assert_allclose(list(late), reference("price ~ I(sold >= 19539)", days).params)


def test_base_level_is_a_categorical_columns_own_first():
    order = ["unused", "south", "north", "Zürich", "Old Town"]
    frame = HOUSES.assign(district=pd.Categorical(HOUSES.district, order))
    assert ols("price ~ district", frame).levels == {"district": order[1:]}


def test_numeric_levels_sort_by_value_and_floats_keep_their_point():
    assert ols("price ~ C(rooms)", HOUSES).levels == {"C(rooms)": ["3", "6", "9", "12"]}
    frame = HOUSES.astype({"rooms": float})
    model = ols("price ~ C(rooms)", frame)
    assert_params(model, reference("price ~ C(rooms)", frame).params)
    np.testing.assert_array_equal(model.predict(HOUSES), model.predict(frame))


def test_a_level_seen_only_in_dropped_rows_gets_no_column():
    frame = HOUSES.copy()
    frame.loc[0, ["district", "area"]] = "Alps", np.nan
    frame.loc[1, ["district", "weight"]] = "Atlantis", 0
    formula = "price ~ area + district"
    expected = reference(formula, HOUSES[2:], "weight").params
    assert_params(ols(formula, frame, weights="weight"), expected)


def test_an_aliased_column_is_dropped_and_named():
    frame = HOUSES.assign(double=2 * HOUSES.area)
    with pytest.warns(gramian.CollinearWarning, match="double"):
        model = ols("price ~ area + double", frame)
    assert_params(model, {**reference("price ~ area", frame).params, "double": 0})


def test_categories_are_never_expanded():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"y": rng.random(50_000), "g": rng.integers(0, 300, 50_000)})
    ols("y ~ C(g)", frame[:10])
    tracemalloc.start()
    model = ols("y ~ 0 + C(g)", frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000 * 300 / 2
    np.testing.assert_allclose(list(model.params.values()), frame.groupby("g").y.mean())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("price ~ area**2", r"write I\(area\*\*2\)"),
        ("price ~ area + area^2", r"write I\(area\*\*2\)"),
        ("price ~ area*area", r"write I\(area\*area\)"),
        ("price ~ area/1000", r"write I\(area/1000\)"),
        ("price ~ log(id - 1)", r"log\(id - 1\) is infinite in row 0, where id is 1"),
        ("price ~ sqrt(id - 3)", r"sqrt\(id - 3\) is undefined in row 0"),
        ("price ~ log(district)", "'district' holds text"),
        ("district ~ area", "'district' holds text"),
        ("price ~ arae", "no column 'arae'; did you mean area"),
        ("price ~ . - idd", "no column 'idd'"),
        ("price ~ area + (area | district)", "effects come after"),
        ("price + area ~ rooms", "one response"),
        ("price", "one response"),
        ("price ~", "nothing after"),
        ("price ~ price", "both sides"),
        ("price ~ floor area", "backticks"),
        ("price ~ (area", "cannot read the formula"),
        ("price ~ C(district, Treatment('west'))", "no level 'west'"),
        ("price ~ C(district, Helmert)", "only a base level"),
        ("price ~ poly(rooms, 4)", "more than 4 distinct"),
        ("price ~ log(poly(area, 2))", "must stand alone"),
        ("poly(price, 2) ~ area", "one column of numbers"),
        ("price ~ lag(area)", "cannot call lag"),
        ("price ~ I(area - area.mean())", "cannot call area.mean"),
        ("price ~ I(area[0])", "not allowed"),
    ],
)
def test_a_bad_formula_gets_a_message_that_names_the_cause(formula, message):
    with pytest.raises(ValueError, match=message):
        ols(formula, HOUSES)


@pytest.mark.parametrize("formula", ["price ~ {}", "Q({}) ~ area", "price ~ poly(area, {})"])
def test_a_formula_runs_no_code(formula, tmp_path):
    marker = tmp_path / "ran"
    with pytest.raises(ValueError, match=r"cannot call open|must be a constant"):
        ols(formula.format(f"open({marker.as_posix()!r}, 'w')"), HOUSES)
    assert not marker.exists()


def test_identifiers_are_refused():
    frame = make_houses(3000).assign(name=lambda f: "house " + f.id.astype(str))
    with pytest.raises(ValueError, match=r"name has at least 3,000 levels.*identifier"):
        ols("price ~ name", frame)
    with pytest.raises(ValueError, match=r"name has a different value in every row"):
        ols("price ~ name", frame[:50])
    with pytest.raises(ValueError, match=r"at least 9,000 columns"):
        ols("price ~ C(id):poly(area, 3)", frame)


def test_a_stray_word_among_numbers_is_an_error():
    frame = HOUSES.astype({"area": object})
    frame.loc[7, "area"] = "unknown"
    with pytest.raises(ValueError, match="'area' is mostly numbers, but row 7 has 'unknown'"):
        ols("price ~ area", frame)


def test_bad_weights_and_no_rows_are_named():
    with pytest.raises(ValueError, match="'weight' is -1 in row 3"):
        ols("price ~ area", HOUSES.assign(weight=np.where(HOUSES.id == 4, -1, 1)), weights="weight")
    with pytest.raises(ValueError, match="all 120 have a missing value"):
        ols("price ~ area", HOUSES.assign(area=None))
    with pytest.raises(ValueError, match="no rows"):
        ols("price ~ area", HOUSES[:0])


def test_predict_matches_columns_by_name_and_keeps_every_row():
    formula = "price ~ area + district"
    new = HOUSES[["district", "rooms", "area"]][:5].copy()
    new.loc[1, "area"], new.loc[3, "district"] = np.nan, None
    expected = reference(formula, HOUSES).fittedvalues[:5].to_numpy(copy=True)
    expected[[1, 3]] = np.nan
    model = ols(formula, HOUSES)
    np.testing.assert_allclose(model.predict(new), expected)
    np.testing.assert_allclose(model.predict(dict(new.iloc[0])), expected[:1])
    assert model.predict(new[:0]).shape == (0,)


def test_predict_names_what_it_cannot_use():
    model = ols("price ~ area + district + sold", HOUSES)
    with pytest.raises(ValueError, match="row 0 has district = 'west', which the fit never saw"):
        model.predict(HOUSES.assign(district="west"))
    with pytest.raises(ValueError, match="no column 'area'"):
        model.predict(HOUSES.drop(columns="area"))
    with pytest.raises(ValueError, match=r"'sold'.*where dates are expected"):
        model.predict(HOUSES.assign(sold=2023))


def test_predict_refuses_a_combination_of_levels_that_has_no_estimate():
    empty = (HOUSES.district == "north") & (HOUSES.heating == "oil")
    with pytest.warns(gramian.CollinearWarning):
        model = ols("price ~ district * heating", HOUSES[~empty])
    with pytest.raises(ValueError, match="district = 'north' with heating = 'oil'"):
        model.predict(HOUSES)
