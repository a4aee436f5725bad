"""A formula model's picture, from a random sample of the rows where there are very many."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from gramian._data.batches import Batch
from gramian._data.design import Floats
from gramian._fitting.state import Fit
from gramian._formula.estimate import Estimate, summary_of
from gramian._formula.levels import Levels
from gramian._formula.recipe import Recipe
from gramian._formula.rereading import relabelled
from gramian._readers.opening import open_source
from gramian._readers.source import Source
from gramian._report import plot as report
from gramian._report.coefficient_plot import Coefficients, EventStudy

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Values that a sample may hold: more show rarer outliers, fewer take less memory.
_MAX_VALUES = 1 << 22


class _Sample(NamedTuple):
    """The rows that drew the lowest lots, out of `rows`."""

    lots: Floats
    points: report.Points
    rows: int

    @staticmethod
    def of(fit: Fit, one_feature: bool, batch: Batch) -> _Sample:
        x = batch.x.to_numpy()[:, 0] if one_feature else next(iter(batch.labels), None)
        points = report.Points.of(fit, batch, 0, x)
        seed = zlib.crc32(points.actual.tobytes()), int(batch.origin)
        lots = np.random.default_rng(seed).random(len(points.actual))
        return _Sample(lots, points, len(lots))

    def merged(self, other: _Sample) -> _Sample:
        lots = np.concatenate([self.lots, other.lots])
        most = _MAX_VALUES // (1 + len(self.points))
        kept = np.argpartition(lots, most)[:most] if len(lots) > most else slice(None)
        pairs = zip(self.points, other.points, strict=True)
        columns = (
            None if a is None or b is None else np.concatenate([a, b])[kept] for a, b in pairs
        )
        return _Sample(lots[kept], report.Points._make(columns), self.rows + other.rows)


def _event_studies(levels: Levels, first: int) -> list[EventStudy]:
    """`first` is the place of the first coefficient after the intercept."""
    events = []
    for subterm, cells in zip(levels.subterms, levels.fitted, strict=True):
        factor, terms = subterm.factors[0], levels.terms
        if (
            factor.label
            and cells
            and len(cells[0]) == 1
            and terms.count(subterm.term) == len(cells)
        ):
            start = first + terms.index(subterm.term)
            columns = {level: j for j, (level,) in enumerate(cells, start)}
            order = levels.orderings[factor.name].sort(levels.ordered[factor.name])
            events.append(EventStudy(subterm.term, factor.label, order, [*map(columns.get, order)]))
    return events


def _curve(estimate: Estimate, name: str, x: Floats) -> report.Curve:
    recipe = estimate.sums.levels.recipe
    dates = recipe.kinds[name] == "date"

    def along(grid: Floats) -> report.Curve:
        column = pd.to_datetime(grid, unit="D", utc=name in recipe.zones) if dates else grid
        (rows,) = estimate.rows(open_source(pd.DataFrame({name: column}), {}))
        return report.Curve(name, grid, rows, recipe.formula.text, dates=dates)

    try:
        return along(np.linspace(x.min(), x.max(), report.GRID))
    except ValueError:  # The formula has no value between some rows, as with 1 / x or C(x).
        return along(np.unique(np.quantile(x, np.linspace(0, 1, report.GRID), method="nearest")))


def plot(
    estimate: Estimate, rows: tuple[Source, Recipe] | None, terms: str | Sequence[str] | None
) -> Figure:
    fit, levels, summary = estimate.fit, estimate.sums.levels, summary_of(estimate, 0.95)
    events = _event_studies(levels, int(fit.settings.fit_intercept))
    coefficients = Coefficients(summary, terms, events)
    if rows is None:
        return report.draw_coefficients(coefficients)

    source, recipe = rows
    simple = terms is None and not events and not estimate.effects
    kinds = recipe.predictors
    numeric = simple and len(kinds) == 1 and set(kinds.values()) <= {"number", "date"}
    names = list(kinds) if numeric else []
    bare = list(fit.schema.feature_names()) == names and not recipe.dates
    line = simple and fit.schema.features == 1 and (bare or not numeric)
    line = line and not recipe.formula.offsets  # They move each row's fitted value off the line.
    recipe = relabelled(recipe, lambda r: [np.asarray(r.columns[name], float) for name in names])
    batches = estimate.rows(source, recipe, own_y=True)
    sample = batches.reduce(partial(_Sample.of, fit.for_pass(batches), line), _Sample.merged)

    points = sample.points.check_any()
    if points.x is None:
        figure = report.draw_panels(summary, points, coefficients)
    else:
        curve = (
            report.straight_line(fit, 0, points.x) if line else _curve(estimate, names[0], points.x)
        )
        curve = curve._replace(covariances=estimate.errors.covariances[:1])
        figure = report.draw_curve(summary, points, curve)
    if len(points.actual) < sample.rows:
        figure.supxlabel(f"a random {len(points.actual):,} of {sample.rows:,} rows", size="small")
    return figure
