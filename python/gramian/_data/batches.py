"""Rows as the core takes them, and passes over them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gramian import _core
from gramian._data.design import Array, Chunked, Design, RowIndex
from gramian._data.schema import Schema
from gramian._engines.engine import Pass
from gramian._engines.local import Local

T = TypeVar("T")


class Batch(NamedTuple):
    x: Design
    y: Design
    """It has no columns in rows that are only to be predicted."""
    weights: Design | None
    schema: Schema
    labels: tuple[Any, ...] = ()
    """Further columns that go with the rows, such as their clusters."""
    origin: int | Array = 0
    """Where the user's input has these rows, for errors: the first one's number, or each one's."""
    incomplete: Array | None = None
    """Which rows have a missing value that x may not show. `by_row` gives them NaN."""
    leverage: Array | None = None
    """What absorbed effects add to each row's."""
    offset: Array | None = None
    """What they, and a formula's offsets, add to its prediction. `by_row` adds it."""

    def take(self, rows: RowIndex) -> Batch:
        origin = self.origin
        if not isinstance(origin, int):
            origin = origin[rows]
        else:
            origin = origin + (rows.start if isinstance(rows, slice) else rows)
        return Batch(
            self.x[rows],
            self.y[rows],
            None if self.weights is None else self.weights[rows],
            self.schema,
            tuple(column[rows] for column in self.labels),
            origin,
            None if self.incomplete is None else self.incomplete[rows],
            None if self.leverage is None else self.leverage[rows],
            None if self.offset is None else self.offset[rows],
        )

    def blocks(self) -> Iterable[Batch]:
        """The longest runs of rows in which no column changes chunk, so the core copies none."""
        parts = self.x.parts + self.y.parts + (() if self.weights is None else self.weights.parts)
        cuts = {start for part in parts if isinstance(part, Chunked) for start in part.starts}
        if len(cuts) <= 2:
            return [self]
        return (self.take(slice(*ends)) for ends in pairwise(sorted(cuts)))

    def apply(self, function: Callable[[Batch], T]) -> T:
        """The function of this batch. A value that the core refuses is named as users know it."""
        return self.schema.call(function, self, origin=self.origin)

    def by_row(self, function: Callable[[Batch], Array], shape: tuple[int, ...]) -> Array:
        """The function's values, of this shape for each row, and NaN for the incomplete ones."""
        values = self.apply(function).reshape(self.x.rows, *shape)
        if self.offset is not None:
            values += self.offset.reshape(-1, *[1] * len(shape))
        if self.incomplete is not None:
            values[self.incomplete] = np.nan
        return values

    def accumulate(self, drop: bool, threads: int, whole: bool = False) -> _core.Accumulator:
        """The sums of these rows. With `drop`, rows that have a missing value are skipped.

        With `whole`, no other rows will join them.
        """

        def of_block(block: Batch) -> _core.Accumulator:
            alone = whole and block is self
            return _core.accumulate(block.x, block.y, block.weights, drop, threads, alone)

        return reduce(_core.Accumulator.merged, (block.apply(of_block) for block in self.blocks()))


class Batches(Pass[Batch]):
    """What every result that reads rows is computed from, be they arrays or a formula's data."""

    shares_keys = False
    """Whether the labels are known to be integers that mean the same in every batch."""

    @staticmethod
    def of(batch: Batch) -> Batches:
        return Batches(Local(lambda: [batch]), Batch.blocks)

    def reduce(self, summarise: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T:
        return super().reduce(lambda batch: batch.apply(summarise), merge)

    def map(self, function: Callable[[Batch], Any], shape: tuple[int, ...]) -> Any:
        """The function's results are given the `shape`, which may lack the core's target axis."""
        return super().map(lambda batch: batch.by_row(function, shape), shape)
