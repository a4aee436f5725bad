"""The labels of several batches together. Each batch has codes of its own, and may even store its
values in another type."""

from __future__ import annotations

from collections.abc import Callable, Sequence, Sized
from functools import cached_property
from typing import Any

import numpy as np

from gramian import _core
from gramian._data.design import Array
from gramian._data.labels import (
    Codes,
    Labels,
    Values,
    dense_range,
    is_text,
    recoded,
    text_bytes,
    to_labels,
    to_text,
)

# NumPy's kinds of type whose values can equal one another.
_FAMILIES = ("biuf", "M", "m", "U", "S")


def union(parts: Sequence[Values]) -> tuple[Values, list[Codes]]:
    """The distinct values of all parts, and where each part's values are among them."""
    labels = stacked(parts)
    return labels.values, split(labels.codes, parts)


def stacked(parts: Sequence[Values]) -> Labels:
    """The labels of all parts' values, one part after another."""
    return to_labels(_concatenated([part for part in parts if len(part)] or parts[:1]))


def split(codes: Codes, parts: Sequence[Sized]) -> list[Codes]:
    """Each part's share of the codes of all."""
    return np.split(codes, np.cumsum([len(part) for part in parts[:-1]], dtype=int))


class LabelTable:
    """The values that a pass has met. It gives any batch the same code for the same value."""

    def __init__(self, values: Values) -> None:
        self.values = values

    @staticmethod
    def of(labels: Labels) -> LabelTable:
        return LabelTable(labels.used().values)

    def __len__(self) -> int:
        return len(self.values)

    def __reduce__(self) -> tuple[Any, ...]:
        return LabelTable, (self.values,)

    @property
    def nbytes(self) -> int:
        return int(self.values.nbytes)

    def merged(self, other: LabelTable) -> LabelTable:
        return LabelTable(union([self.values, other.values])[0])

    def codes(self, labels: Labels) -> Codes:
        """Each row's place in `values`; -1 where it is missing or not among them. The time depends
        on the rows alone, unless their values do not fit the table's type."""
        if labels.values is self.values:
            return labels.codes
        labels = labels.used() if len(labels.values) > len(labels) else labels
        places = self._find(labels.values)
        if places is None:
            every, (own, other) = union([self.values, labels.values])
            known = np.full(len(every), -1)
            known[own] = np.arange(len(own))
            places = known[other]
        return recoded(labels.codes, places)

    @cached_property
    def _find(self) -> Callable[[Values], Codes | None]:
        if is_text(self.values):
            table = _core.KeyTable(*text_bytes(self.values))
            return lambda values: table.find(*text_bytes(values)) if is_text(values) else None
        own = to_numpy(self.values)
        find = _finder(own)

        def find_exactly(values: Values) -> Codes | None:
            cast = None if is_text(values) else _exactly(to_numpy(values), own.dtype)
            return None if cast is None else find(cast)

        return find_exactly


def _finder(own: Array) -> Callable[[Array], Codes]:
    """Searches `own` for values of its type."""
    if span := dense_range(own):
        places = np.full(len(span) + 2, -1)  # Its ends serve the values outside the range.
        places[own.astype(np.int64) - span.start + 1] = np.arange(len(own))
        return lambda values: places.take(values.astype(np.int64) - span.start + 1, mode="clip")
    if own.dtype.hasobject or own.dtype.char in "gG":  # A long double has bytes that mean nothing.
        known = {value: place for place, value in enumerate(own)}
        return lambda values: np.array([known.get(value, -1) for value in values], np.intp)
    return _core.KeyTable(own).find


def to_numpy(values: Values) -> Array:
    """Times become UTC, and text becomes Python's strings."""
    if isinstance(values, np.ndarray):
        return values.astype(object) if values.dtype.kind == "T" else values
    return np.asarray(values.to_numpy(zero_copy_only=False))


def to_objects(values: Array) -> Array:
    """As Python's own values, but for times, which that could turn into bare numbers."""
    return np.fromiter(values, object) if values.dtype.kind in "mM" else values.astype(object)


def _concatenated(parts: Sequence[Values]) -> Values:
    """In a type that changes no value. If a column is stored as text in some parts and in another
    type in others, as between a CSV and a Parquet file, its values are compared by name."""
    arrow = [part for part in parts if not isinstance(part, np.ndarray)]
    objects = any(isinstance(part, np.ndarray) and part.dtype.hasobject for part in parts)
    if any(map(is_text, parts)) and not objects:
        parts = arrow = list(map(to_text, parts))
    if len(arrow) == len(parts) and len({part.type for part in parts}) == 1:
        import pyarrow as pa

        return pa.concat_arrays(parts)
    arrays = list(map(to_numpy, parts))
    dtypes = [array.dtype for array in arrays]
    for dtype in [np.result_type(*dtypes), *dict.fromkeys(dtypes)] if _related(dtypes) else []:
        cast = [exact for array in arrays if (exact := _exactly(array, dtype)) is not None]
        if len(cast) == len(arrays):
            return np.concatenate(cast)
    return np.concatenate(list(map(to_objects, arrays)))


def _related(dtypes: Sequence[np.dtype[Any]]) -> bool:
    return any(all(dtype.kind in family for dtype in dtypes) for family in _FAMILIES)


def _exactly(values: Array, dtype: np.dtype[Any]) -> Array | None:
    """The values in another type, unless that changes one."""
    if values.dtype == dtype:
        return values
    if not _related([values.dtype, dtype]):
        return None
    try:
        with np.errstate(all="ignore"):
            cast = values.astype(dtype)
            # Going back finds what was rounded, and comparing finds what wrapped around.
            same = (cast.astype(values.dtype) == values) & (cast == values)
    except OverflowError:
        return None
    return cast if same.all() else None
