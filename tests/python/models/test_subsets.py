"""`select`, `subsets` and `moments`: what a model's sums give without its rows."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import exact
from gramian import NotFittedError, Regressor, RegressorCV, load


@pytest.fixture
def rows(rng):
    X = pd.DataFrame(rng.normal([0, 10, 0, -3, 0], size=(200, 5)), columns=[*"abcde"])
    return X, X @ [1, 2, 0, -1, 3] + rng.normal(size=200), rng.uniform(1, 3, 200)


@pytest.mark.parametrize(
    "features",
    [["e", "b"], [4, 1], [-1, "b"], np.array([4, 1]), pd.Index(["e", "b"]), slice(4, 0, -3)],
)
def test_select_is_the_fit_of_those_columns(features, rows, tmp_path):
    X, y, w = rows
    model = Regressor().fit(X, y, w)
    model.select(features).save(tmp_path / "some.gram")
    some, part = load(tmp_path / "some.gram"), X[["e", "b"]]
    peer = sm.WLS(y, sm.add_constant(part), w).fit(cov_type="HC1")
    assert_allclose(some.summary(part, y, w, cov="HC1").std_err, peer.bse, 1e-10)
    assert_allclose(some.predict(part), peer.fittedvalues, 1e-10)
    assert list(some.feature_names_in_) == ["e", "b"] and model.n_features_in_ == 5


def test_select_keeps_parameters_and_goes_on(rows):
    X, y, _ = rows
    mask = X.columns.isin(["a", "d"])
    model = Regressor(alpha=5, fit_intercept=False).fit(X[:100], y[:100])
    some = model.select(mask).partial_fit(X.loc[100:, mask], y[100:])
    assert_allclose(some.coef_, Regressor(**model.get_params()).fit(X.loc[:, mask], y).coef_)
    with pytest.raises(ValueError, match="count twice"):
        some.merge(model.select(mask))
    searched = RegressorCV(alphas=[3.0]).fit(X, y)
    assert_allclose(searched.select("b").coef_, Regressor(alpha=3).fit(X[["b"]], y).coef_)
    assert_allclose(searched.select([]).intercept_, y.mean())


@pytest.mark.parametrize(
    ("features", "message"),
    [
        *(
            (bad, "there is no feature")
            for bad in (["z"], [5], [-6], [1.0], [[0]], None, [0, True])
        ),
        (["a", 0], "twice"),
        ([True, False], "one entry for each of 5"),
        ({"a", "b"}, "no order"),
        (slice("a", "c"), "takes numbers"),
        (pd.Series([True, False, False, False, False], [*"edcba"]), "another order"),
    ],
)
def test_select_refuses(features, message, rows):
    model = Regressor().fit(*rows)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.select(features)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("coarse", [[], ["a"], [*"abcde"]])
@pytest.mark.parametrize("intercept", [True, False])
def test_every_subset_agrees_with_statsmodels(intercept, coarse, rows, kernel):
    X, y, w = rows
    X = X.astype(dict.fromkeys(coarse, np.float32))
    fits = Regressor(fit_intercept=intercept).fit(X, np.c_[-y, y], w).subsets()
    listed = [subset for size in range(6) for subset in combinations(range(5), size)]
    assert [tuple(np.flatnonzero(mask)) for mask in fits.included] == listed
    assert fits.ok.all()
    for i, mask in list(enumerate(fits.included))[not intercept :]:
        part = X.to_numpy(float)[:, mask]
        peer = sm.WLS(y.to_numpy(), np.c_[np.ones((200, int(intercept))), part], w).fit()
        assert_allclose(fits.coef[i, 1, mask], peer.params[intercept:], 1e-9)
        assert_allclose(fits.std_err[i, 1, mask], peer.bse[intercept:], 1e-9)
        assert_allclose(fits.r2[i], peer.rsquared, 1e-9, 1e-14)
        assert not fits.coef[i][:, ~mask].any() and np.isnan(fits.std_err[i][:, ~mask]).all()


def test_many_subsets_with_offsets_and_a_dependence(rng):
    X = rng.integers(-99, 99, (500, 11)) + 1e9
    X[:, 7] = X[:, 2] - X[:, 3]
    y = X @ rng.normal(size=11) + rng.normal(size=500)
    model = Regressor(collinear="drop").partial_fit(X, y)
    fits = pickle.loads(pickle.dumps(model.subsets()))
    assert_array_equal(fits.status == "collinear", fits.included[:, [2, 3, 7]].all(axis=1))
    for i in rng.choice(np.flatnonzero(fits.ok)[1:], 5):
        truth = exact.Fit(X[:, fits.included[i]], y)
        assert exact.digits(fits.coef[i, fits.included[i]], truth.coef) >= 11
    assert_array_equal(model.subsets(2).coef, fits.coef[: 1 + 11 + 55])
    assert fits.to_frame().query("subset == 1").dropna().term.tolist() == ["Intercept", "x0"]


def test_subsets_refuses(rows, rng):
    model = Regressor(alpha=1).fit(*rows)
    with pytest.raises(ValueError, match="penalty"):
        model.subsets()
    assert len(Regressor().merge(model).subsets()) == 32
    with pytest.raises(ValueError, match="max_features"):
        Regressor().merge(model).subsets(-1)
    wide = Regressor().fit(rng.normal(size=(99, 70)), rng.normal(size=99))
    with pytest.raises((ValueError, MemoryError), match="subsets of up to"):
        wide.subsets()
    assert len(wide.subsets(1)) == 71
    with pytest.raises(NotFittedError):
        Regressor().select([0])


@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("shape", [(40, 3), (3000, 3), (1500, 70)])
@pytest.mark.parametrize("kind", [None, "precision", "frequency"])
def test_moments_are_numpys_under_any_offset(kind, shape, store, rng, kernel):
    small, y = rng.integers(-999, 999, shape).astype(float), rng.normal(size=shape[0])
    w = rng.integers(0, 9, shape[0]) if kind else None
    X, kept = small + 1e14, np.arange(shape[0]) % 9 != 4
    X[~kept, 1] = np.nan
    given = np.where(kept, w, 1e12) if kind else None
    model = Regressor(missing="drop", weight_kind=kind or "precision").fit(store(X), y, given)
    moments = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(model)).moments()))
    w = w[kept] if kind else None
    truth = np.cov(small[kept].T, **{"fweights" if kind == "frequency" else "aweights": w})
    assert_allclose(moments.mean, np.average(small[kept], 0, w) + 1e14, 2e-16)
    assert_allclose(moments.covariance, truth, 0, 1e-13 * truth.max())
    spread = np.sqrt(np.diag(truth))
    assert_allclose(moments.correlation, truth / np.outer(spread, spread), 0, 1e-13)


@pytest.mark.parametrize("scale", [1e-90, 1, 1e200])
def test_moments_of_a_decayed_stream_are_pandas(scale, rows):
    X, y, _ = rows
    model = Regressor()
    for i in range(50):
        model.decay(0.9).partial_fit(X[i : i + 1], y[i : i + 1], scale)
    assert_allclose(model.moments().covariance, X.ewm(alpha=0.1).cov().loc[49], 1e-11)
    assert model.moments().names == (*"abcde",)


def test_moments_of_constants_and_of_one_row(rows):
    X, y, w = rows
    moments = Regressor().partial_fit(X.assign(b=0.1), y, w).moments()
    assert not moments.covariance[1].any() and np.isnan(moments.correlation[1]).all()
    assert np.isnan(Regressor().partial_fit(X[:1], y[:1], 0.3).moments().covariance).all()
    with pytest.raises(ValueError, match="no rows"):
        Regressor().partial_fit(X[:0], y[:0]).moments()
