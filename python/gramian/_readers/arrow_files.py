"""Parquet and Arrow IPC files, both read by Arrow a piece at a time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gramian._readers.options import ReadOptions
from gramian._readers.records import Kind
from gramian._readers.typed import ArrowRows, TypedTable, is_text, joined

# Bytes read ahead for each column. Without a buffer Arrow reads a whole row group at once.
_BUFFER_BYTES = 1 << 16
_SMALL_DICTIONARY_BYTES = 1 << 18
# Up to this many rows, threads and dictionaries cost more than they save.
_SMALL_FILE_ROWS = 2000
# Parquet's own interval, in which DuckDB stores durations.
_INTERVAL = pa.binary(12)


class _ArrowFile(TypedTable):
    def __init__(self, path: str, name: str, options: ReadOptions) -> None:
        super().__init__(name, options)
        self._path = path

    @contextmanager
    def _opened(self) -> Iterator[pa.NativeFile]:
        try:
            with pa.OSFile(self._path) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{self.name} is damaged or cut short: {error}") from error


def _intervals(stored: pa.Array) -> pa.Array:
    """Parquet holds months, days and milliseconds; Arrow, nanoseconds in place of the last."""
    data = np.frombuffer(stored.buffers()[1], "<i4", 3 * len(stored), 12 * stored.offset)
    parts = np.empty(len(stored), "i4,i4,i8")
    parts["f0"], parts["f1"] = data[::3], data[1::3]
    parts["f2"] = data[2::3].view("<u4").astype(np.int64) * 10**6
    buffers = [stored.is_valid().buffers()[1], pa.py_buffer(parts.tobytes())]
    return pa.Array.from_buffers(pa.month_day_nano_interval(), len(stored), buffers)


def _varied_columns(metadata: pq.FileMetaData) -> set[str]:
    """Those that take more room than a small dictionary and 16-bit codes would. Arrow would build
    their dictionaries anew for each piece, and on the one thread that reads."""
    if not metadata.num_row_groups:
        return set()
    chunks = map(metadata.row_group(0).column, range(metadata.num_columns))
    return {
        c.path_in_schema
        for c in chunks
        if c.total_uncompressed_size > _SMALL_DICTIONARY_BYTES + 2 * c.num_values
    }


class ParquetFile(_ArrowFile):
    """Arrow hands over a text column's dictionary without expanding it."""

    @cached_property
    def _footer(self) -> tuple[pq.FileMetaData, pa.Schema]:
        with self._opened() as file:
            parquet = pq.ParquetFile(file)
            return parquet.metadata, parquet.schema_arrow

    @cached_property
    def _schema(self) -> pa.Schema:
        metadata, schema = self._footer
        if _INTERVAL in schema.types:
            for column in metadata.schema:
                if column.converted_type == "INTERVAL" and column.path in schema.names:
                    field = pa.field(column.path, pa.month_day_nano_interval())
                    schema = schema.set(schema.names.index(column.path), field)
        return schema

    def _pieces(self, kinds: Mapping[str, Kind], rows: int) -> Iterator[ArrowRows]:
        # A column that is stored as a dictionary comes as one anyway, and would lose its order.
        text = [c for c, kind in kinds.items() if kind == "label" and is_text(self._type(c))]
        intervals = [column for column in kinds if pa.types.is_interval(self._type(column))]
        metadata = self._footer[0]
        is_large = metadata.num_rows > _SMALL_FILE_ROWS
        varied = _varied_columns(metadata) if text and is_large else text
        with self._opened() as file:
            parquet = pq.ParquetFile(
                file,
                metadata=metadata,
                read_dictionary=[column for column in text if column not in varied],
                buffer_size=_BUFFER_BYTES,
                pre_buffer=False,
                # In nanoseconds, the default, Spark's and Hive's dates wrap around after 2262.
                coerce_int96_timestamp_unit="us",
            )
            for piece in parquet.iter_batches(rows, columns=list(kinds), use_threads=is_large):
                for column in intervals:
                    position = piece.schema.get_field_index(column)
                    piece = piece.set_column(position, column, _intervals(piece[column]))
                yield piece


class IpcFile(_ArrowFile):
    """Arrow's file format, also called Feather, or its stream format."""

    def _reader(self, file: pa.NativeFile, fields: list[int]) -> pa.RecordBatchReader:
        options = pa.ipc.IpcReadOptions(included_fields=fields)
        is_stream = file.read(6) != b"ARROW1"
        file.seek(0)
        if is_stream:
            return pa.ipc.open_stream(file, options=options)
        stored = pa.ipc.open_file(file, options=options)
        batches = map(stored.get_batch, range(stored.num_record_batches))
        return pa.RecordBatchReader.from_batches(stored.schema, batches)

    @cached_property
    def _schema(self) -> pa.Schema:
        with self._opened() as file:
            return self._reader(file, []).schema

    def _pieces(self, kinds: Mapping[str, Kind], rows: int) -> Iterator[ArrowRows]:
        fields = sorted(map(self._schema.get_field_index, kinds)) or [0]
        with self._opened() as file:
            yield from joined(self._reader(file, fields), rows)
