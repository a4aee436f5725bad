"""Summaries, robust errors, intervals and plots, beside a plain fit and statsmodels."""

import io
import math
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
from statsmodels.regression.linear_model import OLS

from gramian import Regressor
from harness import best_time, duration, table, times
from peers import problem


def summaries(rows, cols, seed):
    X, y = problem(rows, cols, seed)
    design = np.column_stack([np.ones(rows), X])
    labels = np.random.default_rng(seed).integers(0, [1000, 50], (rows, 2))
    one, two = np.ascontiguousarray(labels[:, 0]), labels
    row = table(
        f"A fit and its errors, at {rows:,} × {cols}",
        *("errors", "gramian", "÷ a plain fit", "statsmodels", "speed-up"),
    )
    plain = math.inf
    for name, ours, theirs in [
        ("classical", None, {}),
        ("HC1", {"cov": "HC1"}, {"cov_type": "HC1"}),
        ("HC3", {"cov": "HC3"}, {"cov_type": "HC3"}),
        ("1,000 clusters", {"cluster": one}, {"cov_type": "cluster", "cov_kwds": {"groups": one}}),
        ("two ways", {"cluster": two}, {"cov_type": "cluster", "cov_kwds": {"groups": two}}),
    ]:
        answers = {}

        def summarise(ours=ours):
            model = Regressor().fit(X, y)
            return (model.summary() if ours is None else model.summary(X, y, **ours)).std_err

        def peer(theirs=theirs, answers=answers):
            answers["std_err"] = OLS(y, design).fit(**theirs).bse

        slow = best_time(peer)  # One run takes seconds, so it also gives the answer to check.
        np.testing.assert_allclose(summarise(), answers["std_err"], rtol=1e-9)
        fast = best_time(summarise, runs=10)
        # Timed again beside each row, since one slow timing would flatter every ratio.
        plain = min(plain, best_time(lambda: Regressor().fit(X, y), runs=20))
        row(name, duration(fast), times(fast / plain), duration(slow), times(slow / fast))


def rows_and_plots(rows, seed):
    plt.switch_backend("Agg")
    row = table(f"At {rows:,} rows", "features", "intervals", "diagnostics", "plot, saved as PNG")
    for cols in (1, 4):
        X, y = problem(rows, cols, seed)
        model = Regressor().fit(X, y)

        def plot(model=model, X=X, y=y):
            model.plot(X, y).savefig(io.BytesIO())
            plt.close()

        calls = [partial(model.predict_interval, X), partial(model.diagnostics, X, y), plot]
        np.testing.assert_allclose(calls[0]().mean(axis=1), model.predict(X), atol=1e-9)
        np.testing.assert_allclose(calls[1]().leverage.sum(), cols + 1)
        row(cols, *(duration(best_time(call)) for call in calls))


def run(options):
    summaries(1000, 10, options.seed)
    summaries(200_000 if options.quick else 2_000_000, 32, options.seed)
    rows_and_plots(1_000_000 if options.quick else 10_000_000, options.seed)
