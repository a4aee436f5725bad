"""From a number of folds or a splitter to the sums of blocks of rows that no fold divides."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from gramian import _core
from gramian._data.batches import Batch, Batches
from gramian._data.design import Array
from gramian._fitting.settings import Settings

# The folds of one pass. Each merges every block, so the merges grow as the square of this.
_MAX_FOLDS = 128
# Wide designs get fewer folds a pass, down to the least, to keep the blocks within these bytes.
_MIN_FOLDS = 10
_MAX_BYTES = 10**9
# Overlapping folds multiply the blocks. Beyond this many for each fold, another pass costs less.
_BLOCKS_PER_FOLD = 3


class FoldSums(NamedTuple):
    """Every row is in one block. A fold lists the blocks to fit and those to predict."""

    sums: list[_core.Accumulator]
    folds: list[tuple[list[int], list[int]]]


def passes(
    batch: Batch, cv: Any, split_arguments: tuple[Any, Any, Any], settings: Settings
) -> Iterator[FoldSums]:
    """One pass, unless the folds are very many or overlap in many ways."""
    most = _MAX_BYTES // (8 * (2 + batch.x.cols) * (batch.x.cols + 2 * batch.y.cols))
    most = min(max(most, _MIN_FOLDS), _MAX_FOLDS)
    folds = _checked(cv, batch.x.rows, split_arguments)
    if isinstance(folds, int):
        return _contiguous(batch, folds, most, settings)
    return _split(batch, folds, most, settings)


def row_numbers(rows: int, cv: Any, split_arguments: tuple[Any, Any, Any]) -> Iterator[list[Array]]:
    """For each fold, the rows to fit and those to predict."""
    folds, every = _checked(cv, rows, split_arguments), np.arange(rows)
    if isinstance(folds, int):
        folds = ((np.delete(every, test), test) for test in np.array_split(every, folds))
    return ([np.repeat(every, _counts(part, rows)) for part in (a, b)] for a, b in folds)


def leaves_one_out(cv: Any, groups: Any) -> bool:
    if cv is None or (isinstance(cv, str) and cv == "loo"):
        return groups is None
    return type(cv).__name__ == "LeaveOneOut" and type(cv).__module__.startswith("sklearn.")


def _checked(cv: Any, rows: int, split_arguments: tuple[Any, Any, Any]) -> int | Iterable[Any]:
    """A number of contiguous folds, or (train, test) pairs."""
    if hasattr(cv, "split") and not isinstance(cv, str):
        return _at_least_one(cv.split(*split_arguments))
    if split_arguments[2] is not None:
        raise ValueError("groups need a splitter that uses them: pass cv=GroupKFold()")
    if isinstance(cv, Integral) and int(cv) >= 2:
        if int(cv) > rows:
            raise ValueError(f"cannot make {cv} folds of so few rows (n_samples={rows})")
        return int(cv)
    if isinstance(cv, Iterable) and not isinstance(cv, str):
        return _at_least_one(cv)
    raise ValueError(
        'cv must be a number of folds, 2 or more, "loo", a splitter or (train, test) pairs, '
        f"not {cv!r}"
    )


def _at_least_one(splits: Iterable[Any]) -> Iterator[Any]:
    split = None
    for split in splits:
        yield split
    if split is None:
        raise ValueError("cv gave no folds; a generator of them can be used only once")


def _contiguous(batch: Batch, count: int, most: int, settings: Settings) -> Iterator[FoldSums]:
    rows = batch.x.rows
    size, longer = divmod(rows, count)
    edges = [k * size + min(k, longer) for k in range(count + 1)]
    for first in range(0, count, most):
        cuts = [0, *edges[first : first + most + 1], rows]
        sums = [
            batch.take(slice(*ends)).accumulate(settings.drop, settings.threads)
            for ends in pairwise(cuts)
        ]
        every = list(range(len(sums)))
        yield FoldSums(sums, [(every[:k] + every[k + 1 :], [k]) for k in every[1:-1]])


def _split(
    batch: Batch, splits: Iterable[Any], most: int, settings: Settings
) -> Iterator[FoldSums]:
    """Rows share a label as long as every fold treats them alike."""
    rows = batch.x.rows
    # `uses` has a row for each label, and two columns for each fold: how often it trains and tests.
    whole = labels, uses = np.zeros(rows, np.intp), np.zeros((1, 0), np.intp)
    for train, test in splits:
        counts = _counts(train, rows), _counts(test, rows)
        finer = _refined(labels, uses, counts)
        folds = finer[1].shape[1] // 2
        if folds > 1 and (folds > most or len(finer[1]) > _BLOCKS_PER_FOLD * folds):
            yield _sum_labels(batch, labels, uses, settings)
            finer = _refined(*whole, counts)
        labels, uses = finer
    yield _sum_labels(batch, labels, uses, settings)


def _counts(chosen: Any, rows: int) -> Array:
    """How often each row is chosen, by row numbers or by a mask."""
    chosen = np.asarray(chosen)
    if chosen.dtype == bool and chosen.shape == (rows,):
        chosen = np.flatnonzero(chosen)
    if chosen.size and (
        chosen.ndim != 1
        or chosen.dtype.kind not in "iu"
        or chosen.min() < 0
        or chosen.max() >= rows
    ):
        raise ValueError(f"a fold must be row numbers from 0 to {rows - 1}, or a mask of the rows")
    return np.bincount(chosen.astype(np.intp, copy=False), minlength=rows)


def _refined(labels: Array, uses: Array, counts: tuple[Array, Array]) -> tuple[Array, Array]:
    train, test = counts
    shape = (len(uses), train.max(initial=0) + 1, test.max(initial=0) + 1)
    keys = (labels * shape[1] + train) * shape[2] + test
    present = np.bincount(keys) > 0
    parents, *new_uses = np.unravel_index(np.flatnonzero(present), shape)
    return (np.cumsum(present) - 1)[keys], np.column_stack([uses[parents], *new_uses])


def _sum_labels(batch: Batch, labels: Array, uses: Array, settings: Settings) -> FoldSums:
    def of_block(rows: Batch) -> list[_core.Accumulator]:
        return _core.accumulate_groups(
            rows.x, rows.y, rows.labels[0], len(uses), rows.weights, settings.drop, settings.threads
        )

    sums = Batches.of(batch._replace(labels=(labels,))).reduce(
        of_block, lambda first, second: list(map(_core.Accumulator.merged, first, second))
    )
    lists = [np.repeat(np.arange(len(uses)), column).tolist() for column in uses.T]
    return FoldSums(sums, list(zip(lists[::2], lists[1::2], strict=True)))
