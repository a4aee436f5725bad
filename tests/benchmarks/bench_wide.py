"""More columns than rows, and leave-one-out, beside scikit-learn."""

import warnings

import numpy as np
from scipy import sparse
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV

from gramian import Regressor, RegressorCV
from harness import best_time, duration, table, times

ALPHAS = np.geomspace(1e-1, 1e5, 10)


def problem(rows, cols, seed, targets=1):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, cols))
    Y = X @ rng.normal(size=(cols, targets)) / cols**0.5 + rng.normal(size=(rows, targets))
    return X, Y if targets > 1 else Y[:, 0]


def compare(row, label, ours, theirs, X, y, atol=1e-8):
    np.testing.assert_allclose(ours.fit(X, y).coef_, theirs.fit(X, y).coef_, rtol=0, atol=atol)
    mine, peer = (best_time(lambda m=m: m.fit(X, y), seconds=0.5) for m in (ours, theirs))
    shape = f"{X.shape[0]:,} × {X.shape[1]:,}"
    row(label, shape, duration(mine), duration(peer), times(peer / mine))


def run(options):
    warnings.simplefilter("ignore", UserWarning)
    seed, columns = options.seed, ("work", "rows × columns", "gramian", "scikit-learn", "speed-up")
    row = table("Wide data and leave-one-out", *columns)
    ridge = Regressor(alpha=1), Ridge(1)
    left_out = RegressorCV(ALPHAS, cv="loo"), RidgeCV(ALPHAS)
    each = (
        RegressorCV(ALPHAS, cv="loo", alpha_per_target=True),
        RidgeCV(ALPHAS, alpha_per_target=True),
    )
    compare(row, "ridge", *ridge, *problem(500, 6000, seed))
    compare(row, "ridge", *ridge, *problem(500, 50_000, seed))
    compare(row, "leave-one-out, 10 penalties", *left_out, *problem(2000, 50, seed))
    compare(row, "the same for each of 2,000 targets", *each, *problem(2000, 50, seed, 2000))
    if options.quick:
        return
    compare(row, "leave-one-out", *left_out, *problem(100_000, 100, seed))
    compare(row, "leave-one-out", *left_out, *problem(3000, 600, seed))
    compare(row, "leave-one-out", *left_out, *problem(500, 6000, seed))
    compare(row, "least norm", Regressor(), LinearRegression(), *problem(500, 6000, seed))
    compare(row, "ridge", *ridge, *problem(30, 10**6, seed))
    compare(row, "ridge, 300 targets", *ridge, *problem(500, 6000, seed, 300))
    X = sparse.random_array((1000, 200_000), density=1e-3, format="csr", rng=seed)
    y = problem(1000, 1, seed)[1]
    compare(row, "ridge, sparse, the peer to 4 digits", *ridge, X, y, atol=1e-3)
    compare(row, "the same, the peer to 11 digits", ridge[0], Ridge(1, tol=1e-11), X, y)
    for cols in (450, 500, 501, 1000):
        compare(row, "ridge, across the switch to XX'", *ridge, *problem(500, cols, seed))
