"""One CSV file as a source. Each of its lines is the header, a row, blank, or a note."""

from __future__ import annotations

import csv
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gramian import _core
from gramian._engines.local import Local
from gramian._readers.cells import Cells
from gramian._readers.csv.layout import TableShape, find_layout
from gramian._readers.csv.splitting import Columns, chunks, empty, rows_matching, split_chunk
from gramian._readers.csv.totals import Totals, labelled_totals
from gramian._readers.options import ReadOptions, option
from gramian._readers.records import Kind, Place, Records, batch_rows, find_column

# At least this much is studied to find the layout.
_HEAD_CHARACTERS = 1 << 17
_HEAD_LINES = 30
# Bytes in a batch, at most: more spread its fixed cost, and take memory.
_MAX_CHUNK = 12 << 20
# Each thread that splits chunks holds one, and its columns.
_MAX_THREADS = 2
# Gaps set a table off only if they stand above less than this share of the lines. The lines below
# so many of a chunk's gaps are studied.
_RARE, _STUDIED_GAPS = 0.25, 10

_ROW, _TITLE, _BLANK = range(3)
_SECOND_TABLE = "heads a second table; remove it if the rows belong together"
_TOTALS = "looks like totals because"
_DROP_OR_KEEP = f"pass {option('totals', 'drop')} or {option('totals', 'keep')}"


