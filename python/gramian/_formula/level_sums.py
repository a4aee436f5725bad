"""The pass that sums each column within each level of the absorbed effects."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from gramian import _core
from gramian._data.batches import Batch
from gramian._data.design import Floats
from gramian._data.labels import Codes, to_labels
from gramian._engines.engine import Pass
from gramian._formula.effects import Layers, demeaned

# Values that are demeaned at a time: more spread the cost of a call, fewer stay in the cache.
_CHUNK_VALUES = 1 << 20
_MIN_CHUNK_ROWS = 1 << 14
# Sums are added up once they take this many times their table's room. More saves time.
_WAITING = 1.3


class Coded(NamedTuple):
    """Rows with a column for every level of their categories, and their effects' codes."""

    batch: Batch
    codes: Sequence[Codes]

    def chunks(self) -> Iterator[Coded]:
        step = max(_MIN_CHUNK_ROWS, _CHUNK_VALUES // (self.batch.x.cols + 1))
        for start in range(0, self.batch.x.rows, step):
            rows = slice(start, start + step)
            yield Coded(self.batch.take(rows), [own[rows] for own in self.codes])

    def less(self, layers: Layers, threads: int) -> Iterator[Coded]:
        if not layers:
            return iter([self])
        return (c._replace(batch=demeaned(*c, layers, threads, True)) for c in self.chunks())

    def add_to(self, total: _core.LevelSums, sizes: Sequence[int], threads: int) -> None:
        x, y, weights = self.batch[:3]
        column = None if weights is None else weights.to_numpy()[:, 0]
        total.add(x, y, self.codes, sizes, column, threads)


_Share = tuple["Codes | slice", Floats]
"""Some levels of an effect, each once, and their sums."""


def _total(size: int, shares: Sequence[_Share]) -> Floats:
    if len(shares) == 1 and isinstance(shares[0][0], slice):
        return shares[0][1]
    total = np.zeros((size, shares[0][1].shape[1]))
    for places, sums in shares:
        total[places] += sums
    return total


class _Shares(NamedTuple):
    """A worker's part of DᵀWZ. It holds only its own levels, so its size follows its rows."""

    sizes: Sequence[int]
    shares: Sequence[Sequence[_Share]]
    squares: Floats
    rounding: Floats

    @staticmethod
    def of(sizes: Sequence[int], threads: int, coded: Coded) -> _Shares:
        codes, counts, total = list(coded.codes), list(sizes), _core.LevelSums()
        places: list[Codes | slice] = [slice(None)] * len(sizes)
        for k, own in enumerate(codes):
            if sizes[k] > len(own) // 2:
                labels = to_labels(np.maximum(own, 0))
                codes[k] = np.where(own < 0, -1, labels.codes).astype(np.int32)
                places[k], counts[k] = labels.values, len(labels.values)
        coded._replace(codes=codes).add_to(total, counts, threads)
        shares = [[share] for share in zip(places, total.take(), strict=True)]
        return _Shares(sizes, shares, total.squares, total.rounding)

    def merged(self, other: _Shares) -> _Shares:
        """Adding up copies an effect's whole table, so shares wait until they outgrow it."""
        shares = [[*a, *b] for a, b in zip(self.shares, other.shares, strict=True)]
        for k, size in enumerate(self.sizes):
            if sum(len(sums) for _, sums in shares[k]) >= _WAITING * size:
                shares[k] = [(slice(None), _total(size, shares[k]))]
        rounding = np.maximum(self.rounding, other.rounding)
        return _Shares(self.sizes, shares, self.squares + other.squares, rounding)


def sum_by_level(
    rows: Pass[Coded], sizes: Sequence[int], layers: Layers, threads: int
) -> _core.LevelSums:
    """DᵀWZ, for the Z that `layers` leave."""
    if rows.engine.remote:

        def summarise(coded: Coded) -> _Shares:
            return reduce(
                _Shares.merged,
                map(partial(_Shares.of, sizes, threads), coded.less(layers, threads)),
            )

        _, shares, squares, rounding = rows.reduce(summarise, _Shares.merged)
        return _core.LevelSums(list(map(_total, sizes, shares)), squares, rounding)
    total = _core.LevelSums()
    for coded in rows:  # In place, since the tables are too large to copy in each merge.
        for chunk in coded.less(layers, threads):
            chunk.add_to(total, sizes, threads)
    return total
