"""A design matrix as parts that stand side by side. The bindings read these without copying."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from gramian import _core

Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"
Floats: TypeAlias = "np.ndarray[Any, np.dtype[np.float64]]"
RowIndex: TypeAlias = "slice | Array"
"""A slice with a start, a stop and no step, which copies nothing; or row numbers, which do."""


class Nullable:
    """Values with gaps: where `mask` is true, or where bit `offset + row` of `validity` is 0."""

    def __init__(
        self,
        values: Array,
        mask: Array | None = None,
        validity: Array | None = None,
        offset: int = 0,
    ) -> None:
        self.values, self.mask, self.validity, self.offset = values, mask, validity, offset
        self.shape = values.shape

    def __getitem__(self, rows: RowIndex) -> Nullable:
        if not isinstance(rows, slice):
            return Nullable(self.values[rows], self.gaps()[rows])
        mask = None if self.mask is None else self.mask[rows]
        return Nullable(self.values[rows], mask, self.validity, self.offset + rows.start)

    def gaps(self) -> Array:
        gaps = np.zeros(self.shape, bool) if self.mask is None else self.mask
        if self.validity is None:
            return gaps
        first, skip = divmod(self.offset, 8)
        bits = np.unpackbits(self.validity[first:], count=skip + len(gaps), bitorder="little")
        return np.asarray(gaps.T | (bits[skip:] == 0)).T


class Chunked:
    """One column stored in consecutive pieces, as in Arrow."""

    def __init__(self, chunks: Sequence[Array | Nullable]) -> None:
        self.chunks = chunks
        self.starts = [0, *accumulate(chunk.shape[0] for chunk in chunks)]
        self.shape = (self.starts[-1],)

    def __getitem__(self, rows: RowIndex) -> Array | Nullable:
        if isinstance(rows, slice):
            index = min(bisect_right(self.starts, rows.start), len(self.chunks)) - 1
            start, stop = self.starts[index : index + 2]
            if rows.stop <= stop:
                return self.chunks[index][rows.start - start : rows.stop - start]
        return self.joined[rows]

    @cached_property
    def joined(self) -> Array | Nullable:
        """A copy in one piece, for work that cannot go block by block."""
        chunks = [c if isinstance(c, Nullable) else Nullable(c) for c in self.chunks]
        values = np.concatenate([chunk.values for chunk in chunks])
        gaps = np.concatenate([chunk.gaps() for chunk in chunks])
        return Nullable(values, gaps) if gaps.any() else values


Dense: TypeAlias = "Array | Nullable | Chunked"


class Indicator:
    """`cols` dummy columns, given by one integer code a row and never expanded.

    A row with code c holds 1, or its entry of `values`, in column `lookup[c]`. A lookup of -1 is a
    row of zeros, and no lookup is the identity. A negative or masked code is a missing value.
    """

    def __init__(
        self, codes: Dense, cols: int, lookup: Array | None = None, values: Dense | None = None
    ) -> None:
        self.codes, self.cols, self.lookup, self.values = codes, cols, lookup, values
        self.shape = (codes.shape[0], cols)

    def __getitem__(self, rows: RowIndex) -> Indicator:
        values = None if self.values is None else self.values[rows]
        return Indicator(self.codes[rows], self.cols, self.lookup, values)


class Sparse:
    """Compressed sparse rows: row i has entries `offsets[i]` up to `offsets[i + 1]`."""

    by_columns = False

    def __init__(self, offsets: Array, indices: Array, values: Array, cols: int) -> None:
        self.offsets, self.indices, self.values, self.cols = offsets, indices, values, cols
        self.shape = (len(offsets) - 1, cols)

    def __getitem__(self, rows: RowIndex) -> Sparse:
        if isinstance(rows, slice):
            offsets = self.offsets[rows.start : rows.stop + 1]
            return Sparse(offsets, self.indices, self.values, self.cols)
        starts, counts = self.offsets[:-1][rows], np.diff(self.offsets)[rows]
        offsets = np.concatenate([[0], np.cumsum(counts)])
        entries = np.repeat(starts - offsets[:-1], counts) + np.arange(offsets[-1])
        return Sparse(offsets, self.indices[entries], self.values[entries], self.cols)


class SparseColumns(Sparse):
    """Compressed sparse columns. The core reads all rows in place; taking some makes a copy."""

    by_columns = True

    def __init__(self, offsets: Array, indices: Array, values: Array, rows: int) -> None:
        super().__init__(offsets, indices, values, len(offsets) - 1)
        self.shape = (rows, self.cols)

    def __getitem__(self, rows: RowIndex) -> Sparse:
        return self.by_rows[rows]

    @cached_property
    def by_rows(self) -> Sparse:
        offsets, indices, values = _core.compressed_rows(Design([self]), self.values.dtype)
        return Sparse(offsets, indices, values, self.cols)


Part: TypeAlias = "Dense | Indicator | Sparse"


class Design:
    """Parts with equally many rows, and one name a column. It is accepted wherever X or y is.

    A dense part has one or two dimensions. `rows` is needed only where there is no part. `labels`
    stand for names that are not text, such as a frame's 0, 1, 2: they are checked but not shown.
    """

    __slots__ = ("cols", "labels", "names", "parts", "rows")

    def __init__(
        self,
        parts: Iterable[Part],
        names: Iterable[str] | None = None,
        rows: int | None = None,
        labels: tuple[str, ...] | None = None,
    ) -> None:
        self.parts = tuple(parts)
        self.names = None if names is None else tuple(names)
        self.labels = labels
        self.rows: int = self.parts[0].shape[0] if rows is None else rows
        self.cols: int = sum(map(_width, self.parts))
        if self.names is not None and len(self.names) != self.cols:
            raise ValueError(f"{len(self.names)} names were given for {self.cols} columns")

    def __len__(self) -> int:
        return self.rows

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.cols

    def __getitem__(self, rows: RowIndex) -> Design:
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(self.rows)
            if stop - start == self.rows:
                return self
            rows, count = slice(start, stop), stop - start
        else:
            count = len(rows)
        return Design([part[rows] for part in self.parts], self.names, count, self.labels)

    def to_numpy(self) -> Floats:
        """The whole matrix, expanded, with NaN for missing values. It may be the input itself."""
        if len(self.parts) == 1:
            return _expanded(self.parts[0])
        return np.hstack([np.empty((self.rows, 0)), *map(_expanded, self.parts)])


def _width(part: Part) -> int:
    return int(part.shape[-1]) if len(part.shape) == 2 else 1


def _expanded(part: Part) -> Floats:
    if isinstance(part, Chunked):
        return _expanded(part.joined)
    if isinstance(part, SparseColumns):
        return _expanded(part.by_rows)
    if isinstance(part, Nullable):
        return _expanded(np.where(part.gaps(), np.nan, part.values))
    if isinstance(part, np.ndarray):
        return part.astype(np.float64, copy=False).reshape(len(part), _width(part))
    matrix = np.zeros(part.shape)
    if isinstance(part, Sparse):
        entries = slice(part.offsets[0], part.offsets[-1])
        rows = np.repeat(np.arange(len(matrix)), np.diff(part.offsets))
        np.add.at(matrix, (rows, part.indices[entries]), part.values[entries])
        return matrix
    codes = _expanded(part.codes)[:, 0]
    known = codes >= 0
    rows, columns = np.flatnonzero(known), codes[known].astype(np.intp)
    if part.lookup is not None:
        columns = np.asarray(part.lookup)[columns]
    matrix[rows[columns >= 0], columns[columns >= 0]] = 1
    matrix[~known] = np.nan
    return matrix if part.values is None else matrix * _expanded(part.values)
