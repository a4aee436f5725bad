"""The files of Stata, SPSS and SAS. pyreadstat reads the columns in use, each of them whole."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from mmap import ACCESS_READ, mmap
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gramian._errors import require
from gramian._readers.cells import without_marks
from gramian._readers.options import ReadOptions, option
from gramian._readers.records import Kind, Records
from gramian._readers.typed import ArrowRows, TypedTable, is_text

_XPORT_RECORD_BYTES = 80


def _labelled(codes: pa.Array, labels: Mapping[Any, str]) -> pa.Array:
    """Categories in the order of their codes. Codes that share a label stay apart."""
    values = codes.unique().drop_null().sort()
    shared = Counter(labels.values())
    names = []
    for value in values.to_pylist():
        code = str(value).removesuffix(".0")
        label = labels.get(value) or code
        names.append(f"{label} ({code})" if shared[label] > (value in labels) else label)
    return pa.DictionaryArray.from_arrays(pc.index_in(codes, values), names, ordered=True)


class StatisticalFile(TypedTable):
    """`function` is pyreadstat's for the format. It gives the declared missing codes as gaps."""

    def __init__(self, function: str, path: str, name: str, options: ReadOptions) -> None:
        super().__init__(name, options)
        self._function = function
        self._path = path
        self._columns: dict[str, pa.Array] = {}
        if function == "read_xport":
            self._check_end()

    def _check_end(self) -> None:
        """A transport file need not count its rows, but only blanks fill up its last record."""
        width = max(sum(self._notes.variable_storage_width.values()), 1)
        with open(self._path, "rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as data:
            start = data.find(b"HEADER RECORD*******OBS") + _XPORT_RECORD_BYTES
            if data.find(b"HEADER RECORD*******MEMB", start) >= 0:
                raise ValueError(f"{self.name} holds several tables; export the one to be read")
            rest = data[len(data) - (len(data) - start) % width :]
            if len(data) % _XPORT_RECORD_BYTES or rest.strip(b" \0"):
                raise ValueError(f"{self.name} is damaged or cut short")

    def _read(self, **keywords: Any) -> tuple[dict[str, list[Any]], Any]:
        pyreadstat = require("pyreadstat", "tables")
        if self._options.encoding and self._function != "read_por":
            keywords["encoding"] = self._options.encoding
        try:
            read = getattr(pyreadstat, self._function)
            columns, notes = read(self._path, output_format="dict", **keywords)
        except (pyreadstat.ReadstatError, UnicodeError) as error:
            if isinstance(error, UnicodeError) or "encoding" in str(error):
                raise ValueError(
                    f"the text in {self.name} cannot be decoded; pass its encoding, such as"
                    f" {option('encoding', 'cp1252')}"
                ) from error
            raise ValueError(f"{self.name} is damaged or cut short: {error}") from error
        return columns, notes

    @cached_property
    def _notes(self) -> Any:
        return self._read(metadataonly=True)[1]

    @cached_property
    def _schema(self) -> pa.Schema:
        """The names only: a column's type shows once it is read."""
        return pa.schema((name, pa.null()) for name in self._notes.column_names)

    def _load(self, columns: Sequence[str]) -> None:
        if not (unread := [column for column in columns if column not in self._columns]):
            return
        # Stata spells the format of a date in many ways, of which pyreadstat knows a few.
        formats = [text for text in self._notes.original_variable_types.values() if text]
        values, _ = self._read(
            usecols=unread,
            extra_date_formats=[f for f in formats if f.startswith(("%td", "%-td", "%d", "%-d"))],
            extra_datetime_formats=[f for f in formats if f.lower().startswith(("%tc", "%-tc"))],
        )
        for column in unread:
            array = pa.array(values.pop(column), from_pandas=True)
            if is_text(array.type):
                array = pc.if_else(pc.equal(array, ""), None, array)
            elif pa.types.is_time(array.type) and self._function != "read_dta":
                # These count seconds, and pyreadstat would drop the whole days.
                seconds = self._read(usecols=[column], disable_datetime_conversion=True)[0][column]
                ticks = pc.round(pc.multiply(pa.array(seconds, from_pandas=True), 1e6))
                array = ticks.cast(pa.int64()).cast(pa.duration("us"))
            elif pa.types.is_floating(array.type):
                single = self._notes.readstat_variable_types[column] == "float"
                array = array.cast(pa.float32()) if single else array
            na = self._options.na or ()
            codes = [str(code) for code, label in self._labels(column).items() if label in na]
            self._columns[column] = without_marks(array, [*na, *codes])

    def _labels(self, column: str) -> Mapping[Any, str]:
        return dict(self._notes.variable_value_labels.get(column, {}))

    def kinds(self, names: Sequence[str]) -> Mapping[str, Kind | None]:
        self._load(self._stored(names))
        return super().kinds(names)

    def coded(self, names: Sequence[str]) -> list[str]:
        stored = zip(names, self._stored(names), strict=True)
        return [n for n, c in stored if self._labels(c) and not is_text(self._type(c))]

    def _type(self, column: str) -> pa.DataType:
        self._load([column])
        return self._columns[column].type

    def is_category(self, column: str) -> bool:
        """A column is one if every value has a label. Ages with 90 as "90 or over" are not."""
        labels = self._labels(column)
        if not labels:
            return False
        self._load([column])
        return labels.keys() >= set(self._columns[column].unique().drop_null().to_pylist())

    def _pieces(self, kinds: Mapping[str, Kind], rows: int) -> Iterator[ArrowRows]:
        columns = list(kinds) or self._schema.names[:1]
        self._load(columns)
        arrays = {column: self._columns[column] for column in columns}
        for column, kind in kinds.items():
            if kind == "label" and self._labels(column):
                arrays[column] = _labelled(arrays[column], self._labels(column))
        yield pa.table(arrays)

    def batches(self, kinds: Mapping[str, Kind], *, every_row: bool = False) -> Iterator[Records]:
        self._load(self._stored(list(kinds)))
        yield from super().batches(kinds)
        self._columns = {}  # So that a folder of such files takes the memory of one.
