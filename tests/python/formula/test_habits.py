"""What users of R, fixest, statsmodels and Stata write, against columns that are built by hand."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import gramian
from gramian import ols

rng = np.random.default_rng(18)
N = 240
D = pd.DataFrame(
    {
        "x": rng.normal(size=N),
        "z": rng.uniform(1, 3, N),
        "g": rng.choice(["a", "b", "c"], N),
        "h": rng.choice(["u", "v"], N),
        "period": np.tile([1, 2, 3, 10], N // 4),
        "unit": np.repeat(np.arange(N // 4), 4),
    }
)
D["treated"] = D.unit % 2 == 0
D["y"] = D.x + D.z + D.treated * D.period + rng.normal(size=N) * D.z


def dummies(column, levels, times=1):
    return [(column == level) * times for level in levels]


def matrix(columns):
    return np.column_stack([np.broadcast_to(np.asarray(c, float), N) for c in columns])


COLUMNS = {
    "i(period, ref=2)": [1, *dummies(D.period, [1, 3, 10])],
    "0 + i(period, ref=2)": dummies(D.period, [1, 3, 10]),
    "i(period)": [1, *dummies(D.period, [2, 3, 10])],
    "i(g, x)": [1, *dummies(D.g, "abc", D.x)],
    "i(period, treated, ref=2)": [1, *dummies(D.period, [1, 3, 10], D.treated)],
    "i(period, log(z), c(1, 10))": [1, *dummies(D.period, [2, 3], np.log(D.z))],
    "i(g, ref='b'):x": [1, *dummies(D.g, "ac", D.x)],
    "factor(period)": [1, *dummies(D.period, [2, 3, 10])],
    "0 + C(g, Sum)": dummies(D.g, "abc"),
    "C(g, contr.sum)": [1, *(1.0 * own - (D.g == "c") for own in dummies(D.g, "ab"))],
    "x + offset(0 * z)": [1, D.x],
    "ifelse(x > 0, z, 0) + cut(z, c(0, 2, Inf))": [1, D.z * (D.x > 0), D.z > 2],
    "as.factor(g)": [1, *dummies(D.g, "bc")],
    "factor(g, levels=c('c', 'b', 'a'))": [1, *dummies(D.g, "ba")],
    "relevel(factor(period), ref='3')": [1, *dummies(D.period, [1, 2, 10])],
    "relevel(g, 2)": [1, *dummies(D.g, "ac")],
    "asinh(x) + pmin(x, 0) + pmax(x, z - 2, 0)": [
        *(1, np.log(D.x + np.hypot(D.x, 1)), D.x.clip(upper=0), D.x.clip(D.z - 2).clip(0))
    ],
}


@pytest.mark.parametrize("terms", COLUMNS)
def test_columns_from_frames_files_saved_and_merged_models(terms, tmp_path):
    formula, x = f"y ~ {terms}", matrix(COLUMNS[terms])
    coef = np.linalg.lstsq(x, D.y)[0]
    D[:100].to_csv(tmp_path / "1.csv", index=False)
    D[100:].to_csv(tmp_path / "2.csv", index=False)
    ols(formula, D[:100]).save(tmp_path / "first.gram")
    merged = gramian.load(tmp_path / "first.gram").merge(ols(formula, D[100:]))
    whole = pickle.loads(pickle.dumps(ols(formula, D, cov="HC1")))
    for model in (whole, ols(formula, tmp_path / "*.csv"), merged):
        assert list(model.params.values()) == pytest.approx(coef, rel=1e-9)
        assert model.predict(D.drop(columns="y")) == pytest.approx(x @ coef, rel=1e-9)


def test_i_names_its_coefficients_as_fixest_does():
    model = ols("y ~ i(period, treated, ref=2) + i(g)", D.astype({"period": float}))
    slopes = [f"period::{level}:treated" for level in (1, 3, 10)]
    assert list(model.params) == ["Intercept", *slopes, "g::b", "g::c"]


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("i(period, ref=4)", "has no level '4'"),
        ("i(period, g)", "'g' holds text"),
        ("i(period, 2)", "uses no column"),
        ("i(period, bin=2)", "takes a column, var=, ref="),
        ("relevel(factor(period), ref=10)", "write ref='10'"),
        ("factor(g, levels=c('a', 'b'))", "does not list.*c"),
        ("log(factor(g))", "cannot stand within"),
    ],
)
def test_refusals(terms, message):
    with pytest.raises(ValueError, match=message):
        ols(f"y ~ {terms}", D)


def test_cut_and_ifelse_name_their_levels_as_r_does():
    levels = {
        "cut(x, c(-Inf, 2, 1000, Inf))": ["(-Inf,2]", "(2,1e+03]"],
        "cut(x, 3)": ["(0.991,4]", "(4,7]", "(7,10]"],
        "cut(x, c(1, 2, 5), right=FALSE, include.lowest=TRUE)": ["[1,2)", "[2,5]"],
        "cut(x, seq(0, 10, by=5), labels=c('low', 'high'))": ["low", "high"],
        "ifelse(x > 5, 'hi', ifelse(x > 1, 'mid', 'lo'))": ["hi", "lo", "mid"],
    }
    data = {"x": [1, 2, 5, 10], "y": [1, 3, 2, 7]}
    for term, names in levels.items():
        assert ols(f"y ~ {term}", data).levels == {term: names}
    model = ols("y ~ cut(x, c(1, 2, 5))", data)
    assert model.n_samples_dropped_ == 2
    assert model.predict(data) == pytest.approx([np.nan, 3, 2, np.nan], nan_ok=True)


def test_ifelse_needs_only_the_branch_that_it_takes():
    data = D.assign(z=D.z.where(D.period > 1), filled=D.z.where(D.period > 1, 0))
    expected = list(ols("y ~ filled", data).params.values())
    for term in ("ifelse(is.na(z), 0, z)", "ifelse(period == 1, 0, z)"):
        assert list(ols(f"y ~ {term}", data).params.values()) == pytest.approx(expected)
    assert ols("y ~ ifelse(z > 2, 'a', g)", data).n_samples_dropped_ == N // 4


@pytest.mark.parametrize("terms", ["C(g, Sum) * C(h, Sum)", "C(g, Sum) * x + h", "C(g, Sum) * h"])
def test_sum_contrasts_are_statsmodels(terms, tmp_path):
    theirs = smf.ols(f"y ~ {terms}", D).fit(cov_type="HC1")
    for name, part in D.groupby("g"):
        part.to_csv(tmp_path / f"{name}.csv", index=False)
    for data in (D, tmp_path):
        model = pickle.loads(pickle.dumps(ols(f"y ~ {terms}", data, cov="hc1")))
        assert model.params == pytest.approx(theirs.params.to_dict())
        assert model.summary().std_err == pytest.approx(theirs.bse[list(model.params)].to_numpy())
        assert model.predict(D[:3]) == pytest.approx(theirs.fittedvalues[:3].to_numpy())


def test_sum_contrasts_refuse_other_levels():
    model = ols("y ~ C(g, Sum)", D[D.g != "a"])
    with pytest.raises(ValueError, match="cannot gain"):
        model.partial_fit(D)
    with pytest.raises(ValueError, match="other levels"):
        model.merge(ols("y ~ C(g, Sum)", D))


def test_an_offset_is_in_predictions_intervals_and_scores():
    model, less = ols("y ~ x + offset(2 * z)", D, cov="HC1"), ols("I(y - 2 * z) ~ x", D, cov="HC1")
    offset = 2 * D.z.to_numpy()
    assert model.summary().std_err == pytest.approx(less.summary().std_err)
    assert model.predict_interval(D) == pytest.approx(less.predict_interval(D) + offset[:, None])
    residuals = D.y.to_numpy() - model.predict(D)
    assert model.diagnostics().residuals == pytest.approx(residuals)
    assert model.residuals() == pytest.approx(residuals)
    assert model.predict() == pytest.approx(model.predict(D))
    assert model.score() == pytest.approx(1 - residuals @ residuals / (N * D.y.var(ddof=0)))
    absorbed, dummied = (ols(f"y ~ x + offset(z) {own}", D) for own in ("| g", "+ g"))
    assert absorbed.predict(D) == pytest.approx(dummied.predict(D))
    assert absorbed.score() == pytest.approx(dummied.score())


@pytest.fixture(params=["frame", "csv", "parquet", "dask"])
def data(request, tmp_path):
    if request.param == "dask":
        return pytest.importorskip("dask.dataframe").from_pandas(D, npartitions=3)
    if request.param == "frame":
        return D
    for k, part in enumerate((D[:100], D[100:])):
        getattr(part, f"to_{request.param}")(tmp_path / f"{k}.{request.param}", index=False)
    return tmp_path


@pytest.mark.parametrize("terms", ["poly(x, 2) + C(period) + g", "x + C(g, Sum) | period + unit"])
def test_where_weights_and_clusters_equal_prepared_columns(data, terms):
    rows = D.query("period > 1 and unit < 40 and g != 'a'")
    rows = rows.assign(w=1 / (rows.z * rows.period), cell=rows.h + rows.period.astype(str))
    expected = ols(f"y ~ {terms}", rows, weights="w", cluster="cell")
    where = "period > 1 & unit < 40 & g != 'a'"
    model = ols(f"y ~ {terms}", data, weights="1 / (z * period)", cluster="h:period", where=where)
    assert model.params == pytest.approx(expected.params)
    assert model.summary().std_err == pytest.approx(expected.summary().std_err)
    assert (model.n_samples_seen_, model.n_samples_dropped_) == (expected.n_samples_seen_, 0)
    assert model.score() == pytest.approx(expected.score())
    assert where in str(model.summary())
    assert np.asarray(model.residuals()) == pytest.approx(expected.residuals(), nan_ok=True)
    other = expected.summary(cluster="period").std_err
    loaded = pickle.loads(pickle.dumps(model))
    assert model.summary(cluster="period:period").std_err == pytest.approx(other)
    assert loaded.summary(data, cluster="period:period").std_err == pytest.approx(other)


def test_where_and_weights_last_through_saving_and_more_rows():
    options = {"weights": "1 / z", "where": "period > 1"}
    expected = ols("y ~ x", D[D.period > 1].assign(w=1 / D.z), weights="w")
    model = pickle.loads(pickle.dumps(ols("y ~ x", D[:100], **options))).partial_fit(D[100:])
    with pytest.warns(UserWarning, match="holds in none"):
        model.partial_fit(D[D.period == 1])
    assert model.params == pytest.approx(expected.params)
    assert model.predict_interval(D) == pytest.approx(
        expected.predict_interval(D.assign(w=1 / D.z))
    )
    assert model.diagnostics(D).leverage == pytest.approx(expected.diagnostics().leverage)
    halves = ols("y ~ x", D, where="x > 0").merge(ols("y ~ x", D, where="x <= 0"))
    assert halves.params == pytest.approx(ols("y ~ x", D).params)
    assert "(x > 0) | (x <= 0)" in str(halves.summary())
    assert list(ols("y ~ .", D[["y", "x", "z", "period"]], **options).params)[1:] == ["x", "period"]


@pytest.mark.parametrize(
    "errors", [{"cov": "HC3"}, {"cluster": "unit"}, {"cluster": ["unit", "h:period"]}]
)
def test_errors_by_group_are_those_of_each_group_alone(data, errors):
    frame = ols("y ~ x + h", data, by="g", weights="z", **errors).to_frame()
    for key, rows in frame.groupby("g"):
        alone = ols("y ~ x + h", D[D.g == key], weights="z", **errors).summary()
        assert rows.std_err.to_numpy() == pytest.approx(alone.std_err, nan_ok=True)
        assert rows.p_value.to_numpy() == pytest.approx(alone.p_value, nan_ok=True)


def test_a_group_that_has_no_errors_stops_no_other():
    rows = D.assign(key=np.select([D.index < 1, D.unit == 1, D.unit == 0], [0, 1, 2], 3))
    fits = ols("y ~ x", rows, by="key", cluster="unit")
    assert np.isnan(fits.std_err[:, 0]).tolist() == [True, True, True, False]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ i.g", {}, r"write C\(g\)"),
        ("y ~ ib2.period", {}, r"write C\(period, Treatment\(2\)\)"),
        ("y ~ g##c.x", {}, r"a\*b"),
        ("y ~ x:offset(z)", {}, "a term of its own"),
        ("y ~ x", {"vcov": "hetero"}, 'cov="HC1"'),
        ("y ~ x", {"cov_type": "HC1"}, 'cov="HC1"'),
        ("y ~ x", {"cov": "Robust"}, '"HC1"'),
        ("y ~ x", {"subset": "x > 0"}, "where="),
        ("y ~ x", {"cluster": "~g + h"}, r"cluster=\['g', 'h'\]"),
        ("y ~ x", {"weights": "~z"}, "weights='z'"),
        ("y ~ x", {"where": "x > 0 and z > 2"}, "write a & b"),
        ("y ~ x", {"where": "z"}, "z != 0"),
        ("y ~ x", {"where": "z > 9"}, "holds in none"),
        ("y ~ x", {"where": D.z > 2}, "as text"),
        ("y ~ log(period - 3)", {"where": "period > 2"}, "infinite in row 2,"),
    ],
)
def test_errors_give_the_spelling(formula, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ols(formula, D, **options)


def test_habits_work_with_instruments():
    rows = D.query("period > 1").assign(less=D.y - D.unit, cell=D.h + D.g, d=D.x + D.z)
    expected = ols("less ~ i(period, ref=3) | d ~ z + g", rows, cluster="cell")
    formula = "y ~ i(period, ref=3) + offset(unit) | d ~ z + C(g, Sum)"
    model = ols(formula, D.assign(d=D.x + D.z), cluster="h:g", where="period > 1")
    for own in (model, pickle.loads(pickle.dumps(model))):
        assert own.summary().std_err == pytest.approx(expected.summary().std_err)
        assert own.predict(rows) == pytest.approx(expected.predict(rows) + rows.unit.to_numpy())
    assert model.residuals() == pytest.approx(expected.residuals())
