"""The table of readers. A file's first bytes choose one, whatever its name; the rest is CSV."""

from __future__ import annotations

import lzma
import os
import re
import shutil
import sys
import tempfile
import weakref
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, NamedTuple, Protocol

import pyarrow as pa

from gramian._readers.arrow_files import IpcFile, ParquetFile
from gramian._readers.csv.file import CsvFile
from gramian._readers.excel import Sheet
from gramian._readers.options import ReadOptions
from gramian._readers.records import Kind, Records
from gramian._readers.statistical import StatisticalFile

# Enough of a file to tell its format.
_HEAD_BYTES = 512


class Reader(Protocol):
    """One file. The methods are `Source`'s, but a column with no values has the kind None."""

    name: str

    def header(self, expected: Sequence[str]) -> list[str]: ...
    def kinds(self, names: Sequence[str]) -> Mapping[str, Kind | None]: ...
    def batches(self, kinds: Mapping[str, Kind], *, every_row: bool) -> Iterator[Records]: ...


class Format(NamedTuple):
    name: str
    start: bytes
    """A regular expression for the first bytes."""
    options: tuple[str, ...]
    """Those that it takes beside `na`, `decimal` and `date_format`, which all do."""
    reader: Callable[[str, str, ReadOptions], Reader] | None


def _statistical(name: str, start: bytes, function: str) -> Format:
    options = () if function == "read_por" else ("encoding",)
    return Format(name, start, options, partial(StatisticalFile, function))


CSV = Format("CSV", b"", ("sep", "skip", "nrows", "encoding", "totals"), None)
EXCEL = Format(
    "Excel", rb"PK\x03\x04|\xd0\xcf\x11\xe0", ("sheet", "skip", "nrows", "totals"), Sheet
)
_FORMATS = (
    Format("Parquet", b"PAR1", (), ParquetFile),
    Format("Arrow", rb"ARROW1\0|\xff\xff\xff\xff", (), IpcFile),
    EXCEL,
    _statistical("Stata", rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", "read_dta"),
    _statistical("SPSS", rb"\$FL[23]@", "read_sav"),
    _statistical("SPSS", rb".{40}ASCII SPSS PORT FILE", "read_por"),
    _statistical("SAS", rb"\0{12}\xc2\xea\x81\x60", "read_sas7bdat"),
    _statistical("SAS", rb"HEADER RECORD\*{7}LIB", "read_xport"),
    CSV,
)
_COMPRESSIONS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9](1AY|\x17rE)",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "lz4": rb"\x04\x22\x4d\x18",
    "xz": rb"\xfd7zXZ",
}
_UNREAD = {
    "an ORC file": rb"ORC[\0-\x08\x0a-\x1f]",
    "an Avro file": rb"Obj\x01",
    "a Feather file of version 1": rb"FEA1\0",
    "an HDF5 file": rb"\x89HDF",
    "a file of R's": rb"RD[XA][23]\n|X\n\0\0\0",
    "a NumPy file": rb"\x93NUMPY",
    "a pickle": rb"\x80[\x02-\x05]",
    "an SQLite database": rb"SQLite format 3\0",
    "a DuckDB database": rb".{8}DUCK.\0",
    "JSON": rb'\s*(\[\s*)?\{\s*"[^"]*"\s*:',
}


def _first(patterns: Mapping[str, bytes], head: bytes) -> str | None:
    return next((name for name, start in patterns.items() if re.match(start, head, re.S)), None)


class File:
    """A file or a pipe, and its format. `-` is standard input."""

    def __init__(self, path: str) -> None:
        self.name = "standard input" if path == "-" else path
        self._path = path
        if path == "-":
            self._spool(sys.stdin.buffer)
        elif not os.path.isfile(path):
            with open(path, "rb") as pipe:
                self._spool(pipe)
        with open(self._path, "rb") as file:
            self._head = file.read(_HEAD_BYTES)
        self._compression = _first(_COMPRESSIONS, self._head)
        if self._compression:
            self._head = self.read(_HEAD_BYTES)
        self.format = next(f for f in _FORMATS if re.match(f.start, self._head, re.S))

    def _spool(self, stream: IO[bytes]) -> None:
        """Copy to a file that has no name, which the system frees however the process ends."""
        self._copy = copy = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, copy.close)
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        self._path = f"/dev/fd/{copy.fileno()}" if os.name == "posix" else copy.name
        self._compression = None

    def _open(self) -> Any:
        """The decompressed bytes, from the start."""
        if self._compression == "xz":
            return lzma.open(self._path)
        file = pa.OSFile(self._path)
        file.seek(0)
        return pa.input_stream(file, compression=self._compression)

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        try:
            with self._open() as file:
                yield file
        except (OSError, EOFError, lzma.LZMAError) as error:
            raise ValueError(f"{self.name} is damaged or cut short: {error}") from error

    def _plain(self) -> str:
        """A path to the decompressed bytes, for readers that must seek."""
        if self._compression:
            with self._opened() as stream:
                self._spool(stream)
        return self._path

    def read(self, size: int) -> bytes:
        with self._opened() as file:
            return file.read(size)

    @property
    def archived(self) -> list[str]:
        """The files in a zip archive, unless it is a workbook."""
        if not self._head.startswith(b"PK\x03\x04") or not zipfile.is_zipfile(self._plain()):
            return []
        with zipfile.ZipFile(self._path) as archive:
            names = archive.namelist()
        return [] if any(n.startswith("xl/") or n == "content.xml" for n in names) else names

    def reader(self, options: ReadOptions, threads: int) -> Reader:
        if self.format.reader is None:
            if unread := _first(_UNREAD, self._head):
                raise ValueError(f"{self.name} is {unread}; read it into a frame and pass that")
            return CsvFile(self._open, self.name, options, threads)
        if self.archived:
            raise ValueError(f"{self.name} is a zip archive; unpack it")
        return self.format.reader(self._plain(), self.name, options)
