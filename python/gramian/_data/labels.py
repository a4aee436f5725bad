"""A column of any type as labels: a code for each row, and an array of the distinct values.

Values are equal as they are in Python: 1, 1.0 and True are one label and "1" is another, -0.0 is
0.0, whole numbers are never rounded, and a moment in time is the same in any unit or zone. None,
NaN, NaT and nulls are missing. No Python object is made for a number or a piece of text.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from importlib.util import find_spec
from itertools import count
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gramian import _core
from gramian._data.design import Array

Codes: TypeAlias = NDArray[np.signedinteger]
Values: TypeAlias = Any
"""A NumPy array or an Arrow array. Those of an Arrow column are an Arrow array."""

# Whole numbers index a table directly if their range is within this many times their count.
_DENSE_RANGE = 4
# A sample of this many rows for each number in the range mostly shows that all of them occur.
_SAMPLED_PER_VALUE = 16
# Padding each row to more characters than this takes more memory than an object for each value.
_LONGEST_PADDED = 40


@dataclass(frozen=True)
class Labels:
    """Row i holds `values[codes[i]]`, or is missing where its code is -1. The values are distinct,
    but some may be in no row."""

    codes: Codes
    values: Values
    ordered: bool = False
    """Whether `values` stand in an order that the user chose."""
    numeric: bool = False
    """Whether they are numbers, even if spelled as text."""
    full: bool = field(default=False, init=False)
    """Whether it is known that every row has a value, and every value a row. Copies forget it."""

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Array) -> Labels:
        return replace(self, codes=self.codes[rows])

    def used(self) -> Labels:
        """Without the values that are in no row."""
        if self.full:
            return self
        if len(self.values) > len(self):  # A table of all values would cost more than the rows.
            kept = _of_numpy(np.ma.masked_less(self.codes, 0, copy=False))
        elif (present := _present(self.codes, len(self.values))).all():
            return self
        else:
            new = np.cumsum(present, dtype=np.promote_types(self.codes.dtype, np.int32)) - 1
            kept = Labels(recoded(self.codes, new), np.flatnonzero(present))
        return Labels(kept.codes, self.values.take(kept.values), numeric=self.numeric)

    @staticmethod
    def name(value: object) -> str:
        """A level as text. A number has one spelling whatever its type, so 2.0 is "2"."""
        if isinstance(value, datetime):
            return str(value).removesuffix(" 00:00:00")
        return str(int(value) if isinstance(value, float) and value.is_integer() else value)

    @cached_property
    def names(self) -> list[str]:
        """Each value's name. That is a Python object for each, so it is only for a few levels."""
        return list(to_text(self.values).to_pylist())


def to_labels(column: Any, *, numeric: bool = False, threads: int = 1) -> Labels:
    """Encodes a NumPy or Arrow array, or a pandas or polars series."""
    if isinstance(column, np.ndarray):
        return _of_numpy(column)
    arrow = sys.modules.get("pyarrow")
    if arrow is None or not isinstance(column, arrow.Array | arrow.ChunkedArray):
        return _of_series(column)
    types, labels = arrow.types, None
    if isinstance(column, arrow.Int64Array) and not column.null_count:
        codes, values = _core.code_integers(column.to_numpy(), threads)
        labels = Labels(codes, arrow.array(values), numeric=True) if len(values) else None
    if labels is None:
        labels, tests = _of_arrow(column), (types.is_integer, types.is_floating, types.is_decimal)
        labels = replace(labels, numeric=numeric or any(test(labels.values.type) for test in tests))
    if not column.null_count and (types.is_integer(column.type) or is_text(column)):
        object.__setattr__(labels, "full", True)
    return labels


def labels_of(numbers: Array) -> Labels:
    """Computed numbers as categories. Whole ones become integers, whatever they were read as."""
    import pyarrow as pa

    labels = _of_numpy(numbers)
    values = labels.values
    whole = np.all((values == np.floor(values)) & (abs(values.astype(float)) < 2.0**63))
    values = pa.array(values.astype(np.int64)) if whole else to_text(pa.array(values))
    return Labels(labels.codes, values, numeric=True)


def recoded(codes: Codes, new: Codes) -> Codes:
    """`new[codes]`, where -1 stays -1."""
    return np.append(new, np.int8(-1)).take(codes)


