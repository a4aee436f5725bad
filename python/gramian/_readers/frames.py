"""Frames in memory, lazy frames and Arrow streams as sources."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from gramian._readers.options import ReadOptions
from gramian._readers.records import Kind, Records, batch_rows
from gramian._readers.source import Source
from gramian._readers.typed import ArrowRows, TypedTable, from_pandas, joined


def _plain_numbers(frame: Any, place: int) -> pa.Array | None:
    """A pandas column of float64 or int64, without a Series, which takes a small fit long to make.
    NaN is a gap anyway, and to make it null is slow."""
    values: Any = frame._get_column_array(place) if hasattr(frame, "_get_column_array") else None
    plain = type(values) is np.ndarray and values.dtype in (np.float64, np.int64)
    return pa.array(values) if plain and len(values) and values[0] == values[0] else None


class _TypedSource(TypedTable, Source):
    def kinds(self, names: Sequence[str]) -> dict[str, Kind]:
        kinds = super().kinds(names)
        if self.reads_ahead and not self.met_text:
            self._options.refuse(("decimal", "date_format"), "columns that hold no text")
        return {name: kind or "number" for name, kind in kinds.items()}


class FrameSource(_TypedSource):
    """A pandas, polars or Arrow frame. Only the columns asked for are converted."""

    in_memory = True

    def __init__(
        self, frame: nw.DataFrame[Any] | pd.DataFrame, options: ReadOptions, name: str = ""
    ) -> None:
        super().__init__(name, options)
        self._frame = frame
        self._native = nw.to_native(frame, pass_through=True)
        self._is_pandas = isinstance(frame, pd.DataFrame) or frame.implementation.is_pandas_like()
        self._listed: tuple[object, list[Any]] = None, []
        self._converted: dict[str, pa.Array | pa.ChunkedArray] = {}

    def afresh(self) -> Source:
        source = copy(self)
        source._converted = {}
        return source

    def is_category(self, column: str) -> bool:
        return isinstance(self._native, pa.Table) and super().is_category(column)

    @property
    def _schema(self) -> pa.Schema:
        return self._native.schema if isinstance(self._native, pa.Table) else pa.schema([])

    def _names(self) -> tuple[list[str], list[str]]:
        if isinstance(self._native, pa.Table):
            return super()._names()
        # Listing pandas' columns is slow, and they are another object once they have changed.
        if (columns := self._native.columns) is not self._listed[0]:
            self._listed = columns, list(self._frame.columns)
        levels = self._native.index.names if self._is_pandas else []
        return list(map(str, self._listed[1])), [n for n in levels if isinstance(n, str)]

    def _convert_column(self, name: str) -> pa.Array | pa.ChunkedArray:
        columns = self._names()[0]
        if isinstance(self._native, pa.Table):
            return self._native[name]
        if name not in columns:
            return from_pandas(pd.Series(self._native.index.get_level_values(name)))
        if self._is_pandas:
            place = columns.index(name)
            if (numbers := _plain_numbers(self._native, place)) is not None:
                return numbers
            return from_pandas(self._native[self._listed[1][place]])
        series = self._frame.get_column(name)
        if series.dtype in (nw.Object, nw.Int128, nw.UInt128):  # Arrow has no such types.
            return from_pandas(pd.Series(series.to_list(), name=name, dtype=object))
        return pa.chunked_array(series.to_native())

    def _column(self, name: str) -> pa.Array | pa.ChunkedArray:
        if name not in self._converted:
            self._converted[name] = self._convert_column(name)
        return self._converted[name]

    def _type(self, column: str) -> pa.DataType:
        return pa.int64() if column in self._ranges else self._column(column).type

    def _pieces(self, kinds: Mapping[str, Kind], rows: int) -> Iterator[ArrowRows]:
        columns = {name: self._column(name) for name in kinds}
        columns = columns or {"": pa.nulls(len(self._frame))}
        whole = all(isinstance(column, pa.Array) for column in columns.values())
        yield (pa.RecordBatch if whole else pa.Table).from_arrays([*columns.values()], [*columns])

    def batch(self, kinds: Mapping[str, Kind]) -> Records:
        """All rows at once."""
        for records in self._batches(kinds, max(len(self._frame), 1)):
            return records
        raise ValueError(f"{self.name} has no rows")


class StreamSource(_TypedSource):
    """Anything with the Arrow stream interface that is not a frame."""

    repeatable = reads_ahead = False

    def __init__(self, stream: Any, options: ReadOptions, name: str = "") -> None:
        super().__init__(name, options)
        is_reader = isinstance(stream, pa.RecordBatchReader)
        self._reader = stream if is_reader else pa.RecordBatchReader.from_stream(stream)

    @property
    def _schema(self) -> pa.Schema:
        return self._reader.schema

    def kinds(self, names: Sequence[str]) -> dict[str, Kind]:
        self._options.refuse(("decimal", "date_format"), "a stream, which is read only once")
        return super().kinds(names)

    def _pieces(self, kinds: Mapping[str, Kind], rows: int) -> Iterator[ArrowRows]:
        # A selected column keeps its whole record batch alive.
        rows = min(rows, batch_rows(len(self._schema)))
        return joined((batch.select(list(kinds)) for batch in self._reader), rows)


class QuerySource(_TypedSource):
    """A polars LazyFrame or a DuckDB relation: a query that is run again for each pass."""

    def __init__(self, query: nw.LazyFrame[Any], options: ReadOptions) -> None:
        super().__init__("", options)
        self._query = query
        # To read ahead may cost a whole run, so it is done only for an option that needs it.
        self.reads_ahead = bool(options.given())

    @cached_property
    def _schema(self) -> pa.Schema:
        """The names only: a type is asked for when it is needed, as not all convert to Arrow."""
        return pa.schema((name, pa.null()) for name in self._query.collect_schema().names())

    def _select(self, columns: Sequence[str]) -> nw.LazyFrame[Any]:
        query = self._query.select(columns)
        for name, dtype in query.collect_schema().items():
            if dtype in (nw.Object, nw.Int128, nw.UInt128) and query.implementation.is_polars():
                raise ValueError(f"column {name!r} holds {dtype}; collect the frame first")
        return query

    def is_category(self, column: str) -> bool:
        """DuckDB does not tell Arrow that an ENUM has an order."""
        return bool(self._query.collect_schema()[column] == nw.Enum)

    def _type(self, column: str) -> pa.DataType:
        return self._select([column]).head(0).collect().to_arrow().schema.types[0]

    def _pieces(self, kinds: Mapping[str, Kind], rows: int) -> Iterator[ArrowRows]:
        query = self._select(list(kinds) or self._schema.names[:1])
        native = query.to_native()
        stream = native.collect_batches() if query.implementation.is_polars() else native
        return joined(pa.RecordBatchReader.from_stream(stream), rows)
