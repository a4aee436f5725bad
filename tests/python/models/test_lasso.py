"""Lasso, elastic net and non-negative fits: the optimality conditions, exactly, and the peers."""

import warnings
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls
from sklearn.linear_model import ElasticNet, Lasso

import exact
from gramian import CollinearWarning, Regressor

TIGHT = {"tol": 1e-14, "max_iter": 100_000}


def problem(rows, cols, seed=0, targets=()):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, cols)) + 0.7 * rng.normal(size=(rows, 1)) + 3
    coef = rng.normal(size=(cols, *targets)) * (rng.random((cols, *targets)) < 0.6)
    return X, X @ coef + rng.normal(size=(rows, *targets)) + 5


def largest_l1(X, y):
    return np.abs((X - X.mean(axis=0)).T @ (y - y.mean())).max() / len(X)


def certified_digits(model, X, y, weights=None):
    """Proves in rational arithmetic that the model's signs are optimal, and scores its values."""
    sums = exact.gram(np.column_stack([np.ones(len(X)), X, y]), weights)
    centred = sums[1:, 1:] - np.outer(sums[0, 1:], sums[0, 1:]) / sums[0, 0]
    matrix = centred[:-1, :-1] + np.diag([Fraction(model.alpha)] * X.shape[1])
    threshold, signs = sums[0, 0] * Fraction(model.l1), np.sign(model.coef_).astype(int)
    active = np.flatnonzero(signs)
    side = centred[-1, active] - threshold * signs[active].astype(object)
    coef = exact.solve(matrix[np.ix_(active, active)], side)
    assert all(coef * signs[active] > 0)
    gradient = (centred[-1, :-1] - matrix[:, active] @ coef)[signs == 0]
    assert all((gradient if model.positive else abs(gradient)) <= threshold)
    spread, coef = np.sqrt(np.diag(matrix)[active].astype(float)), coef.astype(float)
    error = np.abs((model.coef_[active] - coef) * spread).max() / np.abs(coef * spread).max()
    return -np.log10(max(error, 1e-16))


@pytest.mark.parametrize("shape", [(200, 8), (500, 70), (30, 60)])
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
def test_lasso_agrees_with_scikit_learn(shape, positive, intercept):
    X, y = problem(*shape, targets=(2,))
    weights = np.random.default_rng(1).uniform(0.1, 3, len(X))
    options = {"positive": positive, "fit_intercept": intercept}
    ours = Regressor(l1=0.05, **options).fit(X, y, weights)
    theirs = Lasso(0.05, **options, **TIGHT).fit(X, y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-8)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)


@pytest.mark.parametrize("share", [0.3, 1e-2, 1e-6])
@pytest.mark.parametrize("positive", [False, True])
def test_a_wide_lasso_is_optimal_up_to_as_many_columns_as_rows(share, positive, kernel):
    X, y = problem(16, 70, seed=3)
    X *= np.geomspace(0.1, 10, 70)
    model = Regressor(l1=share * largest_l1(X, y), positive=positive).fit(X, y)
    assert certified_digits(model, X, y) >= 11


@pytest.mark.parametrize(
    ("share", "options"), [(1e-6, {}), (1e-3, {"positive": True, "alpha": 1e-7})]
)
def test_a_lasso_that_sums_few_columns_is_optimal_among_all(share, options):
    X, y = problem(12, 210, seed=4)
    X[:, ::7] += 1e9
    weights = np.geomspace(0.01, 10, 12)
    model = Regressor(l1=share * largest_l1(X, y), **options).fit(X, y, weights)
    assert certified_digits(model, X, y, weights) >= 11


