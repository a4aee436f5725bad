"""A formula model's picture, from a random sample of the rows where there are very many."""

from __future__ import annotations

import zlib
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gramian._data.batches import Batch
from gramian._data.design import Array, Design, Indicator, Part
from gramian._formula.estimate import Estimate, summary_of
from gramian._readers.source import Source
from gramian._report.plot import draw

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Values that a sample may hold: more show rarer outliers, fewer take less memory.
_MAX_VALUES = 1 << 22


class _Sample(NamedTuple):
    """The rows that drew the lowest lots, out of `rows`."""

    lots: Array
    columns: list[Array]
    """y, the weights, and then each part: itself, or an indicator's columns and values."""
    widths: list[int | None]
    """For each part that is an indicator, its columns."""
    rows: int

    @staticmethod
    def of(batch: Batch) -> _Sample:
        y, ones = batch.y.to_numpy()[:, 0], np.ones(batch.x.rows)
        columns = [y, ones if batch.weights is None else batch.weights.to_numpy()[:, 0]]
        widths: list[int | None] = []
        for part in batch.x.parts:
            if isinstance(part, Indicator):
                assert part.lookup is not None
                values = ones if part.values is None else np.asarray(part.values)
                columns += [part.lookup[np.asarray(part.codes)], values]
            else:
                columns.append(np.asarray(part))
            widths.append(part.cols if isinstance(part, Indicator) else None)
        used = np.flatnonzero(ones if batch.incomplete is None else ~batch.incomplete)
        seed = zlib.crc32(y[used].tobytes()), int(batch.origin)
        lots = np.random.default_rng(seed).random(len(used))
        return _Sample(lots, [column[used] for column in columns], widths, len(used))

    def merged(self, other: _Sample) -> _Sample:
        lots = np.concatenate([self.lots, other.lots])
        most = _MAX_VALUES // len(self.columns)
        kept = np.argpartition(lots, most)[:most] if len(lots) > most else slice(None)
        columns = [
            np.concatenate(pair)[kept] for pair in zip(self.columns, other.columns, strict=True)
        ]
        return _Sample(lots[kept], columns, self.widths, self.rows + other.rows)

    def parts(self) -> list[Part]:
        columns = iter(self.columns[2:])
        return [
            next(columns)
            if width is None
            else Indicator(
                next(columns) + 1, width, np.arange(-1, width, dtype=np.int32), next(columns)
            )
            for width in self.widths
        ]


def plot(estimate: Estimate, source: Source) -> Figure:
    recipe = estimate.sums.levels.recipe.without_keys()
    sample = estimate.rows(source, recipe).reduce(_Sample.of, _Sample.merged)
    y, weights = sample.columns[:2]
    x = Design(sample.parts(), rows=len(y))
    weighed = None if recipe.weights is None else Design([weights])
    rows = Batch(x, Design([y]), weighed, estimate.fit.schema)
    figure = draw(
        estimate.fit,
        rows,
        summary=summary_of(estimate, 0.95),
        covariances=estimate.errors.covariances,
    )
    if len(y) < sample.rows:
        figure.supxlabel(f"a random {len(y):,} of {sample.rows:,} rows", size="small")
    return figure