def combinations(columns: Sequence[Labels]) -> tuple[Codes, list[Values]]:
    """A code a row for the columns together, -1 where any is missing, and each column's value for
    each code. Every code is in use, unless a single column has values that are not."""
    codes, cells = columns[0].codes, [columns[0].values]
    for column in columns[1:]:
        size, gaps = len(column.values), (codes < 0) | (column.codes < 0)
        pairs = _of_numpy(np.ma.array(codes.astype(np.int64) * size + column.codes, mask=gaps))
        earlier, last = np.divmod(pairs.values, max(size, 1))
        codes, cells = pairs.codes, [*(c.take(earlier) for c in cells), column.values.take(last)]
    return codes, cells


def cross(
    columns: Sequence[Labels], used: NDArray[np.bool_]
) -> tuple[Codes, dict[tuple[str, ...], int]]:
    """One code a row for several columns together, and the code of each combination of their
    names that occurs in a `used` row. Those rows must have no missing value."""
    first = columns[0]
    if not used.all():
        first = replace(first, codes=first.codes.astype(np.int32))  # The core reads these faster.
        first.codes[~used] = -1
    codes, cells = combinations([first.used(), *columns[1:]])
    names = [to_text(values).to_pylist() for values in cells]
    return codes, dict(zip(zip(*names, strict=True), count()))


def is_text(values: Values) -> bool:
    """Whether these are Arrow strings."""
    return str(getattr(values, "type", "")) in ("string", "large_string", "string_view")


def to_text(values: Values) -> Any:
    """The values' names, as an Arrow array."""
    import pyarrow as pa

    if isinstance(values, np.ndarray):
        values = pa.array(map(Labels.name, values) if values.dtype.hasobject else values)
    if is_text(values) or pa.types.is_integer(values.type):
        return values.cast(pa.large_string())
    return pa.array(map(Labels.name, values.to_pylist()), pa.large_string())


def text_bytes(text: Any) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The bytes of Arrow strings, and the offsets between which each lies."""
    text = text.cast("large_string")
    _, offsets, data = text.buffers()
    bounds = np.frombuffer(offsets, np.int64)[text.offset :] if len(text) else np.zeros(1, np.int64)
    return np.frombuffer(data or b"", np.uint8), bounds[: len(text) + 1]


def dense_range(values: Array) -> range | None:
    """The range of whole numbers that lie close enough to index a table."""
    if values.dtype.kind not in "iu" or not len(values):
        return None
    least, most = int(np.minimum.reduce(values)), int(np.maximum.reduce(values))
    dense = most - least < _DENSE_RANGE * len(values) and most < 2**63
    return range(least, most + 1) if dense else None


def _of_numpy(values: Array) -> Labels:
    if values.ndim != 1:
        raise ValueError("the labels are nested; give each part of them its own column")
    if type(values) is not np.ndarray and hasattr(values, "mask"):
        gaps = np.ma.getmaskarray(values)
        return _with_gaps(_of_numpy(np.asarray(values)[~gaps if gaps.any() else ...]), gaps)
    if values.dtype.kind == "T" and not hasattr(values.dtype, "na_object"):
        return _of_strings(values)
    if values.dtype.hasobject:
        return _of_objects(values)
    if span := dense_range(values):
        return _of_range(values, span)
    codes, firsts = _core.label_keys(values)
    distinct = values[firsts]
    if values.dtype.kind in "biuSU":
        return Labels(codes, distinct)
    # Bytes do not decide: NaN and NaT differ from themselves, and -0.0 equals 0.0.
    present = Labels(*np.unique(distinct[distinct == distinct], return_inverse=True)[::-1])
    kept = present.values + 0 if values.dtype.kind in "fc" else present.values
    return Labels(_with_gaps(present, distinct != distinct).codes[codes], kept)


def _of_range(values: Array, span: range) -> Labels:
    direct = span.start == 0 and values.dtype.kind == "i" and values.dtype.isnative
    offsets = values if direct else values.astype(np.int64, copy=False) - span.start
    present = _present(offsets, len(span))
    if present.all():
        return Labels(offsets, np.arange(span.start, span.stop, dtype=values.dtype))
    distinct = (np.flatnonzero(present) + span.start).astype(values.dtype)
    return Labels((np.cumsum(present) - 1).take(offsets), distinct)


def _present(codes: Codes, size: int) -> Array:
    """Which numbers below `size` are among the codes."""
    present = np.zeros(size + 1, bool)  # Its last entry serves -1.
    step = len(codes) // (_SAMPLED_PER_VALUE * max(size, 1)) | 1
    present[codes[::step]] = True
    if step > 1 and not present[:-1].all():
        present[codes] = True
    return present[:-1]


def _of_strings(values: Array) -> Labels:
    """NumPy's strings of any length, compared as those of one length unless that is wasteful."""
    ended = np.strings.add(values, ".")  # A fixed length would lose NULs at the end.
    longest = np.strings.str_len(ended).max(initial=1)
    if longest > _LONGEST_PADDED:
        return _of_objects(values)
    codes, firsts = _core.label_keys(ended.astype(f"U{longest}"))
    return Labels(codes, values[firsts])


