"""Pictures of a fit: its curve and bands for one variable, and four panels for more."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from textwrap import fill
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gramian import _core
from gramian._data.batches import Batch
from gramian._data.design import Array, Design, Floats
from gramian._errors import listed, require
from gramian._fitting.state import Fit
from gramian._inference.diagnostics import intervals
from gramian._inference.summary import Summary
from gramian._report.coefficient_plot import LINE, POINTS, Coefficients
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
_TITLE_WIDTH = 72
GRID = 200
"""The points along a curve."""


class Points(NamedTuple):
    """One target's values in the rows that count."""

    actual: Floats
    fitted: Floats
    precisions: Floats | None
    x: Floats | None
    """The model's variable, if it has only one."""

    @staticmethod
    def of(fit: Fit, batch: Batch, target: int, x: Floats | None) -> Points:
        """Bad values are refused as in a fit."""
        sums = batch.accumulate(fit.settings.drop, fit.settings.threads)
        actual, shape = batch.y.to_numpy(), (fit.schema.targets,)
        weights = None if batch.weights is None else batch.weights.to_numpy()[:, 0]
        kept: slice | Array = slice(None)
        if sums.rows == batch.x.rows:
            fitted = batch.by_row(fit.predict, shape)[:, target]
        else:
            present = np.arange(batch.x.rows) if weights is None else np.flatnonzero(weights > 0)
            own = batch if weights is None else batch.take(present)
            fitted = own.by_row(fit.predict, shape)[:, target]
            complete = ~(np.isnan(fitted) | np.isnan(actual[present]).any(axis=1))
            fitted, kept = fitted[complete], present[complete]
        repeats = fit.settings.weight_kind == "frequency"
        precisions = None if weights is None or repeats else weights[kept]
        return Points(actual[kept, target], fitted, precisions, None if x is None else x[kept])

    def check_any(self) -> Points:
        if len(self.actual) == 0:
            raise ValueError("there are no rows to plot")
        return self


class Curve(NamedTuple):
    name: str
    x: Floats
    rows: Batch
    """The features at each x."""
    title: str
    covariances: Sequence[_core.Covariance] = ()
    dates: bool = False
    """Whether x counts days from 1970."""


def draw(
    fit: Fit, batch: Batch | None, target: int | str, terms: str | Sequence[str] | None
) -> Figure:
    """Of arrays. The rows may be any, such as held-out ones."""
    target = _target_number(fit.schema.response_names(), target)
    summary = Summary(fit, target)
    if batch is None:
        return draw_coefficients(Coefficients(summary, terms))
    x = batch.x.to_numpy()[:, 0] if fit.schema.features == 1 and terms is None else None
    points = Points.of(fit, batch, target, x).check_any()
    if points.x is None:
        return draw_panels(summary, points, Coefficients(summary, terms))
    return draw_curve(summary, points, straight_line(fit, target, points.x))


def straight_line(fit: Fit, target: int, x: Floats) -> Curve:
    """Of a fit with one feature, across these values of it."""
    grid = np.linspace(x.min(), x.max(), GRID)
    rows = Batch(Design([grid]), Design([], rows=GRID), None, fit.schema)
    return Curve(fit.schema.feature_names()[0], grid, rows, equation(fit, target))


@contextmanager
def _figure(width: float, height: float) -> Iterator[Figure]:
    """Names are the user's text, never TeX, and ticks are plain numbers."""
    pyplot = require("matplotlib.pyplot", "plot")
    text = {"text.parse_math": False, "text.usetex": False}
    ticks = {"axes.formatter.limits": (-7, 11), "axes.formatter.useoffset": False}
    with pyplot.rc_context(text | ticks):
        yield pyplot.figure(figsize=(width, height), layout="constrained")


def draw_coefficients(coefficients: Coefficients) -> Figure:
    height = 4.5 if coefficients.event else min(1.5 + 0.3 * len(coefficients.columns), 40)
    with _figure(7.5, height) as figure:
        coefficients.draw(figure.subplots())
    return figure


