"""Keys of any type as labels: each row's place among the distinct keys, sorted."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gramian import _core
from gramian._data.design import Array

# Whole numbers index a table directly if their range is within this many times their count.
_DENSE_RANGE = 4


@dataclass(frozen=True)
class Labels:
    """A categorical column: row i holds `values[codes[i]]`, or is missing where its code is -1."""

    codes: NDArray[np.signedinteger]
    values: Any
    ordered: bool = False
    """Whether `values` stand in an order that the user chose."""
    numeric: bool = False
    """Whether they are numbers, even if spelled as text."""

    @staticmethod
    def name(value: object) -> str:
        """A level as text. A number has one spelling whatever its type, so 2.0 is "2"."""
        if isinstance(value, datetime):
            return str(value).removesuffix(" 00:00:00")
        return str(int(value) if isinstance(value, float) and value.is_integer() else value)

    @cached_property
    def names(self) -> list[str]:
        import pyarrow as pa

        dtype = self.values.type
        if dtype in (pa.string(), pa.large_string()) or pa.types.is_integer(
            dtype
        ):  # The quick way.
            return list(self.values.cast(pa.large_string()).to_numpy(zero_copy_only=False))
        return list(map(self.name, self.values.to_pylist()))


def to_labels(array: Any, *, numeric: bool = False) -> Labels:
    """Encode any column as codes."""
    import pyarrow as pa
    import pyarrow.compute as pc

    ordered = pa.types.is_dictionary(array.type) and array.type.ordered
    encoded = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
    values, indices = encoded.dictionary, encoded.indices.cast(pa.int32())
    if pa.types.is_string_view(values.type):
        values = values.cast(pa.large_string())
    codes = (indices.fill_null(-1) if indices.null_count else indices).to_numpy()
    absent = values.is_null(nan_is_null=True)
    if absent.true_count:
        values, moved = values.filter(pc.invert(absent)), absent.to_numpy(zero_copy_only=False)
        codes = np.append(np.where(moved, -1, np.cumsum(~moved) - 1), -1)[codes]
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
    return Labels(codes, values, ordered, numeric or any(test(values.type) for test in tests))


def labels_of(numbers: Array) -> Labels:
    """Computed numbers as categories. Whole ones become integers, whatever they were read as."""
    import pyarrow as pa

    labels = to_labels(pa.array(numbers + 0.0))  # Adding 0 turns -0.0 into 0.0.
    return replace(labels, values=pa.array(labels.names, pa.string()))


def cross(
    columns: Sequence[Labels], used: NDArray[np.bool_]
) -> tuple[NDArray[np.signedinteger], dict[tuple[str, ...], int]]:
    """One code a row for several columns together, and the code of each combination of their
    values that occurs in a `used` row. Those rows must have no missing value."""
    import pyarrow as pa

    shape = [max(len(column.values), 1) for column in columns]
    codes, combinations = columns[0].codes, np.arange(shape[0])
    if len(columns) > 1:
        flat = np.ravel_multi_index([column.codes for column in columns], shape, mode="clip")
        encoded = to_labels(pa.array(flat, mask=~used))
        codes, combinations = encoded.codes, encoded.values.to_numpy()
    present = np.zeros(len(combinations), bool)
    present[codes if used.all() else codes[used]] = True
    found = np.flatnonzero(present)
    levels = np.unravel_index(combinations[found], shape)
    names = [
        map(c.names.__getitem__, level.tolist()) for c, level in zip(columns, levels, strict=True)
    ]
    return codes, dict(zip(zip(*names, strict=True), found.tolist(), strict=True))


class Labelled(NamedTuple):
    keys: Array
    """Distinct and sorted. Tuples, where the key has several columns."""
    labels: Array
    """One a row: an index into `keys`, or -1 where the key is missing."""


def read_keys(groups: Any) -> tuple[Labelled, tuple[str, ...]]:
    """A column or a frame of keys, and the names of its columns."""
    if isinstance(groups, list | tuple):
        groups = key_array(groups)
    elif not isinstance(groups, np.ndarray):
        import narwhals.stable.v2 as nw

        arrow = sys.modules.get("pyarrow")
        if arrow is not None and isinstance(groups, arrow.Array):
            groups = arrow.chunked_array([groups])
        frame = nw.from_native(groups, allow_series=True, pass_through=True)
        if isinstance(frame, nw.Series):
            return _label_series(frame), (str(frame.name or "key"),)
        if isinstance(frame, nw.DataFrame):
            columns = [_label_series(column) for column in frame.iter_columns()]
            return _combined(columns), tuple(map(str, frame.columns))
    array = np.asanyarray(groups)
    if array.ndim == 1:
        return _label_array(array), ("key",)
    if array.ndim != 2:
        found = f"has shape {array.shape}" if array.ndim else f"is {groups!r:.60}"
        raise ValueError(f"groups must hold one key a row, but {found}")
    names = ("key",) if array.shape[1] == 1 else tuple(f"key{j}" for j in range(array.shape[1]))
    return _combined([_label_array(column) for column in array.T]), names


def is_columns(items: Sequence[Any], rows: int) -> bool:
    """Whether a list holds whole columns, as `[firm, year]` does, and not one key a row."""
    return all(np.ndim(item) == 1 for item in items) and rows in map(len, items)


def read_key_columns(columns: Sequence[Any]) -> tuple[Labelled, tuple[str, ...]]:
    """As `read_keys`, for a list of equally long columns."""
    read = list(map(read_keys, columns))
    names = (f"key{j}" if name == "key" else name for j, (_, (name,)) in enumerate(read))
    return _combined([labelled for labelled, _ in read]), tuple(names)


def key_array(keys: Collection[Any]) -> Array:
    """One key a cell: of NumPy's own type if all are of one, and never converted to another."""
    kinds = set(map(type, keys))
    if len(kinds) == 1 and issubclass(kinds.pop(), int | float | np.generic):
        array = np.array(list(keys))
        if array.dtype.kind != "f" or not isinstance(next(iter(keys)), int):
            return array
    return np.fromiter(keys, object, len(keys))


