"""Many targets: each is fitted as it would be alone, in room that grows linearly with them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import ShuffleSplit, check_cv

import exact
import gramian
from gramian import Regressor, RegressorCV


def data(rows, features, targets, noise=1.0):
    rng = np.random.default_rng(rows + targets)
    X = rng.normal(size=(rows, features))
    return X, X @ rng.normal(size=(features, targets)) + noise * rng.normal(size=(rows, targets))


def test_a_hundred_thousand_targets_fit_in_linear_room():
    X, Y = data(12, 2, 100_000)
    model = Regressor().fit(X, Y)
    expected = np.linalg.lstsq(np.c_[X, np.ones(12)], Y)[0]
    assert_allclose(model.coef_, expected[:2].T, atol=1e-12)
    assert len(pickle.dumps(model)) < 150 * 100_000
    r2 = 1 - np.var(Y - X @ expected[:2], axis=0) / np.var(Y, axis=0)
    assert model.score(X, Y) == pytest.approx(r2.mean(), rel=1e-12)


@pytest.mark.parametrize("targets", [3, 70])
@pytest.mark.parametrize("kind", ["dense", "sparse", "weights", "missing", "batches", "origin"])
def test_each_target_is_fitted_as_it_would_be_alone(targets, kind):
    X, Y = data(600, 4, targets)
    Y += 1e4 * np.arange(targets)
    w = np.arange(600) % 4 if kind in ("weights", "missing") else None
    kept = np.ones(600, bool)
    if kind == "missing":
        X[5, 0] = Y[7, 0] = Y[8, 1] = Y[301, -1] = np.nan
        kept[[5, 7, 8, 301]] = False
    model = Regressor(missing="drop", fit_intercept=kind != "origin")
    if kind == "batches":
        X[300:], Y[300:] = X[300:] + 50, Y[300:] - 900
        model.partial_fit(X[:300], Y[:300]).partial_fit(X[300:], Y[300:])
    else:
        model.fit(sparse.csr_array(X) if kind == "sparse" else X, Y, w)
    assert model.n_samples_dropped_ == (3 if kind == "missing" else 0)
    summaries = model.summary(X, Y, w, cov="HC3")
    for t in (0, 1, targets - 1):
        rows = X[kept], Y[kept, t], w if w is None else w[kept]
        alone = Regressor(fit_intercept=kind != "origin").fit(*rows).summary(*rows, cov="HC3")
        for name in ("coef", "std_err", "sigma", "r2"):
            assert_allclose(getattr(summaries[t], name), getattr(alone, name), rtol=1e-10)


def test_the_first_bad_value_is_named_whichever_target_has_it():
    X, Y = data(300, 2, 900)
    Y[200, 3] = Y[100, 700] = np.nan
    with pytest.raises(ValueError, match=r"(?=.*\b100\b)(?=.*\b700\b)"):
        Regressor().fit(X, Y)


@pytest.mark.parametrize("design", ["plain", "offset", "weak", "weights", "batches"])
def test_every_target_keeps_the_promise_whatever_its_noise(design):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(300, 3))
    if design == "weak":
        X[:, 2] = X[:, 1] + 1e-7 * X[:, 2]
    signal = X @ rng.normal(size=(3, 48))
    noise = np.resize([1, 1e-2, 1e-3, 1e-5, 1e-9, 1e-13, 1e9], 48)
    Y = signal + noise * rng.normal(size=signal.shape)
    ones = np.c_[X, np.ones(300)]
    Y[:, 7] -= ones @ np.linalg.lstsq(ones, Y[:, 7])[0] * (1 - 1e-9)  # Coefficients of 1e-9.
    w = rng.uniform(0.1, 9, 300) if design == "weights" else None
    if design == "offset":
        X, Y = X + 1e6, Y + 1e3
    model = Regressor()
    if design == "batches":
        model.partial_fit(X[:140], Y[:140]).partial_fit(X[140:], Y[140:])
    else:
        model.fit(X, Y, w)
    summaries = model.summary()
    for t in range(1, 9):
        expected = exact.Fit(X, Y[:, t], w)
        coef = np.array(expected.coef, float)
        assert_allclose(model.coef_[t], coef, rtol=0, atol=1e-11 * np.abs(coef).max())
        assert_allclose(model.intercept_[t], float(expected.intercept), rtol=1e-9)
        tss = np.var(Y[:, t]) * 300
        rss = summaries[t].sigma ** 2 * 296
        assert_allclose(rss, float(expected.rss), rtol=1e-11, atol=1e-28 * tss)


@pytest.mark.parametrize("kind", ["outliers", "two values"])
@pytest.mark.parametrize("weights", [None, 3.7])
def test_the_residual_keeps_the_promise_as_the_noise_fades(kind, weights, kernel):
    rng = np.random.default_rng(5)
    x, noise = rng.normal(size=(2, 300, 1))
    x = np.exp(3 * x) if kind == "outliers" else np.sort(np.sign(x), axis=0) * 1.3 + 0.4
    Y = x * rng.uniform(1, 2, 60) + np.sign(noise) * x.std() * np.geomspace(1e-1, 1e-3, 60)
    w = weights and np.full(300, weights)
    expected = [float(exact.Fit(x, y, w).rss) for y in Y.T]
    assert_allclose(Regressor().fit(x, Y, w)._fit.solution.rss, expected, rtol=1e-11)


@pytest.mark.parametrize("noise", [10, 1e-2, 1e-7])
def test_fewer_targets_than_features_are_fitted_as_alone(noise):
    X, Y = data(400, 50, 40, noise)
    model = Regressor().fit(X, Y)
    for t in (0, 17, 39):
        alone = Regressor().fit(X, Y[:, t])
        assert_allclose(model.coef_[t], alone.coef_, rtol=0, atol=1e-11)
        assert_allclose(model.summary()[t].sigma, alone.summary().sigma, rtol=1e-11)
    Y[300, 2] = Y[100, 31] = np.inf
    with pytest.raises(ValueError, match=r"\[100, 31\]"):
        model.fit(X, Y)


@pytest.mark.parametrize("common", [3, 8, 25])
def test_small_coefficients_of_correlated_features_keep_the_promise(common):
    rng = np.random.default_rng(common)
    X = rng.normal(size=(200, 26))
    X = (X + common * X[:, :1]).round(3)
    Y = (X / X.std(axis=0)).mean(axis=1, keepdims=True) + 0.04 * rng.normal(size=(200, 300))
    Z = (X - X.astype(np.longdouble).mean(axis=0)) / X.std(axis=0)
    found = Regressor().fit(X, Y).coef_.T * X.std(axis=0)[:, None].astype(np.longdouble)
    # A step of refinement in long double gives the error.
    residuals = Y - Y.astype(np.longdouble).mean(axis=0) - Z @ found
    errors = np.linalg.solve((Z.T @ Z).astype(float), (Z.T @ residuals).astype(float))
    assert (np.abs(errors).max(axis=0) <= 5e-12 * np.abs(found).max(axis=0)).all()


def test_noiseless_targets_get_exact_coefficients_and_no_residuals():
    rng = np.random.default_rng(4)
    X, coef = rng.integers(-99, 99, (700, 40)) / 8, rng.integers(-3, 4, (90, 40))
    model = Regressor().fit(X, X @ coef.T + 5)
    assert_array_equal(model.coef_, coef)
    assert_array_equal(model.intercept_, 5)
    assert all(summary.sigma == 0 for summary in model.summary())


def test_threads_change_no_bit():
    X, Y = data(900, 30, 1000, noise=np.resize([1, 1e-2, 1e-9], 1000))
    one, four = (Regressor(n_jobs=n).fit(X, Y)._fit.sums.state() for n in (1, 4))
    assert_array_equal(one["high"], four["high"])
    assert_array_equal(one["low"], four["low"])


@pytest.mark.parametrize("targets", [3, 100])
def test_a_penalty_for_each_target_agrees_with_ridge(targets, tmp_path):
    X, Y = data(80, 6, targets)
    alpha, w = np.resize([30, 0, 0.5, 30], targets), 1 + np.arange(80) % 3
    model, peer = (kind(alpha=alpha).fit(X, Y, w) for kind in (Regressor, Ridge))
    model.save(tmp_path / "model")
    for each in (model, gramian.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_allclose(each.coef_, peer.coef_, rtol=1e-9)
        assert_allclose(each.predict(X), peer.predict(X), rtol=1e-8)
        assert_allclose(each.partial_fit(X, Y, 0 * w).intercept_, peer.intercept_, rtol=1e-8)
    assert clone(model).penalty == "l2"


@pytest.mark.parametrize("alpha", [[1, 2], [], [1, -1, 2], [1, np.nan, 2], [[1, 2, 3]], "1", None])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_bad_penalties_change_nothing(alpha, method):
    X, Y = data(20, 2, 3)
    model = Regressor().fit(X, Y)
    before = pickle.dumps(model._fit)
    with pytest.raises(ValueError, match="alpha"):
        getattr(model.set_params(alpha=alpha), method)(X, Y)
    assert pickle.dumps(model._fit) == before


@pytest.mark.filterwarnings("ignore::gramian.GridWarning")
@pytest.mark.parametrize("targets", [4, 60])
@pytest.mark.parametrize("cv", [4, ShuffleSplit(3, test_size=0.3, random_state=0)])
def test_each_target_gets_the_penalty_that_it_would_alone(targets, cv):
    X, Y = data(60, 8, targets, noise=np.resize([1e-5, 1, 3, 20], targets))
    X += 3
    alphas = [0, 0.1, 3, 30, 1000]
    model = RegressorCV(alphas, cv=cv, alpha_per_target=True).fit(X, Y)
    errors = [
        [
            np.mean((Ridge(a).fit(X[fit], Y[fit]).predict(X[held]) - Y[held]) ** 2, axis=0)
            for fit, held in check_cv(cv).split(X)
        ]
        for a in alphas
    ]
    assert_allclose(model.mse_path_, np.transpose(errors, (0, 2, 1)), rtol=1e-8)
    assert_array_equal(model.alpha_, np.take(alphas, np.mean(errors, axis=1).argmin(axis=0)))
    assert len(set(model.alpha_)) > 2
    assert_allclose(model.coef_, Ridge(model.alpha_).fit(X, Y).coef_, rtol=1e-8)
    shared = RegressorCV(alphas, cv=cv).fit(X, Y)
    assert_allclose(shared.mse_path_, np.mean(errors, axis=2), rtol=1e-8)


def test_targets_at_the_edge_of_the_grid_are_counted():
    X, Y = data(60, 8, 2, noise=np.array([0, 1e3]))
    with pytest.warns(gramian.GridWarning, match="alpha of 1 of the 2 targets"):
        model = RegressorCV([0, 1, 10], alpha_per_target=True).fit(X, Y)
    assert model.plot_path().get_suptitle() == "Least error at alpha = 0 to 10"
    with pytest.raises(ValueError, match="one alpha for all targets"):
        model.explain()


@pytest.mark.filterwarnings("ignore::gramian.GramianWarning")
@pytest.mark.parametrize("targets", [3, 20_000])
@pytest.mark.parametrize("intercept", [True, False])
def test_groups_and_windows_fit_each_target_as_alone(targets, intercept):
    X, Y = data(24, 3, targets)
    X[:12, 2] = X[:12, 0]
    for fit, rows in [(gramian.fit_groups, np.arange(24) // 12), (gramian.fit_rolling, 8)]:
        together = fit(X, Y, rows, fit_intercept=intercept)
        for t in (0, 1, targets - 1):
            alone = fit(X, Y[:, t], rows, fit_intercept=intercept)
            for name in ("coef", "std_err", "intercept", "r2"):
                assert_allclose(getattr(together, name)[:, t], getattr(alone, name), rtol=1e-12)


@pytest.mark.parametrize("weights", [None, np.where(np.arange(400) == 123, 1e20, 1)])
def test_awkward_targets_among_many(weights):
    X, Y = data(400, 3, 40)
    Y[:, 1], Y[:, 2], Y[:, 3] = 0, 0.1, 1e12 + Y[:, 3]
    Y[123, 4], Y[:, 5] = 1e9, 1e-110 * Y[:, 5]
    frame = pd.DataFrame(Y).add_prefix("y").assign(y6=2**60 + (1000 * Y[:, 6]).astype(int))
    model = Regressor().fit(X, frame, weights)
    for t in range(8):
        alone = Regressor().fit(X, frame.iloc[:, t], weights)
        assert_allclose(model.coef_[t], alone.coef_, rtol=1e-10)
        assert_allclose(model.summary()[t].sigma, alone.summary().sigma, rtol=1e-10)
    for value in (1e-170, 1e170):
        with pytest.raises(ValueError, match="y39"):
            Regressor().fit(X, frame.assign(y39=value * Y[:, 39]), weights)


def test_penalties_that_are_labelled_must_be_in_the_targets_order():
    X, Y = data(30, 3, 2)[:2]
    Y, alpha = pd.DataFrame(Y, columns=["u", "v"]), pd.Series({"v": 50.0, "u": 1.0})
    model, expected = Regressor(alpha=alpha), Regressor(alpha=[1, 50]).fit(X, Y)
    for call, arguments in [
        (model.fit, (X, Y)),
        (model.partial_fit, (X, Y)),
        (model.merge, [expected]),
    ]:
        with pytest.raises(ValueError, match="another order"):
            call(*arguments)
    assert_array_equal(Regressor(alpha=alpha.loc[Y.columns]).fit(X, Y).coef_, expected.coef_)
    with pytest.raises(ValueError, match="each alpha"):
        Regressor(alpha=np.ma.array([1, 2], mask=[False, True])).fit(X, Y)


def test_each_summary_has_its_own_penalty_and_aliased_columns():
    X, Y = data(30, 3, 2)[:2]
    with pytest.warns(gramian.CollinearWarning):
        plain, ridge = Regressor(alpha=[0, 20]).fit(X[:, [0, 1, 0]], Y).summary()
    assert (plain.aliased, ridge.aliased) == (["x2"], [])
    assert "alpha=20.0" in str(ridge)
    plain, ridge = Regressor(alpha=[0, 20]).fit(X, Y).summary()
    assert_allclose(plain.std_err, Regressor().fit(X, Y[:, 0]).summary().std_err, rtol=1e-12)
    assert np.isnan(ridge.std_err).all()
