"""Pictures of a fit: its line and bands for one feature, and four panels for more."""

from __future__ import annotations

from collections.abc import Sequence
from textwrap import fill
from typing import TYPE_CHECKING

import numpy as np

from gramian import _core
from gramian._data.batches import Batch
from gramian._data.design import Array, Design, Floats
from gramian._errors import listed, require
from gramian._fitting.state import Fit
from gramian._inference.diagnostics import intervals
from gramian._inference.summary import Summary
from gramian._report.explain import equation
from gramian._text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# More points than this would hide each other, so they are counted in cells.
_MAX_POINTS = 5000
_CELLS_ACROSS = 160
# Rows put into cells at a time: few enough that their temporaries stay in the cache.
_RUN = 1 << 16
_QUANTILES = 500
_MAX_COEFFICIENTS = 20
_TITLE_WIDTH = 72
_POINTS, _LINE = "#1f5fa8", "#d1491f"


def draw(
    fit: Fit,
    batch: Batch,
    target: int | str = 0,
    summary: Summary | None = None,
    covariances: Sequence[_core.Covariance] = (),
) -> Figure:
    """The rows may be any, such as a sample or held-out ones. A model with robust errors gives
    its own `summary` of the target, and its `covariances` for the bands."""
    target = _target_number(fit.schema.response_names(), target)
    summary = summary or Summary(fit, target)
    pyplot = require("matplotlib.pyplot", "plot")
    rows = _Points(fit, batch, target)
    name = printable(summary.target)
    one_feature = fit.schema.features == 1
    # Names are the user's text, never TeX.
    with pyplot.rc_context({"text.parse_math": False, "text.usetex": False}):
        size = (7.5, 5) if one_feature else (11, 8)
        figure: Figure = pyplot.figure(figsize=size, layout="constrained")
        if one_feature:
            axes, x = figure.subplots(), rows.of(batch.x)
            _draw_points(axes, x, rows.actual)
            _draw_line(axes, fit, np.linspace(x.min(), x.max(), 200), summary, covariances, target)
            axes.set(xlabel=printable(fit.schema.feature_names()[0]), ylabel=name)
        else:
            (top_left, top_right), (bottom_left, bottom_right) = figure.subplots(2, 2)
            _draw_agreement(top_left, rows, name)
            _draw_residuals(top_right, bottom_left, rows)
            _draw_coefficients(bottom_right, summary, fit.settings.fit_intercept)
            for axes in (top_left, top_right, bottom_right):
                axes.locator_params("x", nbins=5)  # Long numbers would run into each other.
            figure.suptitle(f"{name}: {len(rows.actual):,} rows")
    return figure


def _target_number(names: tuple[str, ...], target: int | str) -> int:
    if target in names:
        return names.index(target)
    if target not in range(len(names)):
        raise ValueError(
            f"target must be from 0 to {len(names) - 1} or one of {listed(names)}, not {target!r}"
        )
    return int(target)


class _Points:
    """One target's values in the rows that count. Bad values are refused as in a fit."""

    def __init__(self, fit: Fit, batch: Batch, target: int) -> None:
        sums = batch.accumulate(fit.settings.drop, fit.settings.threads)
        if sums.rows == 0:
            raise ValueError("there are no rows to plot")
        actual = batch.y.to_numpy()
        weights = None if batch.weights is None else batch.weights.to_numpy()[:, 0]
        self._kept: slice | Array = slice(None)
        if sums.rows == batch.x.rows:
            self.fitted = fit.predict(batch)[:, target]
        else:
            present = np.arange(batch.x.rows) if weights is None else np.flatnonzero(weights > 0)
            fitted = fit.predict(batch if weights is None else batch.take(present))[:, target]
            complete = ~(np.isnan(fitted) | np.isnan(actual[present]).any(axis=1))
            self.fitted, self._kept = fitted[complete], present[complete]
        self.actual: Floats = actual[self._kept, target]
        repeats = fit.settings.weight_kind == "frequency"
        self.precisions = None if weights is None or repeats else weights[self._kept]

    def of(self, column: Design) -> Floats:
        return column.to_numpy()[self._kept, 0]


def _draw_line(
    axes: Axes,
    fit: Fit,
    grid: Floats,
    summary: Summary,
    covariances: Sequence[_core.Covariance],
    target: int,
) -> None:
    line = Batch(Design([grid]), Design([], rows=len(grid)), None, fit.schema)
    axes.plot(grid, fit.predict(line)[:, target], color=_LINE, label="best fit", zorder=3)
    if summary.sigma > 0:
        mean, new = (
            intervals(fit, summary.level, kind, covariances)(line)[:, target]
            for kind in ("confidence", "prediction")
        )
        level = f"{100 * summary.level:g}%"
        axes.fill_between(grid, *mean.T, color=_LINE, alpha=0.25, lw=0, label=f"{level}: the mean")
        axes.plot(grid, new, "--", color=_LINE, lw=1)[0].set_label(f"{level}: a new observation")
    axes.set_title(fill(f"{equation(fit, target)}    R² = {summary.r2:.3g}", _TITLE_WIDTH))
    axes.legend(loc="upper left" if summary.coef[-1] >= 0 else "upper right")


