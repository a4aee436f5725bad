"""One regression for each group, and for each window, beside polars-ds."""

import numpy as np
import polars as pl
import polars_ds as pds

import gramian
from gramian import _core
from harness import best_time, duration, table, times

# Rows, columns and groups; rows, columns and window. None is an expanding window.
GROUPS = (
    (2_000_000, 3, 10_000),
    (2_000_000, 3, 10),
    (2_000_000, 3, 1_000_000),
    (10_000_000, 3, 1_000_000),
    (2_000_000, 20, 10_000),
    (1000, 3, 10),
)
WINDOWS = (
    (2_000_000, 3, 250),
    (2_000_000, 3, 10),
    (2_000_000, 3, 100_000),
    (2_000_000, 3, None),
    (500_000, 20, 250),
    (1000, 3, 50),
)
COLLINEAR = ((400_000, 4), (100_000, 20))


def problem(rng, rows, cols, collinear):
    """The same rows as arrays and as a frame, so that each contender gets its own kind."""
    X = rng.normal(size=(rows, cols))
    if collinear:
        X[:, 2] = X[:, 0] + 0.3 * X[:, 1]
    y = X @ rng.normal(size=cols) + rng.normal(size=rows)
    return X, y, pl.DataFrame(X).with_columns(y=y)


def check(fits, lists, which):
    """polars-ds puts the intercept last, and has few digits where a fit has few rows."""
    ours = np.column_stack([fits.coef, fits.intercept])[which]
    theirs = lists.filter(which).list.to_array(ours.shape[1]).to_numpy()
    assert len(ours) > 0
    np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)


def check_least_norm(coef, X, y, rows):
    """polars-ds does not promise this solution, so NumPy gives it."""
    expected = np.linalg.lstsq(X[rows] - X[rows].mean(axis=0), y[rows], rcond=1e-10)[0]
    np.testing.assert_allclose(coef, expected, atol=1e-10)


def best_on_avx2(call):
    """polars-ds picks its own instructions, so it is not timed again."""
    if "avx2" not in _core.available_kernels():
        return float("inf")
    usual = _core.kernel()
    _core.use_kernel("avx2")
    seconds = best_time(call, runs=3, pause=0)
    _core.use_kernel(usual)
    return seconds


def race_groups(rng, rows, cols, groups, text=False, collinear=False):
    X, y, frame = problem(rng, rows, cols, collinear)
    keys = pl.Series("key", rng.integers(0, groups, rows))
    if text:
        keys = "firm " + keys.cast(pl.String)
    features = frame.columns[:-1]
    fit = pds.lin_reg(*features, target="y", add_bias=True).alias("fit")
    # polars-ds stops at a group with fewer rows than coefficients, so it is spared those.
    keyed = frame.with_columns(key=keys).filter(pl.len().over("key") > cols)
    fits = gramian.fit_groups(X, y, keys)
    theirs = pl.DataFrame({"key": pl.Series(fits.keys, dtype=keys.dtype)}).join(
        keyed.group_by("key").agg(fit), "key", "left", maintain_order="left"
    )
    if collinear:
        check_least_norm(fits.coef[0], X, y, (keys == fits.keys[0]).to_numpy())
    else:
        check(fits, theirs["fit"], fits.n > 2 * cols)
    columns = frame.select(features)
    return (
        best_time(lambda: gramian.fit_groups(X, y, keys)),
        best_time(lambda: gramian.fit_groups(columns, y, keys)),
        best_on_avx2(lambda: gramian.fit_groups(columns, y, keys)),
        best_time(lambda: keyed.group_by("key").agg(fit)),
    )


def race_windows(rng, rows, cols, window, collinear=False):
    X, y, frame = problem(rng, rows, cols, collinear)
    features = frame.columns[:-1]
    if window is None:
        fit = pds.recursive_lin_reg(*features, target="y", add_bias=True, start_with=10 * cols)
    else:
        fit = pds.rolling_lin_reg(*features, target="y", add_bias=True, window_size=window)
    fits = gramian.fit_rolling(X, y, window)
    if collinear:
        check_least_norm(fits.coef[-1], X, y, slice(-window, None))
    else:
        lists = frame.select(fit).to_series().struct.field("coeffs")
        check(fits, lists, fits.ok & lists.is_not_null().to_numpy())
    columns = frame.select(features)
    return (
        best_time(lambda: gramian.fit_rolling(X, y, window)),
        best_time(lambda: gramian.fit_rolling(columns, y, window)),
        best_on_avx2(lambda: gramian.fit_rolling(columns, y, window)),
        best_time(lambda: frame.select(fit)),
    )


def run(options):
    rng = np.random.default_rng(options.seed)
    shown = slice(1 if options.quick else None)
    heading = "gramian", "polars-ds", "speed-up, array", "frame", "frame, avx2"

    def cells(array, frame, avx2, peer):
        return duration(array), duration(peer), *(times(peer / t) for t in (array, frame, avx2))

    row = table("Unsorted groups", "rows × columns", "groups", *heading)
    for rows, cols, groups in GROUPS[shown]:
        row(f"{rows:,} × {cols}", f"{groups:,}", *cells(*race_groups(rng, rows, cols, groups)))
    rows, cols, groups = GROUPS[0]
    timed = race_groups(rng, rows, cols, groups, text=True)
    row(f"{rows:,} × {cols}", f"{groups:,}, by text", *cells(*timed))
    for rows, cols in COLLINEAR[shown]:
        timed = race_groups(rng, rows, cols, rows // 50, collinear=True)
        row(f"{rows:,} × {cols}, collinear", f"{rows // 50:,}", *cells(*timed))

    row = table("Rolling windows", "rows × columns", "window", *heading)
    for rows, cols, window in WINDOWS[shown]:
        label = "expanding" if window is None else f"{window:,}"
        row(f"{rows:,} × {cols}", label, *cells(*race_windows(rng, rows, cols, window)))
    for rows, cols in COLLINEAR[shown]:
        timed = race_windows(rng, rows, cols, 250, collinear=True)
        row(f"{rows:,} × {cols}, collinear", 250, *cells(*timed))
