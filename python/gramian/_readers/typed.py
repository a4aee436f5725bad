"""What frames and binary files share: columns that come as Arrow arrays, each with its type."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pandas.core.arrays.arrow.extension_types  # Lets Arrow recognise periods and intervals.
import pyarrow as pa
import pyarrow.compute as pc

from gramian._data.labels import to_labels
from gramian._readers.cells import Cells, is_number, without_marks
from gramian._readers.options import ReadOptions
from gramian._readers.records import (
    NUMBER_LIKE,
    Column,
    Kind,
    Place,
    Records,
    batch_rows,
    find_column,
    fold,
    kind_of,
    to_numbers,
)

ArrowRows: TypeAlias = pa.RecordBatch | pa.Table

# A text column is judged from this many values: more see further, fewer cost a small fit less.
_SAMPLE_ROWS = 2000
_INT64 = pa.int64()
_TEXT = pa.string().id, pa.large_string().id, pa.string_view().id
_MOST_DIGITS = 76  # Of Arrow's widest decimal.


def is_text(dtype: pa.DataType) -> bool:
    return dtype.id in _TEXT


def _is_extension(dtype: pa.DataType) -> bool:
    """Such as pandas' periods and intervals, which only pandas can name."""
    values = dtype.value_type if pa.types.is_dictionary(dtype) else dtype
    return isinstance(values, pa.BaseExtensionType)


