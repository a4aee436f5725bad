"""Looking for cliffs: every width from 1 to 160, and row counts across every threshold."""

from itertools import pairwise

import numpy as np

from gramian import Regressor
from harness import best_time, limit, table, times

VALUES = 25_000_000
ROW_WIDTHS = (3, 10, 50, 200)


def timed(values, rows, cols, rng):
    """The time of a fit, and the machine's limit for it."""
    X = values[: rows * cols].reshape(rows, cols)
    coef = rng.standard_normal(cols)
    # Not by NumPy's product, whose threads would keep spinning.
    line = Regressor(fit_intercept=False).fit(np.eye(cols), coef)
    y = line.predict(X) + 0.1 * values[-rows:]
    np.testing.assert_allclose(Regressor().fit(X, y).coef_, coef, atol=1)
    return best_time(lambda: Regressor().fit(X, y).coef_, runs=3, pause=0), limit(X, y)


def steepest(sizes, costs):
    """The largest rise in cost from one size to the next, and where it is."""
    rise, size = max(zip((b / a for a, b in pairwise(costs)), sizes[1:], strict=True))
    return times(rise), f"{size:,}"


def draw(by_width, by_rows, path):
    import matplotlib.pyplot as plt

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    left.plot(*by_width, ".", markersize=3)
    left.set(xlabel="columns", ylabel="time ÷ the machine's limit", ylim=(0, None))
    left.set_title("200 MB at each width")
    for cols, (rows, costs) in by_rows.items():
        right.loglog(rows, np.multiply(costs, 1e9), ".-", markersize=3, label=f"{cols} columns")
    right.set(xlabel="rows", ylabel="ns a row", title="A whole fit")
    right.legend(frameon=False)
    figure.savefig(path, dpi=110)


def run(options):
    rng = np.random.default_rng(options.seed)
    values = rng.standard_normal(VALUES)
    row = table("The steepest step", "sweep", "cost", "rise", "at")
    widths = range(1, 161, 25 if options.quick else 1)
    over_limit = [np.divide(*timed(values, VALUES // (p + 1), p, rng)) for p in widths]
    row("1 to 160 columns", "time ÷ limit", *steepest(widths, over_limit))
    by_rows = {}
    for cols in ROW_WIDTHS:
        steps = 8 if options.quick else 30
        counts = np.geomspace(4 * cols, VALUES // (cols + 1), steps).astype(int).tolist()
        by_rows[cols] = counts, [timed(values, n, cols, rng)[0] / n for n in counts]
        row(f"rows, at {cols} columns", "time a row", *steepest(*by_rows[cols]))
    if options.charts:
        draw((widths, over_limit), by_rows, options.charts / "sweep.png")
