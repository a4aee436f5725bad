"""One CSV file as a source. DuckDB splits it into cells."""

from __future__ import annotations

import codecs
import glob
import gzip
import os
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import TextIO

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramian._data.labels import Labels
from gramian._readers.csv.layout import TableShape, find_layout, option
from gramian._readers.csv.reader import CsvReader
from gramian._readers.csv.values import CellReader
from gramian._readers.records import Kind, Numbers, Place, Records, batch_rows, find_column

# At least this much is studied to find the layout.
_HEAD_CHARACTERS = 1 << 17
_HEAD_LINES = 30
_TAIL_BYTES = 1 << 12
# In sizing a batch, a cell counts as one number and another for each this many characters.
_CHARACTERS_PER_NUMBER = 8
# A last row is taken for totals if it is this close to the sum above it, which may be rounded.
_TOTAL_TOLERANCE = 1e-3
_MIN_TOTAL_ROWS = 5
_ALL_ROWS = 1 << 61


def _without_filler(piece: pa.RecordBatch, names: Sequence[str]) -> pa.RecordBatch:
    """Less repeats of the header, as `cat` leaves them, and rows of bare separators. The piece's
    last column says which rows may be bare."""
    *columns, maybe_bare = piece.columns
    filler = []
    if maybe_bare.true_count:
        filler.append(reduce(pc.and_, [column.is_null() for column in columns], maybe_bare))
    all_text = not any(pa.types.is_floating(column.type) for column in columns)
    if all_text and len(columns) > 1 and pc.equal(columns[-1], names[-1]).true_count:
        filler.append(reduce(pc.and_, map(pc.ends_with, columns, names)).fill_null(False))
    return piece.filter(pc.invert(reduce(pc.or_, filler))) if filler else piece


def _is_total(column: Numbers, earlier: float) -> bool:
    """Whether a batch's last value is the sum of all above it, and no ordinary value could be."""
    last, above = column[-1], column[:-1]
    return bool(
        (earlier or np.count_nonzero(np.nan_to_num(above)) >= _MIN_TOTAL_ROWS)
        and abs(earlier + np.nansum(above) - last) < _TOTAL_TOLERANCE * abs(last)
        and abs(last) > 2 * np.nanmax(np.abs(above), initial=0)
    )


