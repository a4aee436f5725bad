"""DuckDB, set up to read CSV offline and in bounded memory."""

from __future__ import annotations

import os
import tempfile
import weakref
from functools import cached_property
from pathlib import Path

import duckdb

from gramian import _core
from gramian._readers.csv.layout import CsvOptions

# More threads would take memory, and parse rows faster than one can take them over.
_MAX_THREADS = 6
# Text that a thread parses at a time, with few threads and with many: more is faster.
_BUFFER_BYTES = 1 << 23, 1 << 22
# DuckDB keeps buffers that it is done with up to its memory limit, so that limit is set to this
# many buffers, and these many more for each thread, with room for each column's vectors.
_SHARED_BUFFERS = 8
_BUFFERS_PER_THREAD = 4
_BYTES_PER_COLUMN = 1 << 18


def connect() -> duckdb.DuckDBPyConnection:
    """A private database that never fetches an extension and writes no file."""
    return duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "enable_external_file_cache": False,
            "temp_directory": "",
        }
    )


class CsvReader:
    """What the files of one source share."""

    def __init__(self, options: CsvOptions, threads: int) -> None:
        self.options = options
        self._threads = min(threads or _core.default_threads(), _MAX_THREADS)
        self.buffer_bytes = _BUFFER_BYTES[self._threads > 2]

    @cached_property
    def _connection(self) -> duckdb.DuckDBPyConnection:
        return connect()

    def cursor(self, columns: int) -> duckdb.DuckDBPyConnection:
        """For one scan of a file with this many columns."""
        each = _BUFFERS_PER_THREAD * self.buffer_bytes + _BYTES_PER_COLUMN * columns
        limit = _SHARED_BUFFERS * self.buffer_bytes + self._threads * each
        # With room for a few batches of results, DuckDB parses on while the last one is summed.
        return self._connection.cursor().execute(
            f"SET threads = {self._threads}; SET memory_limit = '{limit}B';"
            " SET streaming_buffer_size = '32MB'; SET enable_progress_bar = false"
        )

    def scratch(self) -> Path:
        """A temporary file, which is deleted with this reader."""
        descriptor, path = tempfile.mkstemp(prefix="gramian-")
        os.close(descriptor)
        weakref.finalize(self, os.remove, path)
        return Path(path)
