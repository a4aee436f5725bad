"""Rows as the core takes them, and passes over them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gramian import _core
from gramian._data.design import Array, Design, RowIndex, blocks
from gramian._data.schema import Schema
from gramian._engines.engine import Pass, merge_in_order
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
    """Which rows have a missing value that x may not show. `Batches.map` gives them NaN."""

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
        )

    def blocks(self) -> Iterator[Batch]:
        """Runs of rows that the core reads without a copy."""
        runs = blocks(self.x, self.y, self.weights)
        return iter([self]) if len(runs) == 1 else map(self.take, runs)

    def apply(self, function: Callable[[Batch], T]) -> T:
        """The function of this batch. A value that the core refuses is named as users know it."""
        return self.schema.call(function, self, origin=self.origin)

    def accumulate(self, drop: bool, threads: int, whole: bool = False) -> _core.Accumulator:
        """The sums of these rows. With `drop`, rows that have a missing value are skipped.

        With `whole`, no other rows will join them.
        """

        def of_block(block: Batch) -> _core.Accumulator:
            alone = whole and block is self
            return _core.accumulate(block.x, block.y, block.weights, drop, threads, alone)

        sums = (block.apply(of_block) for block in self.blocks())
        total = merge_in_order(sums, _core.Accumulator.merged)
        assert total is not None
        return total


class Batches(Pass[Batch]):
    """What every result that reads rows is computed from, be they arrays or a formula's data."""

    @staticmethod
    def of(batch: Batch) -> Batches:
        return Batches(Local(lambda: [batch]), Batch.blocks)

    def map(self, function: Callable[[Batch], Any], shape: tuple[int, ...]) -> Any:
        return super().map(partial(by_row, function), shape)

    def _wrapped(self, function: Callable[[Batch], T]) -> Callable[[Batch], T]:
        return partial(Batch.apply, function=function)


def by_row(function: Callable[[Batch], Array], batch: Batch) -> Array:
    """The function's value for each row, and NaN for the incomplete ones."""
    values = function(batch)
    if batch.incomplete is not None:
        values[batch.incomplete] = np.nan
    return values
