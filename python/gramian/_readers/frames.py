"""Frames in memory, lazy frames and Arrow streams as sources."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from gramian._readers.records import (
    Kind,
    Place,
    Records,
    batch_rows,
    find_column,
    kind_of,
    to_records,
)
from gramian._readers.source import Source


def _column_to_arrow(column: Any) -> pa.ChunkedArray:
    """A pandas, polars or Arrow column. A pandas categorical's order counts as chosen."""
    series = nw.from_native(column, series_only=True)
    if not series.implementation.is_pandas_like():
        return pa.chunked_array(column)
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    if isinstance(column.dtype, np.dtype) and not column.dtype.isnative:
        column = column.astype(column.dtype.newbyteorder())
    if series.dtype == nw.Categorical or series.dtype == nw.Enum:
        column = column.cat.as_ordered()
        if column.cat.categories.dtype.kind == "O":  # Intervals and mixed objects among them.
            column = column.cat.rename_categories(str)
    try:
        array = pa.array(column)
        if isinstance(array.type, pa.BaseExtensionType):
            array = pa.array(column.astype("string"))
    except OverflowError:  # Python integers beyond 64 bits.
        array = pa.array(column.astype(float))
    except pa.ArrowNotImplementedError:
        raise ValueError(
            f"column {column.name!r} holds {column.dtype}, which a formula cannot use"
        ) from None
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # Objects of several types.
        array = pa.array(column.astype("string"))
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


class FrameSource(Source):
    """A pandas, polars or Arrow frame. Only the columns asked for are converted."""

    in_memory = True

    def __init__(self, frame: nw.DataFrame[Any], name: str = "") -> None:
        self._frame = frame
        self._name = name
        self._converted: dict[str, pa.ChunkedArray] = {}

    def _column(self, name: str) -> pa.ChunkedArray:
        if name not in self._converted:
            position = find_column(name, self.header(()), "the data")
            column = self._frame.get_column(self._frame.columns[position])
            self._converted[name] = _column_to_arrow(column.to_native())
        return self._converted[name]

    def header(self, expected: Sequence[str]) -> list[str]:
        return [str(name) for name in self._frame.columns]

    def kinds(self, names: Sequence[str]) -> dict[str, Kind]:
        return {name: kind_of(name, self._column(name).type) or "number" for name in names}

    def batches(self, kinds: Mapping[str, Kind], *, every_row: bool = False) -> Iterator[Records]:
        step = batch_rows(len(kinds))
        return (self.batch(kinds, start, step) for start in range(0, len(self._frame), step))

    def batch(self, kinds: Mapping[str, Kind], start: int = 0, most: int | None = None) -> Records:
        """A run of rows; all of them by default."""
        rows = len(range(len(self._frame))[start:][:most])
        arrays = {name: _whole(self._column(name).slice(start, rows)) for name in kinds}
        return to_records(arrays, kinds, rows, Place(self._name, start))


def _stream_batches(
    pieces: Iterable[pa.RecordBatch], header: Sequence[str], kinds: Mapping[str, Kind]
) -> Iterator[Records]:
    """Batches of a useful size from record batches of any size."""
    positions = [find_column(name, header, "the data") for name in kinds]
    step = batch_rows(len(header))

    def tables() -> Iterator[pa.Table]:
        held: list[pa.RecordBatch] = []
        rows = 0
        for piece in pieces:
            held.append(piece.select(positions))
            rows += len(piece)
            if rows >= step // 2:
                yield pa.Table.from_batches(held)
                held, rows = [], 0
        if rows:
            yield pa.Table.from_batches(held)

    start = 0
    for table in tables():
        for offset in range(0, len(table), step):
            arrays = dict(zip(kinds, map(_whole, table.slice(offset, step).columns), strict=True))
            yield to_records(
                arrays, kinds, min(step, len(table) - offset), Place(start=start + offset)
            )
        start += len(table)


def _schema_kinds(schema: pa.Schema, names: Sequence[str]) -> dict[str, Kind]:
    return {
        name: kind_of(name, schema.types[find_column(name, schema.names, "the data")]) or "number"
        for name in names
    }


class StreamSource(Source):
    """Anything with the Arrow stream interface that is not a frame."""

    repeatable = False

    def __init__(self, stream: Any) -> None:
        is_reader = isinstance(stream, pa.RecordBatchReader)
        self._reader = stream if is_reader else pa.RecordBatchReader.from_stream(stream)

    def header(self, expected: Sequence[str]) -> list[str]:
        return list(self._reader.schema.names)

    def kinds(self, names: Sequence[str]) -> dict[str, Kind]:
        return _schema_kinds(self._reader.schema, names)

    def batches(self, kinds: Mapping[str, Kind], *, every_row: bool = False) -> Iterator[Records]:
        return _stream_batches(self._reader, self.header(()), kinds)


class QuerySource(Source):
    """A polars LazyFrame or a DuckDB relation: a query that is run again for each pass."""

    def __init__(self, query: nw.LazyFrame[Any]) -> None:
        self._query = query

    def _select(self, names: Iterable[str]) -> nw.LazyFrame[Any]:
        header = self.header(())
        return self._query.select(header[find_column(name, header, "the data")] for name in names)

    def header(self, expected: Sequence[str]) -> list[str]:
        return self._query.collect_schema().names()

    def kinds(self, names: Sequence[str]) -> dict[str, Kind]:
        return _schema_kinds(self._select(names).head(0).collect().to_arrow().schema, names)

    def batches(self, kinds: Mapping[str, Kind], *, every_row: bool = False) -> Iterator[Records]:
        query = self._select(kinds or self.header(())[:1])
        native = query.to_native()
        stream = native.collect_batches() if query.implementation.is_polars() else native
        return StreamSource(stream).batches(kinds)
