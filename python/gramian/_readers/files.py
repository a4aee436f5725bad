"""Paths, globs, folders and pipes as one source."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import narwhals as nw
import numpy as np

from gramian._data.labels import Labels
from gramian._readers.cells import is_number
from gramian._readers.folders import Found, Partitions, find_files
from gramian._readers.formats import CSV, EXCEL, File, Reader
from gramian._readers.frames import FrameSource
from gramian._readers.options import ReadOptions
from gramian._readers.records import Column, Kind, Records, fold, has_column
from gramian._readers.source import Source
from gramian._readers.typed import TypedTable, as_category

# In a folder, files with the first of these endings are data and those with the second are not.
# Any other is judged by what it holds.
_DATA = re.compile(
    r"\.(csv|tsv|tab|psv|parquet|parq|pq|arrows?|feather|ipc|xls[xmb]?|ods|dta|z?sav|por|sas7bdat"
    r"|xpt|orc|avro|jsonl|ndjson)(\.(gz|bz2|zst|lz4|xz|zip))?$",
    re.IGNORECASE,
)
_NOT_DATA = re.compile(
    r"\.(md|rst|pdf|docx?|pptx?|odt|html?|py|ipynb|r|rmd|do|sas|sps|sql|sh|ya?ml|toml|gram)$",
    re.IGNORECASE,
)
# The part of such a file in which its header is looked for.
_JUDGED_BYTES = 1 << 16
_MIN_TABLE_ROWS = 3


def _holds_table(file: File, names: Sequence[str], found: Sequence[Found]) -> bool:
    """Tells `part-00000` or `data.txt` from `README.txt`. A table is then read or refused."""
    if members := file.archived:
        tables = {os.path.basename(member) for member in members if _DATA.search(member)}
        return bool(tables - {os.path.basename(unpacked.path) for unpacked in found})
    if file.format is not CSV:
        return True
    text = file.read(_JUDGED_BYTES).replace(b"\0", b"").decode("utf-8-sig", "ignore")
    lines = [line for line in text.splitlines() if line.strip()]
    wanted = set(map(fold, names))
    if re.match(r"\s*[{[]", text):  # JSON holds rows if a column's name is a key again and again.
        return any(text.count(f'"{name}":') >= _MIN_TABLE_ROWS for name in names)
    rows = [re.split(r"[,;\t|\x01]", line.replace('"', "")) for line in lines]
    if any(len(wanted & set(map(fold, cells))) >= min(len(wanted), 2) for cells in rows):
        return True
    # Without such a header, it is a table if most lines hold figures in equally many cells.
    cells = (row if len(row) > 1 else row[0].split() for row in rows)
    widths = Counter(
        len(row) for row in cells if 2 * sum(map(bool, map(is_number, row))) >= len(row)
    )
    return max(widths.values(), default=0) >= max(_MIN_TABLE_ROWS, len(rows) / 2)


def _repeated(column: Column, row: int, rows: int) -> Column:
    if isinstance(column, Labels):
        return replace(column, codes=np.full(rows, column.codes[row]))
    return np.full(rows, column[row])


class FileSource(Source):
    """Files of any formats, whose columns are matched by name."""

    def __init__(self, patterns: Sequence[str], options: ReadOptions, threads: int) -> None:
        self._options = options
        self._threads = threads
        self._patterns = patterns
        self._found = find_files(patterns)
        self._files: list[File] = []
        self._readers: dict[int, Reader] = {}
        self._optional: set[str] = set()

    def _open(self, names: Sequence[str]) -> None:
        """Settle which files are data, once the columns in use are known."""
        if self._files:
            return
        kept, files = [], []
        stems: dict[str, str] = {}
        for found in self._found:
            is_data = found.named or _DATA.search(found.path)
            if not is_data and _NOT_DATA.search(found.path):
                continue
            if not (found.named or os.path.isfile(found.path)):
                os.stat(found.path)  # A broken link is an error, and a socket or a pipe no data.
                continue
            file = File(found.path)
            if not (is_data or _holds_table(file, names, self._found)):
                continue
            twin = stems.setdefault(_DATA.sub("", found.path), found.path)
            if twin != found.path and not found.named:
                raise ValueError(
                    f"{twin} and {found.path} may hold the same rows; pass a glob such as"
                    f" '*{os.path.splitext(twin)[1]}', or list the files"
                )
            kept.append(found)
            files.append(file)
        if not files:
            raise FileNotFoundError(f"{', '.join(self._patterns)} holds no data file")
        formats = {file.format for file in files}
        taken = {option for known in formats for option in known.options}
        self._options.refuse(
            {*CSV.options, *EXCEL.options} - taken,
            " and ".join(sorted({known.name for known in formats})) + " files",
        )
        self.has_text_files = bool(formats & {CSV, EXCEL})
        self._files, self._partitions = files, Partitions(kept)
        # A fit reads them by name, so that not even its last bits depend on the order given.
        self._sorted = sorted(range(len(files)), key=lambda i: files[i].name)
        first, table = self._reader(self._sorted[0]), self._partitions.table
        self.name = first.name
        for j, name in enumerate(table.column_names):
            if isinstance(first, TypedTable) and first.is_category(name):
                table = table.set_column(j, name, as_category(table[j].chunk(0)))
        self._folders = FrameSource(nw.from_native(table), self._options)

    def _reader(self, i: int) -> Reader:
        """Only the first is kept, so that memory does not grow with the number of files."""
        reader = self._readers.get(i) or self._files[i].reader(self._options, self._threads)
        if i == self._sorted[0]:
            self._readers[i] = reader
        return reader

    def _split(self, i: int, reader: Reader, names: Sequence[str]) -> tuple[list[str], list[str]]:
        """The columns to read from a file, and those that only its folders' names hold."""
        keys = set(map(fold, self._partitions.keys[i])) & set(map(fold, names))
        if keys:
            keys -= set(map(fold, reader.header(names)))
        return [n for n in names if fold(n) not in keys], [n for n in names if fold(n) in keys]

    def header(self, expected: Sequence[str]) -> list[str]:
        self._open(expected)
        first = self._sorted[0]
        header = self._reader(first).header(expected)
        stored, wanted = set(map(fold, header)), set(map(fold, expected))
        return header + [
            name
            for name in self._partitions.keys[first]
            if fold(name) not in stored
            and (name not in self._partitions.above or fold(name) in wanted)
        ]

    def kinds(self, names: Sequence[str]) -> dict[str, Kind]:
        self._open(names)
        known: dict[str, Kind] = {}
        met_text = self.has_text_files
        for i in self._sorted:
            reader = self._reader(i)
            stored, in_folders = self._split(i, reader, names)
            kinds = {**reader.kinds(stored), **TypedTable.kinds(self._folders, in_folders)}
            known = {name: kind for name, kind in kinds.items() if kind} | known
            met_text |= isinstance(reader, TypedTable) and reader.met_text
            if len(known) == len(names):
                break
        if not (met_text or self._folders.met_text):
            self._options.refuse(("decimal", "date_format"), "columns that hold no text")
        return {name: known.get(name, "number") for name in names}

    def _first_typed(self, names: Sequence[str]) -> tuple[TypedTable, list[str]]:
        """The first file and which of the columns it holds; none of them if it is text."""
        self._open(names)
        reader = self._reader(first := self._sorted[0])
        if isinstance(reader, TypedTable):
            return reader, self._split(first, reader, names)[0]
        return self._folders, []

    def offers(self, name: str, others: Sequence[str]) -> bool:
        """Its numbers are missing in the rows of a file that lacks it."""
        self._open(others)
        self._optional |= {name}.difference(others)
        return True

    def zones(self, names: Sequence[str]) -> dict[str, str]:
        table, stored = self._first_typed(names)
        return table.zones(stored)

    def coded(self, names: Sequence[str]) -> list[str]:
        table, stored = self._first_typed(names)
        return table.coded(stored)

    def batches(self, kinds: Mapping[str, Kind], *, every_row: bool = False) -> Iterator[Records]:
        self._open(list(kinds))
        constants: dict[str, Column] = {}
        for i in range(len(self._files)) if every_row else self._sorted:
            reader = self._reader(i)
            stored, in_folders = self._split(i, reader, list(kinds))
            absent = [
                name
                for name in self._optional.intersection(stored)
                if not has_column(name, stored, reader.header(stored))
            ]
            stored = [name for name in stored if name not in absent]
            for name in set(in_folders) - constants.keys():
                constants[name] = next(self._folders.batches({name: kinds[name]})).columns[name]
            for batch in reader.batches({n: kinds[n] for n in stored}, every_row=every_row):
                added = {name: _repeated(constants[name], i, batch.rows) for name in in_folders}
                added |= {name: np.full(batch.rows, np.nan) for name in absent}
                yield replace(batch, columns={**batch.columns, **added})