def sorted_order(keys: Sequence[Any]) -> list[int]:
    """Keys that cannot be compared, such as numbers and text, are sorted by type first."""
    places = range(len(keys))
    with suppress(TypeError):
        return sorted(places, key=keys.__getitem__)
    with suppress(TypeError):
        return sorted(places, key=lambda k: (type(keys[k]).__name__, keys[k]))
    return sorted(places, key=lambda k: repr(keys[k]))


def _label_series(series: Any) -> Labelled:
    import narwhals.stable.v2 as nw

    native = series.to_native()
    if series.implementation.is_pandas():
        if isinstance(native.dtype, np.dtype) and native.dtype != object:
            return _label_array(native.to_numpy())
        labels, distinct = native.factorize()
        return _sorted(np.asarray(distinct), labels)
    if series.null_count():
        return _with_gaps(_label_series(series.drop_nulls()), series.is_null().to_numpy())
    if series.dtype not in (nw.String, nw.Categorical, nw.Enum):
        return _label_array(series.to_numpy())
    # Text becomes numbers where it lies, since making Python strings of it all takes far longer.
    if series.implementation.is_polars():
        codes = series.cast(nw.Categorical) if series.dtype == nw.String else series
        codes = codes.to_native().to_physical()
    else:
        codes = series.to_arrow().dictionary_encode().indices
    labels, firsts = _core.label_keys(codes.to_numpy())
    return _sorted(np.array(series[firsts].to_list(), object), labels)


def _with_gaps(present: Labelled, gaps: Array) -> Labelled:
    labels = np.full(len(gaps), -1)
    labels[~gaps] = present.labels
    return Labelled(present.keys, labels)


def _label_array(values: Array) -> Labelled:
    if values.ndim != 1:
        raise ValueError("groups holds nested values; give each part of the key its own column")
    if type(values) is not np.ndarray and hasattr(values, "mask"):
        gaps = np.ma.getmaskarray(values)
        return _with_gaps(_label_array(np.asarray(values)[~gaps]), gaps)
    if values.dtype.hasobject:
        seen: dict[Any, int] = defaultdict(count().__next__)
        labels = np.fromiter(map(seen.__getitem__, values), np.intp, len(values))
        return _sorted(np.fromiter(seen, object, len(seen)), labels)
    if values.dtype.kind in "iu" and values.itemsize > 2 and len(values):
        least, most = values.min(), values.max()
        if (span := int(most) - int(least) + 1) <= min(_DENSE_RANGE * len(values), 2**31):
            return _label_range(values - least if least else values, span, least)
    labels, firsts = _core.label_keys(values)
    return _sorted(values[firsts], labels)


def _label_range(offsets: Array, span: int, least: Any) -> Labelled:
    present = np.zeros(span, bool)
    present[offsets] = True
    keys = np.flatnonzero(present).astype(offsets.dtype) + least
    return Labelled(keys, offsets if len(keys) == span else (np.cumsum(present) - 1)[offsets])


def _sorted(distinct: Array, labels: Array) -> Labelled:
    """Sorts the keys that `labels` index, and leaves out those that stand for a missing value."""
    places = np.full(len(distinct) + 1, -1)  # The last serves the labels that are -1 already.
    if distinct.dtype == object:
        present = np.flatnonzero([not _is_missing(key) for key in distinct])
        order = present[sorted_order(distinct[present].tolist())]
        keys, places[order] = distinct[order], np.arange(len(order))
    else:
        # NaN and NaT differ from themselves, while 0.0 and -0.0 differ in their bytes alone.
        present = np.flatnonzero(distinct == distinct)
        keys, places[present] = np.unique(distinct[present], return_inverse=True)
    return Labelled(keys, places[labels])


def _is_missing(key: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return key is None or (pandas is not None and key is pandas.NA) or bool(key != key)


def _combined(columns: list[Labelled]) -> Labelled:
    """The combinations that occur, in the order of the first column, then the second, ..."""
    if not columns:
        raise ValueError("groups has no columns")
    if len(columns) == 1:
        return columns[0]
    cells, labels = [columns[0].keys], columns[0].labels
    for keys, more in columns[1:]:
        missing = (labels < 0) | (more < 0)
        pairs = labels.astype(np.int64) * len(keys) + more.astype(np.int64)
        pairs, labels = _label_array(np.ma.array(pairs, mask=missing) if missing.any() else pairs)
        cells = [*(cell[pairs // len(keys)] for cell in cells), keys[pairs % len(keys)]]
    tuples = zip(*map(plain_keys, cells), strict=True)
    return Labelled(np.fromiter(tuples, object, len(cells[0])), labels)


def plain_keys(keys: Array) -> list[Any]:
    """As Python's own values, but for times, which that could turn into bare numbers."""
    return list(keys if keys.dtype.kind in "mM" else keys.tolist())