@pytest.mark.parametrize("form", [np.array, np.float32, np.int64, scipy.sparse.csc_array])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"alpha": [0, 300]}])
def test_a_wide_lasso_is_that_of_the_sums(form, options):
    X, y = problem(40, 300, targets=(2,))
    X = form(100 * X * (np.random.default_rng(0).random(X.shape) < np.linspace(0.1, 0.5, 300)))
    y[5, 1] = np.nan
    ours, theirs = (Regressor(l1=20, missing="drop", **options) for _ in range(2))
    ours.fit(X, y)
    theirs.partial_fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, rtol=1e-11)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-10)
    assert (ours.n_samples_dropped_, ours.rank_) == (1, theirs.rank_)
    assert_array_equal(ours.set_params(n_jobs=1).coef_, ours.fit(X, y).coef_)
    assert_allclose(ours.partial_fit(X, y).coef_, theirs.partial_fit(X, y).coef_, rtol=1e-11)


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize(("share", "alpha"), [(2e-3, 300), (1e-5, 1), (3e-3, 1e9)])
def test_a_net_that_uses_more_columns_than_rows_is_exact(share, alpha, positive, kernel):
    X, y = problem(5, 210, seed=5)
    X, y, weights = np.round(8 * X), np.round(y), np.array([1, 4, 0.25, 2, 64])
    X[:, 32:] = 3  # Constants keep the rational arithmetic small.
    X[:, ::7] += 1e9
    model = Regressor(l1=share * largest_l1(X, y), alpha=alpha, positive=positive)
    assert np.count_nonzero(model.fit(X, y, weights).coef_[:32]) > len(X)
    assert not model.coef_[32:].any()
    varying = SimpleNamespace(**model.get_params(), coef_=model.coef_[:32])
    assert certified_digits(varying, X[:, :32], y, weights) >= 11


@pytest.mark.parametrize("form", [np.array, np.float32, scipy.sparse.csc_array])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"positive": True}])
@pytest.mark.parametrize(("l1", "alpha"), [(0.01, [3, 30]), (0.02, 0)])
def test_a_fit_of_many_thin_columns_is_that_of_the_sums(form, options, l1, alpha):
    rng = np.random.default_rng(6)
    X, y = problem(90, 600, targets=(2,))
    X = form(X * (rng.random(X.shape) < np.geomspace(0.03, 0.25, 600)))
    weights = rng.uniform(0, 2, 90).round(1)
    ours = Regressor(l1=l1, alpha=alpha, **options).fit(X, y, weights)
    theirs = Regressor(l1=l1, alpha=alpha, **options).partial_fit(X, y, weights)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-11 * abs(theirs.coef_).max())
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-10)
    assert_array_equal(ours.coef_, ours.set_params(n_jobs=1).fit(X, y, weights).coef_)


def test_a_lasso_may_have_more_features_than_the_sums_can_hold():
    X, y = problem(20, 40_000)
    X[:, -1] = X[:, 7] = y + X[:, 7]
    with pytest.warns(CollinearWarning, match="collinear with the selected"):
        model = Regressor(l1=0.01 * largest_l1(X, y)).fit(X, y)
    gradient, used = X.T @ (y - model.predict(X)) / (20 * model.l1), model.coef_ != 0
    assert_allclose(gradient[used], np.sign(model.coef_[used]), rtol=1e-10)
    assert abs(gradient).max() < 1 + 1e-10
    assert model.aliased_.tolist() in ([7], [39_999])


def test_elastic_net_agrees_with_scikit_learn():
    X, y = problem(100, 20)
    theirs = ElasticNet(0.2, l1_ratio=0.3, **TIGHT).fit(X, y)
    ours = Regressor(alpha=len(X) * 0.2 * 0.7, l1=0.2 * 0.3).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-8)


def test_non_negative_fit_agrees_with_scipy():
    X, y = problem(300, 50)
    ours = Regressor(positive=True, fit_intercept=False).fit(X, y)
    assert_allclose(ours.coef_, nnls(X, y)[0], atol=1e-10)


@pytest.mark.parametrize("condition", [1e1, 1e4, 1e7, 1e9])
@pytest.mark.parametrize("kind", ["lasso", "net", "positive"])
def test_eleven_digits_where_descent_would_never_converge(condition, kind):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        left, right = (np.linalg.qr(rng.normal(size=(n, 10)))[0] for n in (60, 10))
        X = left * np.geomspace(1, 1 / condition, 10) @ right + 2
        y = X @ rng.uniform(-0.3, 1, 10) + rng.normal(size=60) / condition / 10
        l1 = largest_l1(X, y) / condition**2 * (kind != "positive")
        model = Regressor(l1=l1, alpha=l1 * (kind == "net"), positive=kind == "positive")
        assert certified_digits(model.fit(X, y), X, y) >= 11