class CsvFile:
    """`open_bytes` gives the file from its start, decompressed."""

    def __init__(
        self, open_bytes: Callable[[], Any], name: str, options: ReadOptions, threads: int = 0
    ) -> None:
        self.name = name
        self._open_bytes = open_bytes
        self._options = options
        self._threads = min(threads or _core.default_threads(), _MAX_THREADS)
        self._studied: tuple[set[str], TableShape] | None = None

    @contextmanager
    def _utf8(self) -> Iterator[pa.NativeFile]:
        encoding = self._options.encoding or "utf-8"
        try:
            with pa.input_stream(self._open_bytes()) as file:
                yield pa.transcoding_input_stream(file, encoding, "utf-8")
        except UnicodeError as error:
            raise ValueError(
                f"{self.name} is not {encoding} text; pass its encoding, such as"
                f" {option('encoding', 'cp1252')} or {option('encoding', 'utf-16')}"
            ) from error
        except csv.Error as error:
            raise ValueError(f'{self.name} has {error}; write " in a quoted cell as ""') from None
        except (FileNotFoundError, PermissionError):
            raise
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise ValueError(f"{self.name} is damaged or cut short: {error}") from error

    def _layout(self, expected: Sequence[str]) -> TableShape:
        if not self._studied or self._studied[0] != set(expected):
            with self._utf8() as file:
                text = io.TextIOWrapper(file, "utf-8-sig")
                lines = list(islice(text, (self._options.skip or 0) + _HEAD_LINES))
                lines += text.readlines(_HEAD_CHARACTERS)
            self._studied = set(expected), find_layout(lines, self.name, expected, self._options)
        return self._studied[1]

    def _pieces(
        self, shape: TableShape, positions: Sequence[int], as_text: set[int], every_row: bool
    ) -> Iterator[tuple[Columns, int, int]]:
        """What `split_chunk` gives for each chunk, and the number of notes cut from it."""
        row_bytes = min((len(shape.sep.join(row)) + 1 for row in shape.rows), default=1)
        size = min(batch_rows(len(positions)) * row_bytes, _MAX_CHUNK)
        blanks = not every_row or shape.width == 1
        plain = set(filter(shape.is_plain, set(positions) - as_text))

        def split(chunk: tuple[bytes, bool]) -> tuple[Columns, int, int]:
            data, is_last = chunk
            data, notes = shape.without_footer(data, every_row=every_row) if is_last else (data, 0)
            return *split_chunk(data, shape, positions, plain, blanks=blanks), notes

        with self._utf8() as file:
            yield from Local(partial(chunks, file, size, shape), self._threads).results(split)

    def _rows(
        self, shape: TableShape, used: Sequence[int], as_text: set[int], *, every_row: bool
    ) -> Iterator[tuple[Columns, int, int]]:
        """The table's rows, their number, and that of the notes skipped with them."""
        # Beside the columns in use, these tell a blank line, a title or a total from a row.
        everything = range(len(shape.header))
        labels = {0, next((i for i in everything if not shape.has_figures(i)), 0)}
        positions = sorted({*used, *labels})
        if len(positions) < 3 or all("" in shape.column(i) for i in positions):
            others = [i for i in everything if i not in positions]
            positions += sorted(others, key=lambda i: shape.column(i).count(""))[:1]
        line, rows, notes, above_chunk = shape.skip + 1, 0, shape.notes, np.zeros(2, np.int8)
        for columns, misfit, footer in self._pieces(shape, positions, as_text, every_row):
            # For each line and the two above: whether it is a row, a title or blank.
            gaps = np.append(above_chunk, _gaps(columns, shape))
            keep = (gaps[2:] != _BLANK) | every_row
            repeats, heads = _headers(columns, shape, gaps)
            keep[repeats] = False
            problems = {len(keep): _misfit(misfit, shape)} if misfit else {}
            totals = repeats[:0]
            if not every_row and self._options.totals != "keep":
                totals = np.unique(np.concatenate([labelled_totals(columns[i]) for i in labels]))
                totals = totals[keep[totals]]
                keep[totals] = False
                if self._options.totals is None:
                    problems |= dict.fromkeys(totals, f"{_TOTALS} of its label; {_DROP_OR_KEEP}")
            problems |= dict.fromkeys(heads, _SECOND_TABLE)
            keep[(end := min(problems, default=len(keep))) :] = False
            if self._options.nrows is not None:
                keep &= rows + keep.cumsum() <= self._options.nrows
            count = int(np.count_nonzero(keep))
            if problems and rows + count != self._options.nrows:
                titles = int(np.argmin(np.append(gaps[end + 1 : 1 : -1] != _ROW, False)))
                above = rows + int(keep[: end - titles].sum())
                cure = f", or to read only the rows above it pass {option('nrows', above)}"
                raise ValueError(
                    f"{self.name}, line {line + end} {problems[end]}{cure * (above > 0)}"
                )
            kept = columns if count == len(keep) else {i: columns[i].filter(keep) for i in used}
            if rows + count == self._options.nrows:  # What follows is no part of the table.
                yield kept, count, notes + int(np.sum(keep.cumsum()[totals] < count))
                return
            yield kept, count, notes + len(totals) + footer
            line, rows, notes, above_chunk = line + len(keep), rows + count, 0, gaps[-2:]

    def header(self, expected: Sequence[str]) -> list[str]:
        return self._layout(expected).header

    def kinds(self, names: Sequence[str]) -> dict[str, Kind | None]:
        shape, cells = self._layout(names), Cells(self._options)
        kinds: dict[str, Kind | None] = {}
        for name in names:
            position = find_column(name, shape.header, self.name)
            values = cells.present(shape.column(position))
            if len(values) <= len(shape.rows) // 10:  # Look further down.
                for columns, *_ in self._rows(shape, [position], {position}, every_row=False):
                    if values := cells.present(columns[position].unique().to_pylist()):
                        break
            kinds[name] = cells.kind(name, pa.array(values, pa.string()))
        return kinds

    def _batches(
        self, kinds: Mapping[str, Kind], *, every_row: bool, without: int = -1
    ) -> Iterator[Records]:
        shape = self._layout(list(kinds))
        used = [find_column(name, shape.header, self.name) for name in kinds]
        cells, start = Cells(self._options, decimal=shape.decimal, wary=shape.sep == ";"), 0
        as_text = {i for i, kind in zip(used, kinds.values(), strict=True) if kind != "number"}
        for text, rows, notes in self._rows(shape, used, as_text, every_row=every_row):
            place, start = Place(self.name, start), start + rows
            if place.start <= without < start:
                others = np.arange(place.start, start) != without
                text, rows, notes = {i: text[i].filter(others) for i in used}, rows - 1, notes + 1
            if rows:
                columns = {
                    name: cells.read(name, text[position], kind, place)
                    for (name, kind), position in zip(kinds.items(), used, strict=True)
                }
                dates = {n: text[i] for n, i in zip(kinds, used, strict=True) if kinds[n] == "date"}
                yield Records(columns, rows, place, notes, stored=dates)

    def batches(self, kinds: Mapping[str, Kind], *, every_row: bool) -> Iterator[Records]:
        policy = "keep" if every_row else self._options.totals
        totals = Totals([n for n, kind in kinds.items() if kind == "number" and policy != "keep"])
        for batch in self._batches(kinds, every_row=every_row):
            totals.add(batch)
            if policy != "drop":  # Which row to drop is known only at the end.
                yield batch
        total = totals.of_all_rows()
        if not total and (subtotal := totals.of_group()):
            raise ValueError(
                f"{Place(self.name).row(subtotal.row)} looks like a subtotal because its"
                f" {subtotal.column!r} is the sum of the rows beside it; remove such rows, or pass"
                f" {option('totals', 'keep')}"
            )
        if policy == "drop":
            yield from self._batches(kinds, every_row=False, without=total.row if total else -1)
        elif total:
            raise ValueError(
                f"{Place(self.name).row(total.row)} {_TOTALS} its {total.column!r} is the sum of"
                f" the other rows; {_DROP_OR_KEEP}"
            )


