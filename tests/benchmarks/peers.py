"""Generated data, and each peer's whole fit with an intercept, in its own best form."""

import logging

import numpy as np

from gramian import Regressor
from harness import best_time


def problem(rows, cols, seed, order="C", dtype=np.float64, noise=0.1, values=None):
    """Independent normal columns, and a y that they explain but for `noise`.

    X is a view of `values`, if they are given.
    """
    rng = np.random.default_rng([seed, rows, cols])
    values = rng.standard_normal(rows * cols, dtype) if values is None else values
    X = values[: rows * cols].reshape((rows, cols), order=order)
    y = X @ rng.standard_normal(cols, dtype) + 3
    return X, y + noise * rng.standard_normal(rows, dtype)


def ours(X, y):
    return lambda: Regressor().fit(X, y).coef_


def numpy_normal_equations(X, y):
    ones = np.ones(len(y), X.dtype)

    def fit():
        rows = len(y)
        means = ones @ X / rows
        gram = X.T @ X - rows * np.outer(means, means)
        return np.linalg.solve(gram, y @ X - means * (ones @ y))

    return fit


def intelex(X, y):
    from sklearnex.linear_model import LinearRegression

    logging.getLogger("sklearnex").setLevel(logging.ERROR)
    return lambda: LinearRegression().fit(X, y).coef_


def polars_ds(X, y):
    import polars as pl
    import polars_ds as pds

    frame = pl.from_numpy(X, orient="row")
    query = pds.lin_reg(*frame.columns, target="y", add_bias=True)
    frame = frame.with_columns(y=y).rechunk()

    def fit():
        coef = frame.select(query).item()
        return None if coef is None else coef.to_numpy()[:-1]

    return fit


def scikit_learn(X, y):
    from sklearn.linear_model import LinearRegression

    return lambda: LinearRegression().fit(X, y).coef_


def statsmodels(X, y):
    from statsmodels.regression.linear_model import OLS

    design = np.column_stack([X, np.ones(len(y))])
    return lambda: OLS(y, design).fit().params[:-1]


FAST = {"NumPy": numpy_normal_equations, "intelex": intelex, "polars-ds": polars_ds}
SLOW = {"scikit-learn": scikit_learn, "statsmodels": statsmodels}


def race(X, y, peers=FAST):
    """gramian's time and each peer's, once their answers agree; infinite where it gives none."""
    fit = ours(X, y)
    expected = fit()
    tolerance = (1e-8 if X.dtype == np.float64 else 0.05) * np.abs(expected).max()
    seconds = {}
    for name, prepare in peers.items():
        call = prepare(X, y)
        if (answer := call()) is None:
            seconds[name] = np.inf
            continue
        np.testing.assert_allclose(answer, expected, rtol=0, atol=tolerance, err_msg=name)
        seconds[name] = best_time(call, seconds=0.4)
    return best_time(fit, seconds=0.4), seconds
