"""More columns than rows: a fit from XX', whose sums are made only if something asks for them."""

from __future__ import annotations

from functools import cached_property
from operator import index
from typing import TypeAlias

import numpy as np

from gramian import _core
from gramian._data.batches import Batch
from gramian._data.design import Design
from gramian._fitting.migrations import Stored
from gramian._fitting.settings import Settings

# Up to this many features the sums cost microseconds, however few the rows.
_NARROW = 64
# And up to this many, less than a lasso's search for the features worth summing.
_NARROW_LASSO = 200


def is_wide(shape: tuple[int, ...], settings: Settings) -> bool:
    """Whether X of this shape is fitted from its rows. `positive` alone needs the sums."""
    if settings.l1:
        return shape[1] > max(_NARROW_LASSO, shape[0])
    return shape[1] > max(_NARROW, shape[0]) and not settings.positive


class WideRows:
    """Stands in for the sums. It has their counts, and a private copy of the rows if there is one
    to make them from. The copy is never saved or pickled."""

    def __init__(self, features: int, targets: int, rows: int, dropped: int) -> None:
        self.features, self.targets, self.rows, self.dropped = features, targets, rows, dropped
        self.products: _core.Wide | None = None
        self._copy: tuple[Batch, Settings] | None = None

    @staticmethod
    def of(batch: Batch, settings: Settings, keep: bool = False) -> WideRows:
        """Rows too wide for sums are copied only with `keep`; else solve before they change."""
        keep = keep or batch.x.cols < _core.max_features
        batch = copied(batch) if keep else batch
        products = batch.schema.call(_core.Wide, batch.x, batch.y, batch.weights, settings)
        wide = WideRows(batch.x.cols, batch.y.cols, products.rows, products.dropped)
        wide.products, wide._copy = products, (batch, settings) if keep else None
        return wide

    def solve(self, settings: Settings) -> _core.Solution:
        products = self.products
        if products is None:
            raise self._too_wide()
        if self._copy is None:
            self.products = None  # They read the caller's X.
        return products.solve(settings)

    @cached_property
    def sums(self) -> _core.Accumulator:
        if self._copy is None or self.features >= _core.max_features:
            raise self._too_wide()
        batch, settings = self._copy
        return batch.accumulate(settings.drop, settings.threads)

    def has_sums(self) -> bool:
        """False if the limit or this machine's memory forbids them."""
        try:
            return self.sums is not None
        except ValueError:
            return False

    def state(self) -> Stored:
        if self.has_sums():
            return {"sums": self.sums.state()}
        return {"sums": None, "counts": {"rows": self.rows, "dropped": self.dropped}}

    @staticmethod
    def from_state(state: Stored) -> WideRows:
        solution, counts = state["solution"], state["counts"]
        rows, dropped = index(counts["rows"]), index(counts["dropped"])
        if solution is None or rows < 1 or dropped < 0:
            raise ValueError("it has no sums, and lacks a solution or the counts of its rows")
        return WideRows(solution["features"], solution["targets"], rows, dropped)

    def _too_wide(self) -> ValueError:
        return ValueError(
            f"this needs the sums of X'X, which a model of {self.features} features is too wide to "
            "hold; it can predict, score and be saved. To add rows, call fit with all of them"
        )


Counted: TypeAlias = _core.Accumulator | WideRows
"""Either has `features`, `targets`, `rows` and `dropped`."""


def copied(batch: Batch) -> Batch:
    """Rows that later changes to the caller's cannot reach."""
    weights = None if batch.weights is None else _copied(batch.weights)
    return batch._replace(x=_copied(batch.x), y=_copied(batch.y), weights=weights)


def _copied(design: Design) -> Design:
    every = np.arange(design.rows)
    parts = [p.copy(order="K") if isinstance(p, np.ndarray) else p[every] for p in design.parts]
    return Design(parts, rows=design.rows)
