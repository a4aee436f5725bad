"""Paths, globs, folders and pipes as one source."""

from __future__ import annotations

import glob
import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from gramian._readers.csv.file import CsvFile
from gramian._readers.options import ReadOptions
from gramian._readers.parquet import ParquetFile
from gramian._readers.records import Kind, Records
from gramian._readers.source import Source

_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".pq")
_UNREADABLE = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\xfd7zX": "compressed with xz",
    b"BZh9": "compressed with bzip2",
}


def _expand(pattern: str) -> list[str]:
    """The files that a path, a glob or a folder stands for."""
    if pattern == "-":
        return [pattern]
    pattern = os.path.expanduser(pattern)
    if os.path.isdir(pattern):
        inside = glob.glob(os.path.join(glob.escape(pattern), "**"), recursive=True)
        found = [path for path in inside if path.lower().endswith(_SUFFIXES)]
        problem = f"the folder {pattern} holds no CSV or Parquet file"
    elif os.path.exists(pattern):
        return [pattern]
    else:
        found = glob.glob(pattern, recursive=True)
        problem = f"no file matches {pattern}" + (
            "; only local files are read" if "://" in pattern else ""
        )
    if not (files := sorted(filter(os.path.isfile, found))):
        raise FileNotFoundError(problem)
    return files


class FileSource(Source):
    """CSV and Parquet files, whose columns are matched by name. `-` is standard input."""

    def __init__(
        self, patterns: Sequence[str | os.PathLike[str]], options: ReadOptions, threads: int
    ) -> None:
        self._options, self._threads = options, threads
        self._copies = ExitStack()
        weakref.finalize(self, self._copies.close)
        paths = [path for pattern in patterns for path in _expand(os.fspath(pattern))]
        self._files = [self._open(path) for path in paths]
        self.has_text_files = any(isinstance(file, CsvFile) for file in self._files)
        # A fit reads them by name, so that not even its last bits depend on the order given.
        self._sorted = sorted(self._files, key=lambda file: file.name)
        self.name = self._sorted[0].name

    def _spool(self, pipe: BinaryIO) -> Path:
        """Keep a pipe's bytes on disk, where they can be read more than once."""
        copy = Path(self._copies.enter_context(tempfile.TemporaryDirectory()), "copy")
        with copy.open("wb") as out:
            shutil.copyfileobj(pipe, out)
        return copy

    def _open(self, name: str) -> CsvFile | ParquetFile:
        path = Path(name)
        if name == "-":
            path, name = self._spool(sys.stdin.buffer), "standard input"
        elif not path.is_file():
            with path.open("rb") as pipe:
                path = self._spool(pipe)
        with path.open("rb") as file:
            magic = file.read(4)
        if magic in _UNREADABLE:
            raise ValueError(f"{name} is {_UNREADABLE[magic]}; give CSV, gzipped CSV or Parquet")
        if magic == b"PAR1":
            return ParquetFile(path, name)
        codec = "gzip" if magic.startswith(b"\x1f\x8b") else None
        return CsvFile(lambda: pa.input_stream(path, codec), name, self._options, self._threads)

    def header(self, expected: Sequence[str]) -> list[str]:
        return self._sorted[0].header(expected)

    def kinds(self, names: Sequence[str]) -> dict[str, Kind]:
        known: dict[str, Kind] = {}
        for file in self._sorted:
            known = {name: kind for name, kind in file.kinds(names).items() if kind} | known
            if len(known) == len(names):
                break
        return {name: known.get(name, "number") for name in names}

    def batches(self, kinds: Mapping[str, Kind], *, every_row: bool = False) -> Iterator[Records]:
        for file in self._files if every_row else self._sorted:
            yield from file.batches(kinds, every_row=every_row)
