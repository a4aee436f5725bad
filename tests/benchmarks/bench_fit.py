"""A whole fit beside the peers and the machine's limit."""

import numpy as np

from harness import duration, limit, table, times
from peers import FAST, SLOW, problem, race

WIDTHS = (1, 2, 4, 5, 8, 12, 16, 17, 24, 32, 33, 40, 48, 64, 100, 128, 512, 2000)
LAYOUT_WIDTHS = (1, 5, 16, 33, 64)
SMALL = ((100, 3), (1000, 10), (10_000, 10), (100_000, 10), (1000, 100))
# scikit-learn and statsmodels take seconds to minutes, so they run at one width.
SLOW_WIDTH = 16


def rows_for(cols, options, itemsize=8):
    """As many as fill about 500 MB, y included."""
    return (100_000_000 if options.quick else 500_000_000) // itemsize // (cols + 1)


def compare(row, label, X, y):
    ours, theirs = race(X, y)
    in_memory = X.nbytes > 50e6  # A smaller input stays in the cache, where the limit is another.
    row(
        f"{len(X):,} × {X.shape[1]:,}{label}",
        duration(ours),
        *map(duration, theirs.values()),
        times(min(theirs.values()) / ours),
        times(ours / limit(X, y)) if in_memory else "",
    )
    return ours, theirs


def draw(results, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(7, 3.6), layout="constrained")
    widths = sorted(results)
    for name in FAST:
        axes.plot(widths, [results[p][1][name] * 1e3 for p in widths], ".-", label=name)
    axes.plot(widths, [results[p][0] * 1e3 for p in widths], "o-k", label="gramian")
    axes.plot(widths, [results[p][2] * 1e3 for p in widths], ":k", label="the machine's limit")
    axes.set(xscale="log", yscale="log", xlabel="columns", ylabel="ms for a whole fit")
    axes.set_title("500 MB of float64; lower is better")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, dpi=110)


def run(options):
    columns = ("rows × columns", "gramian", *FAST, "speed-up", "time ÷ limit")
    drawn = np.random.default_rng(options.seed).integers(3, 65, size=2).tolist()
    row, results = table("float64, row-major", *columns), {}
    for cols in (1, 17, 128) if options.quick else sorted({*WIDTHS, *drawn}):
        X, y = problem(rows_for(cols, options), cols, options.seed)
        results[cols] = (*compare(row, "", X, y), limit(X, y))
    if options.charts:
        draw(results, options.charts / "speed.png")

    row = table("Other layouts, and small inputs", *columns)
    for cols in (16,) if options.quick else LAYOUT_WIDTHS:
        if cols > 1:
            X, y = problem(rows_for(cols, options), cols, options.seed, order="F")
            compare(row, ", column-major", X, y)
        X, y = problem(rows_for(cols, options, 4), cols, options.seed, dtype=np.float32)
        compare(row, ", float32", X, y)
    for rows, cols in SMALL:
        compare(row, "", *problem(rows, cols, options.seed))

    X, y = problem(rows_for(SLOW_WIDTH, options), SLOW_WIDTH, options.seed)
    ours, theirs = race(X, y, SLOW)
    row = table(f"The usual tools, at {len(X):,} × {SLOW_WIDTH}", "peer", "time", "speed-up")
    for name, seconds in theirs.items():
        row(name, duration(seconds), times(seconds / ours))