def _gaps(columns: Columns, shape: TableShape) -> NDArray[np.int8]:
    """Whether each line is a row, holds only a title, or is blank."""
    gaps = np.full(len(columns[0]), _ROW, np.int8)
    if (bare := empty([c for i, c in columns.items() if i] or [columns[0]])).any():
        gaps[bare] = _ROW if shape.has_figures(0) else _TITLE
        gaps[np.flatnonzero(bare)[rows_matching(columns[0].filter(bare), r"^\W*\pL")]] = _TITLE
        gaps[bare & empty([columns[0]])] = _BLANK
    return gaps


def _headers(columns: Columns, shape: TableShape, gaps: Any) -> tuple[Any, list[int]]:
    """The lines that repeat the header, as `cat` leaves it, and those that head a table."""
    names = {i: re.escape(shape.header[i]) for i in columns if shape.header[i]}
    first, name = min(names.items(), default=(0, "\0"))
    repeats = named = rows_matching(columns[first], rf"^\W*{name}\W*$", name)
    for i, name in names.items() if len(named) else ():
        repeats = repeats[rows_matching(columns[i].take(repeats).cast("str"), rf"^\W*{name}\W*$")]
    starts = np.flatnonzero((gaps[1:-1] != _ROW) & (gaps[2:] == _ROW))
    heads = [*np.intersect1d(starts, repeats)]
    if len(starts) < _RARE * len(gaps):
        if len(columns) > 2:  # With fewer, a title looks like a row that lacks one value.
            heads += [*starts[(gaps[starts] == _BLANK) & (gaps[starts + 1] == _TITLE)]]
        named = np.append(named, starts)
    for row in np.setdiff1d(named, repeats)[:_STUDIED_GAPS]:
        if shape.heads_table({i: c[row].cast("str").as_py() or "" for i, c in columns.items()}):
            heads.append(row)
    return repeats, heads


def _misfit(cells: int, shape: TableShape) -> str:
    amount = "more" if cells > len(shape.header) else "fewer"
    return (
        f"has {amount} fields than the header's {len(shape.header)} when split at {shape.sep!r};"
        " correct or remove the line"
    )
