"""What weights, frames, gaps, batches and weak columns cost beside a plain fit."""

import warnings

import numpy as np
import pandas as pd
import polars as pl

from bench_fit import rows_for
from gramian import CollinearWarning, Regressor
from harness import best_time, duration, table, times
from peers import problem

WIDTHS = (4, 16, 40, 128, 500)
BATCH_ROWS = 10_000


def streamed(X, y):
    model = Regressor(n_jobs=1)
    for first in range(0, len(X), BATCH_ROWS):
        model.partial_fit(X[first : first + BATCH_ROWS], y[first : first + BATCH_ROWS])
    return model


def variants(X, y, rng):
    """Yields each variant's name and its fit. Only one's input exists at a time."""
    rows, cols = X.shape
    coef = Regressor().fit(X, y).coef_
    weights = rng.uniform(0.5, 2, rows)
    yield "weights", lambda: Regressor().fit(X, y, weights)
    other = pd.DataFrame(X)
    yield "a pandas frame", lambda: Regressor().fit(other, y)
    other = pl.from_numpy(X, orient="row")
    yield "a polars frame", lambda: Regressor().fit(other, y)
    other = X.copy()
    other[rng.integers(rows, size=rows // 100), rng.integers(cols, size=rows // 100)] = np.nan
    yield "1% of rows missing", lambda: Regressor(missing="drop").fit(other, y)
    yield "batches of 10,000, on one thread", lambda: streamed(X, y)
    target = X @ coef
    yield "a noiseless y", lambda: Regressor().fit(X, target)
    other = X.copy()
    other[:, -1] = X[:, 0] + X[:, 1]
    target = other @ coef + (y - X @ coef)
    yield "one collinear column", lambda: Regressor().fit(other, target)
    other = 1e-4 * X + X[:, :1]
    target = other @ coef + (y - X @ coef)
    yield "every column weak", lambda: Regressor().fit(other, target)


def run(options):
    warnings.simplefilter("ignore", CollinearWarning)
    widths = (40,) if options.quick else WIDTHS
    cells = {}
    for cols in widths:
        X, y = problem(rows_for(cols, options), cols, options.seed)
        expected = Regressor().fit(X, y).coef_
        plain = best_time(lambda X=X, y=y: Regressor().fit(X, y), runs=10)
        alone = best_time(lambda X=X, y=y: Regressor(n_jobs=1).fit(X, y))
        cells.setdefault("a plain fit", []).append(duration(plain))
        cells.setdefault("one thread", []).append(times(alone / plain))
        for name, fit in variants(X, y, np.random.default_rng(options.seed)):
            model = fit()
            # Every variant keeps the true coefficients, to within their standard errors.
            if model.rank_ == cols:
                error = 100 * model.condition_ / np.sqrt(len(X))
                np.testing.assert_allclose(model.coef_, expected, atol=error, err_msg=name)
            else:
                assert list(model.aliased_) == [cols - 1]
            base = alone if "one thread" in name else plain
            cells.setdefault(name, []).append(times(best_time(lambda f=fit: f().coef_) / base))
    row = table("Time over that of a plain fit", "", *(f"{cols} columns" for cols in widths))
    for name, ratios in cells.items():
        row(name, *ratios)
