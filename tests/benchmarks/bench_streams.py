"""Windows that forget and windows within keys, beside polars-ds and pandas; and subsets."""

from itertools import combinations

import numpy as np
import pandas as pd
import polars_ds as pds

import gramian
from bench_groups import check, problem
from harness import best_time, duration, table, times

# Rows, columns, window, half-life and keys.
WINDOWS = (
    (1_000_000, 3, 250, 50, None),
    (200_000, 20, 250, 50, None),
    (1_000_000, 3, 60, None, 1000),
    (1_000_000, 3, 60, 20, 1000),
    (1000, 3, 50, 20, None),
)


def race_polars(rng, rows, cols, window, halflife, keys):
    X, y, frame = problem(rng, rows, cols, collinear=False)
    fit = pds.rolling_lin_reg(
        *frame.columns[:-1], target="y", add_bias=True, window_size=window, half_life=halflife
    )
    by = keys and np.arange(rows) % keys
    if keys:
        frame, fit = frame.with_columns(key=by), fit.over("key")

    def ours():
        return gramian.fit_rolling(X, y, window, halflife=halflife, by=by)

    fits, lists = ours(), frame.select(fit).to_series().struct.field("coeffs")
    check(fits, lists, fits.ok & lists.is_not_null().to_numpy())
    return best_time(ours), best_time(lambda: frame.select(fit))


def race_pandas(rng, rows):
    """pandas gives only the slope on one feature."""
    X, y, _ = problem(rng, rows, 1, collinear=False)
    moving, target = pd.Series(X[:, 0]).ewm(halflife=50), pd.Series(y)

    def ours():
        return gramian.fit_rolling(X, y, halflife=50).coef[:, 0]

    def theirs():
        return moving.cov(target) / moving.var()

    np.testing.assert_allclose(ours()[9:], theirs()[9:], 1e-7, 1e-9)
    return best_time(ours), best_time(theirs)


def run(options):
    rng = np.random.default_rng(options.seed)
    heading = "rows × columns", "window", "half-life", "keys", "gramian", "peer", "speed-up"
    row = table("Windows that forget, and windows within keys", *heading)
    for rows, cols, *rest in WINDOWS[: 1 if options.quick else None]:
        ours, peer = race_polars(rng, rows, cols, *rest)
        timed = duration(ours), f"polars-ds, {duration(peer)}", times(peer / ours)
        row(f"{rows:,} × {cols}", *(f"{value:,}" if value else "" for value in rest), *timed)
    ours, peer = race_pandas(rng, 1_000_000)
    timed = duration(ours), f"pandas, {duration(peer)}", times(peer / ours)
    row("1,000,000 × 1", "expanding", 50, "", *timed)

    X, y, _ = problem(rng, 1_000_000, 12, collinear=False)
    model = gramian.Regressor().fit(X, y)
    listed = [subset for size in range(13) for subset in combinations(range(12), size)]
    np.testing.assert_allclose(model.subsets().coef[-1], model.coef_, 1e-11)
    row = table("Using the sums again, 1,000,000 × 12", "work", "time")
    row("one `fit`", duration(best_time(lambda: gramian.Regressor().fit(X, y))))
    row("all 4,096 subsets, by `subsets`", duration(best_time(model.subsets)))
    each = best_time(lambda: [model.select(subset).coef_ for subset in listed])
    row("all 4,096 subsets, by `select`", duration(each))