def _of_objects(values: Array) -> Labels:
    seen: dict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(seen.__getitem__, values), np.intp, len(values))
    distinct = np.fromiter(seen, object, len(seen))
    absent = getattr(sys.modules.get("pandas"), "NA", None)
    gaps = np.array([key is None or key is absent or key != key for key in seen], bool)
    if gaps.any():
        codes, distinct = np.where(gaps, -1, np.cumsum(~gaps) - 1)[codes], distinct[~gaps]
    return Labels(codes, distinct)


def _of_arrow(array: Any) -> Labels:
    import pyarrow as pa

    types = pa.types
    if types.is_nested(array.type):
        raise ValueError("the labels are nested; give each part of them its own column")
    if types.is_string_view(array.type) or (is_text(array) and getattr(array, "num_chunks", 1) > 1):
        array = array.cast(pa.large_string())  # Together, chunks may outgrow 32-bit offsets.
    if types.is_binary_view(array.type):
        array = array.cast(pa.large_binary())
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if types.is_dictionary(array.type):
        indices = array.indices.cast(pa.int32())
        codes = (indices.fill_null(-1) if indices.null_count else indices).to_numpy()
        return _of_dictionary(Labels(codes, array.dictionary, array.type.ordered))
    if array.null_count:
        gaps = array.is_null().to_numpy(zero_copy_only=False)
        return _with_gaps(_of_arrow(array.drop_null()), gaps)
    if is_text(array):
        codes, firsts = _core.label_keys(*text_bytes(array))
        return Labels(codes, array if len(firsts) == len(array) else array.take(firsts))
    if types.is_integer(array.type) or types.is_floating(array.type):
        labels = _of_numpy(array.to_numpy())
        return Labels(labels.codes, pa.array(labels.values))
    encoded = array.dictionary_encode()
    return Labels(encoded.indices.to_numpy(), encoded.dictionary)


def _of_dictionary(given: Labels) -> Labels:
    """Codes are kept unless the values repeat or have gaps. Looking must not cost more than the
    rows do, since each batch may bring the same huge dictionary."""
    if len(given.values) > len(given):
        if given.ordered and not given.values.null_count and is_text(given.values):
            return replace(given, values=to_text(given.values))
        given = given if given.ordered else given.used()
    inner = to_labels(given.values)
    if len(inner.values) == len(inner) and (inner.codes == np.arange(len(inner))).all():
        return replace(given, values=inner.values)
    firsts = np.sort(np.unique(inner.codes, return_index=True)[1])
    order = inner.codes[firsts][inner.codes[firsts] >= 0]
    codes = recoded(given.codes, recoded(inner.codes, np.argsort(order)))
    return Labels(codes, inner.values.take(order), given.ordered)


def _of_series(native: Any) -> Labels:
    is_polars = isinstance(native, getattr(sys.modules.get("polars"), "Series", ()))
    if is_polars and native.dtype.is_numeric() and not native.null_count():
        return _of_numpy(native.to_numpy())  # Narwhals would take longer than a small fit.
    import narwhals.stable.v2 as nw

    series = nw.from_native(native, series_only=True)
    if series.implementation.is_pandas():
        dtype = native.dtype
        if isinstance(dtype, np.dtype) and not dtype.hasobject:
            return _of_numpy(native.to_numpy())
        if getattr(dtype, "storage", "").startswith("pyarrow"):
            return to_labels(series.to_arrow())
        if dtype.name == "category":
            return _of_dictionary(Labels(native.array.codes, type(native)(dtype.categories)))
        if getattr(dtype, "tz", None) is not None:
            codes, distinct = native.factorize(sort=True)
            return Labels(codes, np.asarray(distinct))
        codes, distinct = native.factorize()
        return _of_dictionary(Labels(codes, np.asarray(distinct)))
    if series.dtype in (nw.String, nw.Categorical, nw.Enum) and find_spec("pyarrow"):
        return to_labels(series.to_arrow())
    return _with_gaps(_of_numpy(series.drop_nulls().to_numpy()), series.is_null().to_numpy())


def _with_gaps(present: Labels, gaps: Array) -> Labels:
    """`present` has the rows that are no gaps."""
    if len(present) == len(gaps):
        return present
    codes = np.full(len(gaps), -1)
    codes[~gaps] = present.codes
    return replace(present, codes=codes)