def draw_panels(summary: Summary, points: Points, coefficients: Coefficients) -> Figure:
    name = printable(summary.target)
    with _figure(11, 8) as figure:
        (top_left, top_right), (bottom_left, bottom_right) = figure.subplots(2, 2)
        _draw_agreement(top_left, points, name)
        _draw_residuals(top_right, bottom_left, points)
        coefficients.draw(bottom_right)
        for axes in (top_left, top_right):
            axes.locator_params("x", nbins=5)  # Long numbers would run into each other.
        figure.suptitle(f"{name}: {len(points.actual):,} rows")
    return figure


def draw_curve(summary: Summary, points: Points, curve: Curve) -> Figure:
    assert points.x is not None
    fit, target, grid = summary._fit, summary._target, curve.x
    rows, targets = curve.rows, fit.schema.targets
    fitted = rows.by_row(fit.predict, (targets,))[:, target]
    with _figure(7.5, 5) as figure:
        axes = figure.subplots()
        _draw_points(axes, points.x, points.actual)
        axes.plot(grid, fitted, color=LINE, label="best fit", zorder=3)
        if summary.sigma > 0:
            mean, new = (
                rows.by_row(intervals(fit, summary.level, kind, curve.covariances), (targets, 2))[
                    :, target
                ]
                for kind in ("confidence", "prediction")
            )
            level = f"{100 * summary.level:g}%"
            axes.fill_between(
                grid, *mean.T, color=LINE, alpha=0.25, lw=0, label=f"{level}: the mean"
            )
            axes.plot(grid, new, "--", color=LINE, lw=1)[0].set_label(f"{level}: a new observation")
        axes.set_title(fill(f"{printable(curve.title)}    R² = {summary.r2:.3g}", _TITLE_WIDTH))
        axes.set(xlabel=printable(curve.name), ylabel=printable(summary.target))
        axes.legend(loc="best")
        if curve.dates:
            dates = require("matplotlib.dates", "plot")
            axes.xaxis.set_major_locator(locator := dates.AutoDateLocator())
            axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    return figure


def _target_number(names: tuple[str, ...], target: int | str) -> int:
    if target in names:
        return names.index(target)
    if target not in range(len(names)):
        raise ValueError(
            f"target must be from 0 to {len(names) - 1} or one of {listed(names)}, not {target!r}"
        )
    return int(target)


def _draw_agreement(axes: Axes, rows: Points, name: str) -> None:
    _draw_points(axes, rows.fitted, rows.actual)
    ends = [rows.fitted.min(), rows.fitted.max()]
    axes.plot(ends, ends, color=LINE)
    axes.set(title="Actual against fitted", xlabel=f"fitted {name}", ylabel=name)


def _draw_residuals(against_fitted: Axes, against_normal: Axes, rows: Points) -> None:
    from scipy.special import ndtr, ndtri

    residuals, label = rows.actual - rows.fitted, "residual"
    if rows.precisions is not None:
        residuals, label = residuals * np.sqrt(rows.precisions), "residual × √weight"
    _draw_points(against_fitted, rows.fitted, residuals)
    against_fitted.axhline(0, color=LINE)
    against_fitted.set(title="Residuals", xlabel="fitted", ylabel=label)

    residuals.sort()
    count = len(residuals)
    if count <= _QUANTILES:
        ranks = np.arange(count)
    else:  # Evenly spaced along the axis, so that the tails keep every row.
        lowest = ndtri(0.5 / count)
        ranks = np.unique((ndtr(np.linspace(lowest, -lowest, _QUANTILES)) * count).astype(int))
    normal = ndtri((ranks + 0.5) / count)
    against_normal.scatter(normal, residuals[ranks], s=12, color=POINTS, linewidths=0)
    lower, upper = residuals[[count // 4, 3 * count // 4]]
    line = (lower + upper) / 2 + (upper - lower) / (2 * ndtri(0.75)) * normal[[0, -1]]
    against_normal.plot(normal[[0, -1]], line, color=LINE)
    against_normal.set(title="Normal Q-Q", xlabel="normal quantile", ylabel=label)


def _draw_points(axes: Axes, x: Floats, y: Floats) -> None:
    """Every row is drawn, so an outlier among millions still shows."""
    if len(x) <= _MAX_POINTS:
        size, alpha = (24, 0.9) if len(x) <= 100 else (10, 0.5)
        axes.scatter(x, y, s=size, color=POINTS, alpha=alpha, linewidths=0)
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
        cmap=LinearSegmentedColormap.from_list("rows", ["#8db6e2", POINTS, "#081d3a"]),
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
