"""Effects of many levels that span each other, wholly or nearly, beside direct solves."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.sparse.linalg

import exact
import gramian


def with_columns(rng, **effects):
    frame = pd.DataFrame(effects)
    x, noise = rng.normal(size=(2, len(frame)))
    frame["x"] = x + np.sin(frame.iloc[:, 1])
    return frame.assign(y=frame.x + np.cos(frame.iloc[:, 0]) + noise * (1 + abs(x)))


def cohorts(rng, people=3000, years=1500):
    """Age is year less birth, which costs one parameter more than any two effects share."""
    person = np.arange(people * 6) // 6
    year = rng.integers(0, years, len(person))
    return with_columns(rng, person=person, year=year, age=year - person % 50)


def trade(rng, countries=24, years=20):
    """Exporter, importer and year are each in two of the effects."""
    a, b, year = np.indices((countries, countries, years)).reshape(3, -1)
    return with_columns(rng, pair=a * countries + b, sells=a * years + year, buys=b * years + year)


def random_graph(rng):
    rows, levels = rng.integers(30, 200), rng.integers(2, 30, rng.integers(3, 6))
    codes = [rng.integers(0, count, rows) for count in levels]
    a, b = codes[:2]
    codes[2] = [codes[2], a + b, a - 2 * b, np.where(a % 2, a, -b), (a + b) % 5][rng.integers(5)]
    frame = with_columns(rng, **{f"e{k}": own for k, own in enumerate(codes)})
    return pd.concat([frame, frame.assign(y=rng.normal(size=rows))], ignore_index=True)


def dummies(frame, names):
    codes = (pd.factorize(frame[name])[0] for name in names)
    return scipy.sparse.hstack([scipy.sparse.eye_array(c.max() + 1).tocsr()[c] for c in codes])


def fit(frame, *arguments, **errors):
    effects = " + ".join(frame.columns[: list(frame).index("x")])
    return gramian.ols(f"y ~ x | {effects}", frame, *arguments, **errors)


def test_the_rank_and_the_leverage_are_those_of_the_dummies():
    rng = np.random.default_rng(0)
    for _ in range(15):
        frame = random_graph(rng)
        frame["w"] = np.tile(np.exp(rng.normal(size=len(frame) // 2)), 2)
        D = dummies(frame, frame.columns[:-3]).toarray() * np.sqrt(frame.w.values)[:, None]
        if (rank := np.linalg.matrix_rank(D)) == len(frame) // 2:
            continue
        Q = np.linalg.svd(np.c_[D, frame.x * np.sqrt(frame.w)], False)[0][:, : rank + 1]
        model = fit(frame, "w")
        assert model.summary().df_resid == len(frame) - rank - 1
        np.testing.assert_allclose(model.diagnostics().leverage, (Q**2).sum(axis=1), 1e-9)


@pytest.mark.parametrize(("design", "shared"), [(cohorts, 3), (trade, 24 + 24 + 20 - 1)])
def test_the_rank_is_exact_for_thousands_of_levels(design, shared):
    frame = design(np.random.default_rng(1))
    found = fit(frame).summary()
    assert found.df_resid == found.n - 1 - (sum(found.absorbed.values()) - shared)

    # An effect within the clusters costs nothing, and the three others cost their rank.
    frame.insert(0, "batch", np.random.default_rng(2).integers(0, 9, len(frame)))
    absorbed = fit(frame, cluster="batch").summary()
    columns = gramian.ols(
        f"y ~ x + C(batch) | {' + '.join(found.absorbed)}", frame, cluster="batch"
    ).summary()
    ratio = np.sqrt(columns.df_resid / found.df_resid)
    assert absorbed.std_err[0] == pytest.approx(columns.std_err[0] * ratio, 1e-10)


def test_predict_refuses_rows_that_break_a_relation_of_three_effects():
    frame = cohorts(np.random.default_rng(1), 600, 200)
    model = pickle.loads(pickle.dumps(fit(frame)))
    assert np.isfinite(model.predict(frame[:9].eval("year = year + 1\nage = age + 1"))).all()
    with pytest.raises(ValueError, match=r"row 0 has person = '0' with .* breaks a relation"):
        model.predict(frame[:9].eval("age = age + 1"))


@pytest.mark.parametrize("weight", [1, 1e-3])
def test_one_row_that_breaks_a_relation_adds_a_parameter_and_nothing_else(weight):
    frame = cohorts(np.random.default_rng(3), 2000, 300).assign(w=1.0)
    expected = fit(frame, "w").summary()
    odd = frame[:1].eval("age = age + 1").assign(w=weight, y=1e3 / np.sqrt(weight), x=30.0)
    found = fit(pd.concat([frame, odd]), "w").summary()
    assert (found.n, found.df_resid) == (expected.n + 1, expected.df_resid)
    assert exact.digits(found.coef, expected.coef) > 11
    assert exact.digits(found.std_err, expected.std_err) > 11


@pytest.mark.parametrize("anywhere", [True, False])
def test_effects_that_nearly_span_each_other(anywhere):
    """Any smooth function of a is nearly one of b. Workers move anywhere, or only nearby."""
    rng = np.random.default_rng(6)
    worker, year = np.divmod(np.arange(12000), 10)
    a = rng.integers(0, 300, len(year)) if anywhere else worker // 4 + year
    frame = with_columns(rng, worker=worker, a=a, b=a + worker % 7)
    frame = frame[frame.groupby("b").b.transform("size") > 1]
    D = dummies(frame, ["worker", "a", "b"]).tocsc()
    G, E = D[:, :1200], D[:, 1200:]
    means = scipy.sparse.diags_array(1 / G.sum(axis=0)) @ G.T
    E = E - G @ (means @ E)
    values, vectors = np.linalg.eigh((E.T @ E).toarray())
    root = vectors[:, 3:] / np.sqrt(values[3:])  # Two constants and a trend are spanned twice.
    Z = frame[["x", "y"]].values
    Z = Z - G @ (means @ Z)
    for _ in range(3):
        Z -= E @ (root @ (root.T @ (E.T @ Z)))
    x, y = Z.T
    slope, df = x @ y / (x @ x), len(x) - 1200 - root.shape[1] - 1
    error = np.linalg.norm(x * (y - slope * x)) / (x @ x) * np.sqrt(len(x) / df)

    found = fit(frame, cov="HC1").summary()
    assert found.df_resid == df
    assert exact.digits([*found.coef, *found.std_err], [slope, error]) > 11


def test_a_link_beneath_the_rounding_is_refused():
    frame = cohorts(np.random.default_rng(3), 500, 300).assign(w=1.0)
    odd = frame[:1].eval("age = age + 1").assign(w=1e-12, y=1e9)
    with pytest.raises(ValueError, match="rows of almost no weight; leave those rows out"):
        fit(pd.concat([frame, odd]), "w")


@pytest.mark.parametrize(("firms", "far"), [(12000, 0.002), (2500, 0.1)])
def test_leverage_where_thousands_of_firms_are_linked(firms, far):
    rng = np.random.default_rng(4)
    worker, year = np.divmod(np.arange(firms * 16), 4)
    steps = np.where(rng.random(len(year)) < far, rng.integers(0, firms, len(year)), year)
    frame = with_columns(rng, worker=worker, firm=(worker // 4 + steps) % firms)
    leverage = fit(frame).diagnostics().leverage
    X = scipy.sparse.hstack([dummies(frame, ["worker", "firm"]), frame[["x"]].values]).tocsr()[
        :, 1:
    ]
    assert leverage.sum() == pytest.approx(X.shape[1], 1e-11)
    rows = X[::9001].toarray().T
    factor = scipy.sparse.linalg.splu((X.T @ X).tocsc(), "MMD_AT_PLUS_A", 0)
    expected = (rows * factor.solve(rows)).sum(axis=0)
    np.testing.assert_allclose(leverage[::9001], expected, 1e-10)


def test_leverage_that_needs_too_large_a_dense_matrix_is_refused_before_the_solve(monkeypatch):
    rng = np.random.default_rng(5)
    frame = with_columns(rng, worker=np.arange(150000) // 5, firm=rng.integers(0, 20000, 150000))
    monkeypatch.delattr("gramian._core.LevelSums")
    with pytest.raises(ValueError, match="dense matrix of over 10000 of them; use HC1"):
        fit(frame, cov="HC2")
