"""What users of R, fixest, statsmodels and Stata write, against columns that are built by hand."""

import pickle

import numpy as np
import pandas as pd
import pytest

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