def test_timestamps_beside_flags_with_weights():
    rng = np.random.default_rng(2)
    start = 1.7e9 + rng.uniform(0, 3e7, 200)
    X = np.column_stack([start, start + rng.uniform(0, 60, 200), rng.random((200, 3)) < 0.5])
    y = 1e6 + 0.1 * (X[:, 1] - X[:, 0]) + 3 * X[:, 2] + rng.normal(size=200)
    weights = rng.uniform(0.5, 2, 200)
    model = Regressor(l1=0.1).fit(X, y, weights)
    assert_array_equal(model.coef_ != 0, [True, True, True, False, False])
    assert certified_digits(model, X, y, weights) >= 13


def degenerate(rng, kind):
    rows, cols = rng.integers(2, 30, 2)
    X = rng.normal(size=(rows, cols))
    if kind == "binary":
        return (X > 0) * 1.0
    if kind == "copies":
        return X[:, rng.integers(0, cols, cols)] * rng.choice([1, -1, 2, 0.1], cols)
    if kind == "dummies":
        return np.eye(cols)[rng.integers(0, cols, rows)]
    if kind == "low rank":
        return X[:, : cols // 3 + 1] @ rng.integers(-1, 2, (cols // 3 + 1, cols))
    return X * 10 ** rng.uniform(-6, 6, cols)


@pytest.mark.parametrize("kind", ["binary", "copies", "dummies", "low rank", "scales"])
@pytest.mark.filterwarnings("ignore::gramian.GramianWarning")
def test_optimality_conditions_on_degenerate_designs(kind):
    for seed in range(300):
        rng = np.random.default_rng(seed)
        X = degenerate(rng, kind)
        y = np.round(X @ rng.normal(size=X.shape[1]) + rng.normal(size=len(X)), seed % 3 * 8)
        positive = seed % 2 == 0
        l1 = largest_l1(X, y) * 10 ** rng.uniform(-8, 0) * (seed % 4 > 0)
        model = Regressor(l1=l1, positive=positive).fit(X, y)
        coef, lengths = model.coef_, np.linalg.norm(X, axis=0)
        gradient = X.T @ (y - model.predict(X))
        over = (gradient if positive else np.abs(gradient)) - len(X) * l1
        off = np.where(coef == 0, over, np.abs(gradient - len(X) * l1 * np.sign(coef)))
        assert np.all(off <= 1e-14 * lengths * (np.linalg.norm(y) + np.abs(coef) @ lengths)), seed
        assert not positive or coef.min() >= 0


@pytest.mark.parametrize("options", [{"l1": 0.05}, {"positive": True}])
def test_a_copied_column_is_reported(options):
    X, y = problem(100, 4)
    y += 5 * X[:, 1]
    copied = np.column_stack([X, X[:, 1]])
    with pytest.warns(CollinearWarning, match='"x4" is collinear with the selected.*get 0'):
        model = Regressor(**options).fit(copied, y)
    assert_allclose(model.coef_, [*Regressor(**options).fit(X, y).coef_, 0], rtol=1e-13)
    assert (model.aliased_.tolist(), model.rank_) == ([4], 4)
    with pytest.raises(ValueError, match="collinear"):
        Regressor(collinear="raise", **options).fit(copied, y)


def test_dependent_columns_do_not_warn_where_the_solution_is_unique():
    X, y = problem(20, 50)
    X[:, 0], X[:, 1] = 7, 2 * X[:, 2]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = Regressor(l1=1e-4).fit(X, y)
    assert certified_digits(model, X, y) >= 13


def test_streams_and_merges_give_the_same_fit():
    X, y = problem(90, 12)
    streamed = Regressor(l1=0.1)
    for row in range(40):
        streamed.partial_fit(X[row : row + 1], y[row : row + 1])
    streamed.merge(Regressor().partial_fit(X[40:], y[40:]))
    assert certified_digits(streamed, X, y) >= 14


@pytest.mark.parametrize("times", [1.001, 1e300])
def test_a_large_penalty_leaves_the_mean(times):
    X, y = problem(50, 5)
    model = Regressor(l1=largest_l1(X, y) * times).fit(X, y)
    assert_array_equal(model.coef_, 0)
    assert model.intercept_ == pytest.approx(y.mean(), rel=1e-14)