def from_pandas(column: pd.Series) -> pa.Array | pa.ChunkedArray:
    """A categorical's order counts as chosen. What Arrow has no plain type for becomes text."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, np.dtype) and not column.dtype.isnative:
        column = column.astype(column.dtype.newbyteorder())
    if isinstance(column.dtype, pd.PeriodDtype | pd.IntervalDtype):
        column = column.astype("category")
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.cat.as_ordered()
        if column.cat.categories.dtype.kind == "O":  # Intervals and mixed objects among them.
            column = column.cat.rename_categories(str)
    try:
        array = pa.array(column)
        if not isinstance(array.type, pa.BaseExtensionType):
            return array
    except OverflowError:  # Python integers beyond 64 bits.
        with suppress(pa.ArrowInvalid, pa.ArrowTypeError):
            return pa.array(column, pa.decimal256(_MOST_DIGITS))
        return pa.array(column.astype(float))
    except pa.ArrowNotImplementedError:
        raise ValueError(
            f"column {column.name!r} holds {column.dtype}, which a formula cannot use"
        ) from None
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # Objects of several types, or unknown to Arrow.
        pass
    text = pa.array(column.astype("string"))
    if pc.any(pc.match_substring_regex(text, "^<.* at 0x")).as_py():
        raise ValueError(
            f"column {column.name!r} holds objects that have no name but their address;"
            " replace them with text"
        )
    return _spelled_alike(column, text)


def _spelled_alike(column: pd.Series, text: pa.Array) -> pa.Array:
    """Equal objects, such as 1 and 1.0, get one spelling. Unequal ones must not share one."""
    try:
        codes = to_labels(column).codes
    except TypeError:  # Objects without a hash are known by their text alone.
        return text
    present, firsts = np.unique(codes, return_index=True)
    names = text.take(firsts)
    if len(shared := (counts := names.value_counts()).filter(pc.greater(counts.field(1), 1))):
        raise ValueError(
            f"column {column.name!r} holds different values that are all written"
            f" {shared.field(0)[0].as_py()!r}; give them one type, as with .astype(str)"
        )
    return names.take(codes - present[0])


def _named(array: pa.Array) -> pa.Array:
    """An extension type as text."""
    if not pa.types.is_dictionary(array.type):
        # pandas reads a missing interval as whatever its ends happen to hold.
        return _whole(from_pandas(array.to_pandas().mask(np.asarray(array.is_null()))))
    names = list(map(str, array.dictionary.to_pandas()))
    return pa.DictionaryArray.from_arrays(array.indices, names, ordered=array.type.ordered)


def as_category(array: pa.Array) -> pa.Array:
    """A pandas categorical again. Parquet keeps the order of text only, so others are sorted."""
    if pa.types.is_dictionary(array.type):
        return pa.DictionaryArray.from_arrays(
            array.indices, array.dictionary, ordered=True, safe=False
        )
    values = array.unique().drop_null().sort()
    return pa.DictionaryArray.from_arrays(pc.index_in(array, values), values, ordered=True)


def _is_naive(dates: pa.Array) -> bool:
    if not is_text(dates.type):
        return not getattr(dates.type, "tz", None)
    first = dates.cast(pa.string()).drop_null()[:1]
    return not pc.match_substring_regex(first, r":\d\d(\.\d+)? ?(Z|UTC|[-+]\d)").true_count


class TypedTable(ABC):
    """A reader gives a schema and pieces of its columns; this makes batches of them."""

    name: str
    threads = 1
    reads_ahead = True
    """Whether some rows may be read before the first pass, to see what a text column holds."""

    def __init__(self, name: str, options: ReadOptions) -> None:
        self.name = name or "the data"
        self.met_text = False
        self._file = name
        self._options = options

    @property
    @abstractmethod
    def _schema(self) -> pa.Schema:
        """The stored columns, with pandas' notes on them if it wrote any."""

    @abstractmethod
    def _pieces(self, kinds: Mapping[str, Kind], rows: int) -> Iterator[ArrowRows]:
        """At least these stored columns, in pieces of any size; `rows` is the size wanted."""

    @cached_property
    def _pandas(self) -> dict[str, Any]:
        return self._schema.pandas_metadata or {"columns": [], "index_columns": []}

    @cached_property
    def _ranges(self) -> dict[str, Any]:
        """Named indexes that pandas stored as a start and a step."""
        levels = self._pandas["index_columns"]
        return {str(i["name"]): i for i in levels if isinstance(i, dict) and i["name"] is not None}

    def _names(self) -> tuple[list[str], list[str]]:
        """The names of the columns, and those of the index."""
        levels = [name for name in self._pandas["index_columns"] if name in self._schema.names]
        return [name for name in self._schema.names if name not in levels], [*levels, *self._ranges]

    def _type(self, column: str) -> pa.DataType:
        stored = column in self._schema.names
        return self._schema.field(column).type if stored else pa.int64()

    def is_category(self, column: str) -> bool:
        return any(
            notes["pandas_type"] == "categorical"
            for notes in self._pandas["columns"]
            if notes.get("field_name") == column
        )

    def header(self, expected: Sequence[str]) -> list[str]:
        """An index counts only where it is asked for by name, so `.` leaves it out."""
        columns, levels = self._names()
        if not levels:
            return columns
        wanted = set(map(fold, expected)) - set(map(fold, columns))
        return columns + [name for name in levels if fold(name) in wanted]

    def _stored(self, names: Sequence[str]) -> list[str]:
        header = self.header(names)
        return [header[find_column(name, header, self.name)] for name in names]

    def kinds(self, names: Sequence[str]) -> Mapping[str, Kind | None]:
        return {n: self._kind(n, c) for n, c in zip(names, self._stored(names), strict=True)}

    def _kind(self, name: str, column: str) -> Kind | None:
        dtype = self._type(column)
        if self.is_category(column) or _is_extension(dtype):
            return "label"
        if not is_text(dtype) or not self.reads_ahead:
            return kind_of(name, dtype)
        self.met_text = True
        for piece in self._pieces({column: "label"}, _SAMPLE_ROWS):
            text = piece[column].slice(0, _SAMPLE_ROWS)
            text = text if text.null_count < len(text) else piece[column].drop_null()[:_SAMPLE_ROWS]
            if len(text):
                return self._text_kind(name, _whole(text).cast(pa.large_string()).drop_null())
        return None

    def _text_kind(self, name: str, text: pa.Array) -> Kind:
        """Dates and amounts are read as in a CSV file. Plain numbers that someone stored as text
        may be codes, so they stay labels, which a formula takes only in C()."""
        values = text.unique()
        if not pc.match_substring_regex(values, r"\d").true_count:
            return "label"
        kind = Cells(self._options, typed=True).kind(name, text)
        if kind == "number" and 2 * sum(map(bool, map(is_number, values.to_pylist()))) < len(
            values
        ):
            return "label"  # Such as "5 mg".
        if kind == "number" and not self._options.decimal:
            plain = pc.match_substring_regex(values, f"(?i)^{NUMBER_LIKE.pattern}$").true_count
            if 2 * plain > len(values) and not without_marks(values, self._options.na).null_count:
                return "label"
        return kind or "label"

    def zones(self, names: Sequence[str]) -> dict[str, str]:
        types = zip(names, map(self._type, self._stored(names)), strict=True)
        return {name: dtype.tz for name, dtype in types if getattr(dtype, "tz", None)}

    def coded(self, names: Sequence[str]) -> list[str]:
        return []

    def batches(self, kinds: Mapping[str, Kind], *, every_row: bool = False) -> Iterator[Records]:
        return self._batches(kinds, batch_rows(len(kinds)))

    def _batches(self, kinds: Mapping[str, Kind], step: int) -> Iterator[Records]:
        stored = dict(zip(kinds, self._stored(list(kinds)), strict=True))
        ranges = self._ranges if self._names()[1] else {}
        read = {column: kinds[name] for name, column in stored.items() if column not in ranges}
        categories = set(filter(self.is_category, read))
        cells = Cells(self._options, typed=True)
        start = 0
        for piece in self._pieces(read, step):
            for offset in range(0, len(piece), step):
                part = piece if len(piece) <= step else piece.slice(offset, step)
                place = Place(self._file, start)
                columns, naive, exact = {}, set(), {}
                for name, column in stored.items():
                    if index := ranges.get(column):
                        positions = start + np.arange(len(part))
                        array = pa.array(index["start"] + index["step"] * positions)
                    else:
                        array = _whole(part[column])
                    if _is_extension(array.type):
                        array = _named(array)
                    array = as_category(array) if column in categories else array
                    columns[name] = self._convert(cells, name, array, kinds[name], place)
                    if kinds[name] == "date" and _is_naive(array):
                        naive.add(name)
                    if kinds[name] == "date" or (kinds[name] == "number" and array.type == _INT64):
                        exact[name] = array
                yield Records(columns, len(part), place, naive=frozenset(naive), stored=exact)
                start += len(part)
        for column in ranges.keys() & stored.values():
            if start != len(range(*(ranges[column][part] for part in ("start", "stop", "step")))):
                raise ValueError(
                    f"{self.name} holds only some of the rows that its index {column!r} counts;"
                    " store the index as a column, by reset_index()"
                )

    def _convert(self, cells: Cells, name: str, array: pa.Array, kind: Kind, at: Place) -> Column:
        if array.null_count == len(array):
            array = pa.nulls(len(array), pa.string() if kind == "label" else pa.float64())
            return to_labels(array) if kind == "label" else to_numbers(array)
        found = kind_of(name, array.type)
        if kind == "label":
            return to_labels(without_marks(array, self._options.na), threads=self.threads)
        if pa.types.is_dictionary(array.type):
            values = array.dictionary
            values = values.cast(pa.large_string()) if is_text(values.type) else values
            array, found = values.take(array.indices), kind_of(name, values.type)
        if is_text(array.type):
            return cells.read(name, array.cast(pa.string()), kind, at)
        if found == "label" or (found == "date") != (kind == "date"):
            raise ValueError(
                f"column {name!r} of {self.name} holds {array.type} where {kind}s are expected"
            )
        return to_numbers(without_marks(array, self._options.na))


def _whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def joined(batches: Iterator[pa.RecordBatch], rows: int) -> Iterator[pa.Table]:
    """Small record batches put together, since each piece has a fixed cost."""
    held: list[pa.RecordBatch] = []
    count = 0
    for batch in batches:
        held.append(batch)
        count += len(batch)
        if count >= rows // 2:
            yield pa.Table.from_batches(held)
            held, count = [], 0
    if count:
        yield pa.Table.from_batches(held)
