"""Rows on which many small fits tend to go wrong, and the promise that each fit must keep."""

import numpy as np

import exact


def ordinary(rng, n):
    X = rng.normal(size=(n, 3))
    return X, X @ [1, -2, 3] + rng.normal(size=n)


def time_stamps(rng, n):
    start = 1.7e12 + np.cumsum(rng.integers(1, 10**6, n))
    X = np.column_stack([start, start + rng.integers(1, 5000, n), rng.normal(size=n)])
    return X, 1e9 + 1e-3 * (X[:, 1] - start) + X[:, 2] + rng.normal(size=n)


def drifting_means(rng, n):
    X = rng.normal(size=(n, 2)) + 1e11 * (np.arange(n) // 700)[:, None] * [1, 0]
    return X, X @ [2, 3] + 1e4 * rng.normal(size=n)


def nearly_perfect(rng, n):
    X = rng.normal(size=(n, 3)) + 50
    return X, X @ [1, -2, 3] + 5e-9 * rng.normal(size=n)


def ill_conditioned(rng, n):
    X = rng.normal(size=(n, 1)) + 4e-9 * rng.normal(size=(n, 3))
    return X, X @ [1, -2, 3] + 1e-8 * rng.normal(size=n)


def cubic_years(rng, n):
    year = rng.integers(1990, 2025, n).astype(float)
    return np.column_stack([year, year**2, year**3]), np.sin(year) + rng.normal(size=n)


def outliers(rng, n):
    X, y = ordinary(rng, n)
    X[::256, 0] = 1e15
    y[100::512] = -1e12
    return X, y


def single_precision(rng, n):
    X, y = ordinary(rng, n)
    return (X + 1000).astype(np.float32), y.astype(np.float32)


KINDS = [
    ordinary,
    time_stamps,
    drifting_means,
    nearly_perfect,
    ill_conditioned,
    cubic_years,
    outliers,
    single_precision,
]
NUMBERS = ("coef", "std_err", "intercept", "intercept_std_err", "sigma", "r2")


def check_promise(fits, k, X, y, weights=None, intercept=True):
    """Fit k against exact arithmetic on its own rows, which it returns."""
    truth = exact.Fit(X, y, weights, intercept=intercept)
    assert (fits.status[k], fits.n[k], fits.rank[k]) == ("ok", truth.rows, X.shape[1])
    assert truth.coef_digits(fits.coef[k]) >= 11
    assert exact.digits(fits.intercept[k], truth.intercept) >= 10
    assert abs(fits.r2[k] - (1 - truth.rss / truth.tss)) < 1e-11
    if truth.rss > 1e-18 * truth.tss:
        assert exact.digits(fits.sigma[k], truth.sigma) >= 11
        errors = [*[fits.intercept_std_err[k]] * intercept, *fits.std_err[k]]
        assert exact.digits(np.array(errors), truth.std_err) >= 10
    return truth


def assert_same_bits(a, b, rows=slice(None)):
    for name in (*NUMBERS, "n", "rank", "status"):
        np.testing.assert_array_equal(getattr(a, name)[rows], getattr(b, name)[rows], name)
