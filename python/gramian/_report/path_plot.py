"""The error curve and the coefficient path of a search."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gramian._errors import require
from gramian._fitting.search import Search
from gramian._text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# As many as matplotlib has colours; the smaller coefficients are grey.
_MAX_NAMED = 10


def draw_path(search: Search) -> Figure:
    """Where both penalties were searched, it follows l1 at the best alpha. Errors are means over
    the targets, and each penalty that a target chose is marked."""
    name, (a, k) = search.searched[-1], search.best
    order = np.argsort(search.grids[name])
    line = (a, order) if name == "l1" else (order, k)
    grid, chosen = search.grids[name][order], np.unique(getattr(search.fit.settings, name))

    pyplot = require("matplotlib.pyplot", "plot")
    figure: Figure = pyplot.figure(figsize=(10, 4), layout="constrained")
    curve, path = figure.subplots(1, 2, sharex=True)
    curve.plot(grid, search.mean_errors[line], "k.-", label="mean", zorder=3)
    folds = search.errors.mean(axis=2) if search.errors.ndim == 4 else search.errors
    curve.plot(grid, folds[line], color="0.8", linewidth=0.8)[0].set_label("folds")
    curve.set_ylabel("mean squared error on held-out rows")
    if search.mean_errors[line].max() > 10 * search.mean_errors[line].min() > 0:
        curve.set_yscale("log")
    curve.legend(frameon=False)

    schema = search.fit.schema
    coefs = search.coefs[line].reshape(len(grid), -1)
    labels = [
        feature if schema.targets == 1 else f"{target}: {feature}"
        for target in schema.response_names()
        for feature in schema.feature_names()
    ]
    named = np.sort(np.argsort(-np.abs(coefs).max(axis=0))[:_MAX_NAMED])
    path.plot(grid, np.delete(coefs, named, axis=1), color="0.8", linewidth=0.8)
    lines = path.plot(grid, coefs[:, named])
    path.set_ylabel("coefficient")
    legend = figure.legend(lines, [""] * len(lines), loc="outside right center", frameon=False)
    for text, j in zip(legend.get_texts(), named, strict=True):
        text.set(text=printable(labels[j]), parse_math=False)

    if grid[0] > 0:
        curve.set_xscale("log")
    elif grid[-1] > 0:
        curve.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(grid[grid > 0][0])))
        curve.xaxis.get_major_locator().set_params(numticks=8)
    if grid[-1] > grid[0]:
        curve.set_xlim(grid[0], grid[-1])
    for axes in (curve, path):
        for penalty in chosen:
            axes.axvline(penalty, color="k", linestyle=":")
        axes.set_xlabel(name)
    ranges = {each: np.unique(getattr(search.fit.settings, each)) for each in search.searched}
    best = (
        f"{each} = {values[0]:.3g}" + f" to {values[-1]:.3g}" * (len(values) > 1)
        for each, values in ranges.items()
    )
    figure.suptitle(f"Least error at {', '.join(best)}")
    return figure