def _draw_agreement(axes: Axes, rows: _Points, name: str) -> None:
    _draw_points(axes, rows.fitted, rows.actual)
    ends = [rows.fitted.min(), rows.fitted.max()]
    axes.plot(ends, ends, color=_LINE)
    axes.set(title="Actual against fitted", xlabel=f"fitted {name}", ylabel=name)


def _draw_residuals(against_fitted: Axes, against_normal: Axes, rows: _Points) -> None:
    from scipy.special import ndtr, ndtri

    residuals, label = rows.actual - rows.fitted, "residual"
    if rows.precisions is not None:
        residuals, label = residuals * np.sqrt(rows.precisions), "residual × √weight"
    _draw_points(against_fitted, rows.fitted, residuals)
    against_fitted.axhline(0, color=_LINE)
    against_fitted.set(title="Residuals", xlabel="fitted", ylabel=label)

    residuals.sort()
    count = len(residuals)
    if count <= _QUANTILES:
        ranks = np.arange(count)
    else:  # Evenly spaced along the axis, so that the tails keep every row.
        lowest = ndtri(0.5 / count)
        ranks = np.unique((ndtr(np.linspace(lowest, -lowest, _QUANTILES)) * count).astype(int))
    normal = ndtri((ranks + 0.5) / count)
    against_normal.scatter(normal, residuals[ranks], s=12, color=_POINTS, linewidths=0)
    lower, upper = residuals[[count // 4, 3 * count // 4]]
    line = (lower + upper) / 2 + (upper - lower) / (2 * ndtri(0.75)) * normal[[0, -1]]
    against_normal.plot(normal[[0, -1]], line, color=_LINE)
    against_normal.set(title="Normal Q-Q", xlabel="normal quantile", ylabel=label)


def _draw_coefficients(axes: Axes, summary: Summary, intercept: bool) -> None:
    shown = np.arange(int(intercept and len(summary.coef) > 1), len(summary.coef))
    estimated = not np.isnan(summary.std_err).all()
    title = f"Coefficients, {100 * summary.level:g}% intervals" if estimated else "Coefficients"
    if len(shown) > _MAX_COEFFICIENTS:
        title += f"\nthe {_MAX_COEFFICIENTS} of {len(shown):,} with the largest "
        title += "|t|" if estimated else "size"
        size = np.abs(summary.t if estimated else summary.coef)[shown]
        shown = np.sort(shown[np.argsort(-size)[:_MAX_COEFFICIENTS]])
    coef, (lower, upper) = summary.coef[shown], summary.conf_int()[shown].T
    places = np.arange(len(shown))
    axes.axvline(0, color=_LINE)
    axes.hlines(places, lower, upper, color=_POINTS)
    axes.scatter(coef, places, s=20, color=_POINTS, zorder=3)
    axes.set_yticks(places, [_short(printable(summary.names[j])) for j in shown])
    axes.set(title=title, ylim=(len(shown) - 0.5, -0.5))
    # Columns have their own units, so a small coefficient can only be read as a number.
    values = [
        "dropped" if np.isnan(value) else f"{value:.3g}" + f" ± {half:.2g}" * (not np.isnan(half))
        for value, half in zip(coef, upper - coef, strict=True)
    ]
    axes.secondary_yaxis("right").set_ticks(places, values)


def _short(name: str) -> str:
    return name if len(name) <= 28 else f"{name[:13]}…{name[-14:]}"


def _draw_points(axes: Axes, x: Floats, y: Floats) -> None:
    """Every row is drawn, so an outlier among millions still shows."""
    if len(x) <= _MAX_POINTS:
        size, alpha = (24, 0.9) if len(x) <= 100 else (10, 0.5)
        axes.scatter(x, y, s=size, color=_POINTS, alpha=alpha, linewidths=0)
        return
    from matplotlib.colors import LinearSegmentedColormap, LogNorm

    (left, right), (bottom, top) = _span(x), _span(y)
    counts = np.zeros(_CELLS_ACROSS**2, np.intp)
    for first in range(0, len(x), _RUN):
        cells = _cell(y[first : first + _RUN], bottom, top) * _CELLS_ACROSS
        cells += _cell(x[first : first + _RUN], left, right)
        counts += np.bincount(cells, minlength=len(counts))
    axes.imshow(
        np.ma.masked_equal(counts.reshape(_CELLS_ACROSS, -1), 0),
        extent=(left, right, bottom, top),
        origin="lower",
        aspect="auto",
        interpolation="nearest",
        cmap=LinearSegmentedColormap.from_list("rows", ["#8db6e2", _POINTS, "#081d3a"]),
        norm=LogNorm(1, max(2, counts.max())),
    )
    axes.use_sticky_edges = False
    axes.autoscale()


def _span(values: Floats) -> tuple[float, float]:
    least, most = float(values.min()), float(values.max())
    margin = 0 if most > least else max(abs(most), 1) / 20
    return least - margin, most + margin


def _cell(values: Floats, least: float, most: float) -> Array:
    return ((values - least) * ((_CELLS_ACROSS - 1e-6) / (most - least))).astype(np.intp)
