"""Cross-validation, the lasso and non-negative fits beside scikit-learn."""

import warnings

import numpy as np
import scipy.sparse
from sklearn import linear_model
from sklearn.model_selection import KFold

import gramian
from harness import best_time, duration, table, times

TIGHT = {"tol": 1e-14, "max_iter": 100_000}
SHUFFLED = KFold(5, shuffle=True, random_state=0)


def problem(rows, cols, seed, shared=0.0):
    """Half of the coefficients are 0. `shared` is the weight of a factor common to all columns."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, cols)) + shared * rng.normal(size=(rows, 1))
    return X, X @ (rng.normal(size=cols) * (np.arange(cols) % 2)) + 3 * rng.normal(size=rows)


def check_optimal(lasso, X, y):
    """On wide data the peer may not converge in 100,000 sweeps, so the gradient is the judge."""
    gradient = (X.T @ (y - lasso.predict(X)) - lasso.alpha * lasso.coef_) / (len(y) * lasso.l1)
    used = lasso.coef_ != 0
    np.testing.assert_allclose(gradient[used], np.sign(lasso.coef_[used]), rtol=1e-10)
    assert np.all(abs(gradient[~used]) <= 1)


def compare(row, label, ours, theirs, X, y):
    """The peer is checked at a tight tolerance, and timed at its own, which is quicker."""
    if len(y) < X.shape[1]:
        check_optimal(ours.fit(X, y), X, y)
    else:
        tight = TIGHT if hasattr(theirs, "max_iter") else {}
        checked = type(theirs)(**theirs.get_params() | tight).fit(X, y)
        np.testing.assert_allclose(ours.fit(X, y).coef_, checked.coef_, rtol=0, atol=1e-8)
    mine, peer = (best_time(lambda model=model: model.fit(X, y)) for model in (ours, theirs))
    shape = f"{len(y):,} × {X.shape[1]:,}{label}"
    row(shape, f"`{type(theirs).__name__}`", duration(mine), duration(peer), times(peer / mine))


def cross_validation(row, label, X, y, cv=5):
    alphas, l1s = np.geomspace(1e-2, 1e4, 20), np.geomspace(1, 1e-3, 20)
    ridge = linear_model.RidgeCV(alphas, cv=cv, scoring="neg_mean_squared_error")
    compare(row, label, gramian.RegressorCV(alphas, cv=cv), ridge, X, y)
    lasso = linear_model.LassoCV(alphas=l1s, cv=cv)
    compare(row, label, gramian.RegressorCV(l1s=l1s, cv=cv), lasso, X, y)


def single_fits(row, label, X, y):
    compare(row, label, gramian.Regressor(l1=0.02), linear_model.Lasso(0.02), X, y)
    if len(X) > X.shape[1]:
        peer = linear_model.LinearRegression(positive=True)
        compare(row, f"{label}, positive", gramian.Regressor(positive=True), peer, X, y)


def many_used(row, seed):
    """The penalty is a share of the least that leaves no column in use."""
    rng = np.random.default_rng(seed)
    for shape, density, share, ratio in (
        ((600, 650), 1, 0.02, 1),
        ((1500, 4000), 1, 0.1, 1),
        ((3000, 30_000), 0.002, 0.05, 1),
        ((200, 2000), 1, 0.01, 0.01),
        ((400, 1000), 1, 0.01, 0.01),
        ((1000, 10_000), 0.005, 0.01, 0.02),
    ):
        sparse = density < 1
        X = (
            scipy.sparse.random(*shape, density, "csc", None, rng)
            if sparse
            else rng.normal(size=shape)
        )
        y = X[:, :300] @ rng.normal(size=300)
        y = y / y.std() + 0.5 * rng.normal(size=len(y))
        l1 = share * abs(X.T @ (y - y.mean())).max() / len(y)
        ours = gramian.Regressor(l1=l1, alpha=len(y) * l1 * (1 / ratio - 1)).fit(X, y)
        label = f"{', sparse' * sparse}, {np.count_nonzero(ours.coef_):,} used"
        compare(row, label, ours, linear_model.ElasticNet(l1 / ratio, l1_ratio=ratio), X, y)


def run(options):
    warnings.simplefilter("ignore", gramian.GridWarning)
    columns = ("rows × columns", "peer", "gramian", "the peer", "speed-up")
    row = table("Cross-validation: 20 penalties, 5 folds", *columns)
    cross_validation(row, "", *problem(200_000, 40, options.seed))
    if not options.quick:
        cross_validation(row, ", shuffled", *problem(200_000, 40, options.seed), SHUFFLED)
        cross_validation(row, "", *problem(500, 10, options.seed))
        cross_validation(row, "", *problem(10_000, 500, options.seed))

    row = table("One lasso or non-negative fit", *columns)
    single_fits(row, "", *problem(200_000, 40, options.seed))
    if not options.quick:
        single_fits(row, ", correlated", *problem(200_000, 40, options.seed, shared=2))
        single_fits(row, "", *problem(10_000, 1000, options.seed))
        for rows, cols in ((50, 400), (200, 1000), (500, 1500), (100, 2000)):
            single_fits(row, "", *problem(rows, cols, options.seed))
        for rows, cols, l1 in (
            (200, 1000, 0.5),
            (100, 2000, 0.1),
            (500, 1500, 0.1),
            (200, 50_000, 3),
        ):
            strong = gramian.Regressor(l1=l1), linear_model.Lasso(l1)
            compare(row, f", l1 = {l1}", *strong, *problem(rows, cols, options.seed))
        many_used(row, options.seed)