class CsvFile:
    """Plain or gzipped."""

    def __init__(
        self,
        path: Path,
        name: str,
        reader: CsvReader,
        *,
        gzipped: bool,
    ) -> None:
        self.name = name
        self._path = path
        self._reader = reader
        self._options = reader.options
        self._gzipped = gzipped
        self._encoding = reader.options.encoding
        self._rewritten = False
        self._unverified = gzipped

    @contextmanager
    def _text(self) -> Iterator[TextIO]:
        opener = gzip.open if self._gzipped else open
        try:
            with opener(self._path, "rt", encoding=self._encoding) as file:
                yield file
        except UnicodeError as error:
            raise self._encoding_error() from error
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{self.name} is damaged or cut short: {error}") from error

    def _encoding_error(self) -> ValueError:
        return ValueError(
            f"{self.name} is not {self._encoding} text; pass its encoding, such as"
            f" {option('encoding', 'cp1252')} or {option('encoding', 'utf-16')}"
        )

    def _rewrite(self) -> None:
        """Copy the file as DuckDB needs it: UTF-8, one kind of line end, blank lines empty."""
        copy = self._reader.scratch()
        with self._text() as file, copy.open("w", encoding="utf-8", newline="\n") as out:
            out.writelines("\n" if line.isspace() else line for line in file)
        self._path, self._encoding, self._gzipped, self._rewritten = copy, "utf-8", False, True

    def _layout(self, expected: Sequence[str]) -> TableShape:
        with self._text() as file:
            head = file.read(_HEAD_CHARACTERS)
            rest = "".join(islice(file, max(_HEAD_LINES - head.count("\n"), 1)))
        text = (head + rest).removeprefix("\ufeff")
        return find_layout(text, self.name, expected, self._options, whole=not rest)

    def _cell_reader(self, names: Sequence[str]) -> CellReader:
        layout = self._layout(names)
        positions = [find_column(name, layout.header, self.name) for name in names]
        return CellReader(layout, self._options, positions)

    def _scan(
        self, layout: TableShape, selections: list[str], rows: int
    ) -> Iterator[pa.RecordBatch]:
        """Select from the columns c0, c1, ... by the first selection. At a cell that it cannot
        convert, go on from there with the next."""
        if codecs.lookup(self._encoding).name not in ("utf-8", "utf-8-sig"):
            self._rewrite()
        done = 0
        while True:
            try:
                with self._reader.cursor(len(layout.header)) as cursor:
                    query = cursor.read_csv(
                        glob.escape(str(self._path.absolute())),
                        columns={f"c{i}": "VARCHAR" for i in range(len(layout.header))},
                        sep=layout.sep,
                        skiprows=layout.skip,
                        compression="gzip" if self._gzipped else "none",
                        auto_detect=False,
                        header=False,
                        hive_partitioning=False,
                        quotechar='"',
                        escapechar='"',
                        strict_mode=True,
                        buffer_size=self._reader.buffer_bytes,
                    ).project(selections[0])
                    query = query.limit(_ALL_ROWS, done) if done else query
                    for piece in query.to_arrow_reader(rows):
                        done += len(piece)
                        yield piece
                return
            except (duckdb.Error, pa.ArrowException, OSError) as error:
                untidy = re.search(r"invalid state|Original Line: \s*\nExpected", str(error))
                if "Conversion Error" in str(error) and len(selections) > 1:
                    selections = selections[1:]
                elif untidy and not self._rewritten:
                    self._rewrite()
                else:
                    raise self._explain(str(error), layout) from error

    def _explain(self, message: str, layout: TableShape) -> ValueError:
        if "Invalid unicode" in message:
            return self._encoding_error()
        line = re.search(r"Error on Line: (\d+)", message)
        where = f"{self.name}, line {line[1]}" if line else self.name
        if found := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
            more = int(found[2]) > int(found[1])
            return ValueError(
                f"{where} has {'more' if more else 'fewer'} fields than the header's {found[1]}"
                f" when split at {layout.sep!r}; correct or remove the line, or pass the"
                f" separator as in {option('sep', ';' if layout.sep == ',' else ',')}"
            )
        if "unterminated quote" in message:
            return ValueError(f'{where} has a quote that is not closed; write " in a field as ""')
        return ValueError(f"{where} cannot be read as CSV: {message.splitlines()[0]}")

    def header(self, expected: Sequence[str]) -> list[str]:
        return self._layout(expected).header

    def kinds(self, names: Sequence[str]) -> dict[str, Kind | None]:
        cells = self._cell_reader(names)
        kinds: dict[str, Kind | None] = {}
        for name, position in zip(names, cells.used, strict=True):
            values = cells.sample([position])
            if len(values) < len(cells.layout.sample[position]) // 10 + 1:  # Look further down.
                for piece in self._scan(cells.layout, [f"c{position}"], batch_rows(1)):
                    if len(values := cells.clean(piece[0]).drop_null()):
                        break
            kinds[name] = cells.kind(values) if len(values) else None
        return kinds

    def _maybe_bare(self, cells: CellReader) -> str:
        """SQL that tells a row of bare separators from one with gaps, by the fullest other column.
        That slows the scan by a tenth, so it is done only if a file starts or ends with such."""
        layout = cells.layout
        with self._path.open("rb") as file:
            file.seek(max(self._path.stat().st_size - _TAIL_BYTES, 0))
            last_line = b"".join(file.read().rstrip(b"\r\n").splitlines()[-1:])
        if re.search(rb"\w", last_line) and not (layout.has_bare_rows or self._gzipped):
            return "false"
        others = [i for i in range(len(layout.header)) if i not in cells.used]
        witness = sorted(others, key=lambda i: layout.sample[i].count(""))[:1]
        return " AND ".join(f"c{i} IS NULL" for i in [*witness, *cells.used[:1]])

    def _pieces(
        self, cells: CellReader, kinds: Sequence[Kind], *, every_row: bool
    ) -> Iterator[pa.RecordBatch]:
        """The columns in use. DuckDB converts numbers for as long as they are plainly written,
        which is a fifth faster; from the first one that is not, all cells come as text."""
        layout = cells.layout
        maybe_bare = "false" if every_row else self._maybe_bare(cells)
        casts = ["c{0}"]
        if cells.has_plain_numbers:
            has_na = any("NA" in column for column in layout.sample)
            casts = ["c{0}::DOUBLE"] * (not has_na) + ["nullif(c{0}, 'NA')::DOUBLE", *casts]
        selections = [
            "".join(
                (cast if kind == "number" else "c{0}").format(i) + f" AS v{place}, "
                for place, (i, kind) in enumerate(zip(cells.used, kinds, strict=True))
            )
            + maybe_bare
            for cast in casts
        ]
        names = [layout.header[i] for i in cells.used]
        characters = sum(max(map(len, layout.sample[i]), default=0) for i in cells.used)
        rows = batch_rows(len(kinds) + characters // _CHARACTERS_PER_NUMBER)
        for piece in self._scan(layout, selections, rows):
            if len(piece := _without_filler(piece, names)):
                yield piece

    def _drops_totals(self, reason: str) -> bool:
        if self._options.totals is None:
            raise ValueError(
                f"the last row of {self.name} looks like totals because {reason};"
                f" pass {option('totals', 'drop')} or {option('totals', 'keep')}"
            )
        return self._options.totals == "drop"

    def batches(self, kinds: Mapping[str, Kind], *, every_row: bool) -> Iterator[Records]:
        cells = self._cell_reader(list(kinds))

        def convert(piece: pa.RecordBatch, place: Place) -> Records:
            columns = {
                name: cells.read(name, position, kind, text, place)
                for (name, kind), position, text in zip(
                    kinds.items(), cells.used, piece.columns, strict=False
                )
            }
            return Records(columns, len(piece), place)

        if self._unverified:  # DuckDB does not compare gzip's checksum; reading to the end does.
            with self._text() as file:
                file.buffer.seek(0, os.SEEK_END)
            self._unverified = False
        sums = {name: 0.0 for name, kind in kinds.items() if kind == "number"}
        pieces = self._pieces(cells, list(kinds.values()), every_row=every_row)
        start = 0
        for piece, following in pairwise(chain(pieces, [None])):
            assert piece is not None
            place = Place(self.name, start)
            suspect = following is None and not every_row
            if suspect and cells.layout.ends_with_total:
                batch = convert(piece[:-1] if self._drops_totals("of its label") else piece, place)
                suspect = False
            else:
                batch = convert(piece, place)
            for name, earlier in sums.items():
                column = batch.columns[name]
                assert not isinstance(column, Labels)
                if suspect and _is_total(column, earlier):
                    if self._drops_totals(f"its {name!r} is the sum of the rows above"):
                        batch = convert(piece[:-1], place)
                    break
                total = column.sum()
                sums[name] += float(np.nansum(column) if np.isnan(total) else total)
            yield batch
            start += len(piece)
