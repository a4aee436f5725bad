"""One CSV file as a source. Each of its lines is the header, a row, blank, or a note."""

from __future__ import annotations

import csv
import io
import lzma
import re
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import reduce
from itertools import islice
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramian import _core
from gramian._readers.cells import Cells, decimal_mark
from gramian._readers.csv.layout import TableShape, find_layout
from gramian._readers.csv.splitting import Piece, chunks, rows_matching, split_chunk
from gramian._readers.csv.totals import Totals, labelled_totals
from gramian._readers.options import ReadOptions, option
from gramian._readers.records import Kind, Place, Records, find_column

# At least this much is studied to find the layout.
_HEAD_CHARACTERS = 1 << 17
_HEAD_LINES = 30
# Characters in a batch, and more for each column read: they spread its fixed cost, and take memory.
_CHUNK, _CHUNK_PER_COLUMN, _MAX_CHUNK = 1 << 22, 1 << 15, 1 << 24
# More threads would take memory, and split chunks faster than one thread can convert them.
_MAX_THREADS = 3
# Blank lines set a table off only if they are less than this share of all.
_RARE = 0.1


class CsvFile:
    """`open_bytes` gives the file from its start, decompressed."""

    def __init__(
        self, open_bytes: Callable[[], Any], name: str, options: ReadOptions, threads: int = 0
    ) -> None:
        self.name = name
        self._open_bytes = open_bytes
        self._options = options
        self._threads = min(threads or _core.default_threads(), _MAX_THREADS)

    @contextmanager
    def _text(self) -> Iterator[TextIO]:
        encoding = self._options.encoding or "utf-8"
        try:
            with io.TextIOWrapper(self._open_bytes(), encoding) as file:
                yield file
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
        with self._text() as file:
            lines = list(islice(file, (self._options.skip or 0) + _HEAD_LINES))
            lines += file.readlines(_HEAD_CHARACTERS)
        lines[:1] = [line.removeprefix("\ufeff") for line in lines[:1]]
        return find_layout(lines, self.name, expected, self._options)

    def _cells(self, shape: TableShape, used: Sequence[int]) -> Cells:
        """With the decimal mark that the first rows show, in the columns in use or else in any."""
        cells = [row[position].strip() for row in shape.rows for position in used]
        if shape.sep == "," and "," not in "".join(cells):
            return Cells(self._options, decimal=".")
        mark = decimal_mark(cells) or decimal_mark(c.strip() for row in shape.rows for c in row)
        return Cells(self._options, decimal=mark, wary=shape.sep == ";")

    def _pieces(
        self, shape: TableShape, positions: Sequence[int], *, every_row: bool
    ) -> Iterator[tuple[Piece, int]]:
        """The chunks in order, split ahead in threads, and the notes that were cut from each."""
        size = min(_CHUNK + _CHUNK_PER_COLUMN * len(positions), _MAX_CHUNK)
        blanks = not every_row or shape.width == 1

        def split(text: str, is_last: bool) -> tuple[Piece, int]:
            text, notes = shape.without_footer(text, every_row=every_row) if is_last else (text, 0)
            return split_chunk(text, shape, positions, blanks=blanks and bool(text)), notes

        pending: deque[Future[tuple[Piece, int]]] = deque()
        with self._text() as file, ThreadPoolExecutor(self._threads) as pool:
            deque(islice(file, shape.skip), 0)
            for text, is_last in chunks(file, size, shape.sep):
                if is_last and not pending:
                    yield split(text, is_last)
                    return
                pending.append(pool.submit(split, text, is_last))
                if len(pending) >= self._threads + (self._threads > 1):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def _rows(
        self, shape: TableShape, used: Sequence[int], *, every_row: bool
    ) -> Iterator[tuple[dict[int, pa.Array], int, int]]:
        """The table's rows as text, their number, and that of the notes skipped with them."""
        # Beside the columns in use, these tell a blank line or a total from a row.
        everything = range(len(shape.header))
        labels = {0, next((i for i in everything if not shape.has_figures(i)), 0)}
        positions = sorted({*used, *labels})
        if len(positions) == 1 or all("" in shape.column(i) for i in positions):
            others = [i for i in everything if i not in positions]
            positions += sorted(others, key=lambda i: shape.column(i).count(""))[:1]
        line, rows, notes, after_gap = shape.skip + 1, 0, shape.notes, False
        for (columns, misfit), footer in self._pieces(shape, positions, every_row=every_row):
            lines = len(columns[0])
            blank = _empty(columns, positions)
            keep = ~blank | every_row
            gaps = np.append(after_gap, _gaps(columns, shape))  # Whether one is above each line.
            repeats = _repeats(columns, shape)
            keep[repeats] = False
            problem = (lines, _misfit(misfit, shape)) if misfit else None
            heads = [*repeats[gaps[repeats]], *_headings(columns, shape, gaps[:-1])]
            if len(positions) > 2 and 0 < blank.sum() < _RARE * lines:  # Below a set-off title.
                heads += list(
                    2 + np.flatnonzero(blank[:-2] & (gaps[2:-1] > blank[1:-1]) & ~gaps[3:])
                )
            if heads:
                problem = min(heads), "heads a second table; remove it if the rows belong together"
            keep[problem[0] if problem else lines :] = False
            if not every_row and self._options.totals != "keep":
                totals = np.unique(np.concatenate([labelled_totals(columns[i]) for i in labels]))
                totals = totals[keep[totals]]
                if len(totals) and self._options.totals is None:
                    above = rows + keep[: totals[0]].sum()
                    if self._options.nrows is None or above < self._options.nrows:
                        raise self._totals_error(f"line {line + totals[0]}", "of its label")
                keep[totals] = False
                notes += len(totals)
            if not keep.all():
                columns = {i: columns[i].filter(keep) for i in used}
            count = int(keep.sum())
            if self._options.nrows is not None and rows + count >= self._options.nrows:
                count = self._options.nrows - rows
                yield {i: columns[i][:count] for i in used}, count, notes
                return
            if problem:
                index, cause = problem
                titles = int(np.argmin(np.append(gaps[index:0:-1], False)))
                above = rows + int(keep[: index - titles].sum())
                cure = f", or to read only the rows above it pass {option('nrows', above)}"
                raise ValueError(f"{self.name}, line {line + index} {cause}{cure if above else ''}")
            yield columns, count, notes + footer
            line, rows, notes, after_gap = line + lines, rows + count, 0, gaps[-1]

    def _totals_error(self, where: str, reason: str) -> ValueError:
        return ValueError(
            f"{self.name}, {where} looks like totals because {reason};"
            f" pass {option('totals', 'drop')} or {option('totals', 'keep')}"
        )

    def header(self, expected: Sequence[str]) -> list[str]:
        return self._layout(expected).header

    def kinds(self, names: Sequence[str]) -> dict[str, Kind | None]:
        shape, cells = self._layout(names), Cells(self._options)
        kinds: dict[str, Kind | None] = {}
        for name in names:
            position = find_column(name, shape.header, self.name)
            values = cells.present(shape.column(position))
            if len(values) <= len(shape.rows) // 10:  # Look further down.
                for columns, *_ in self._rows(shape, [position], every_row=False):
                    if values := cells.present(columns[position].unique().to_pylist()):
                        break
            kinds[name] = cells.kind(name, pa.array(values, pa.string()))
        return kinds

    def _batches(
        self, kinds: Mapping[str, Kind], *, every_row: bool, without: int = -1
    ) -> Iterator[Records]:
        shape = self._layout(list(kinds))
        used = [find_column(name, shape.header, self.name) for name in kinds]
        cells, start = self._cells(shape, used), 0
        for text, rows, notes in self._rows(shape, used, every_row=every_row):
            place, start = Place(self.name, start), start + rows
            if place.start <= without < start:
                others = np.arange(place.start, start) != without
                text, rows, notes = {i: text[i].filter(others) for i in used}, rows - 1, notes + 1
            if rows:
                columns = {
                    name: cells.read(name, text[position], kind, place)
                    for (name, kind), position in zip(kinds.items(), used, strict=True)
                }
                yield Records(columns, rows, place, notes)

    def batches(self, kinds: Mapping[str, Kind], *, every_row: bool) -> Iterator[Records]:
        policy = "keep" if every_row else self._options.totals
        totals = Totals([n for n, kind in kinds.items() if kind == "number" and policy != "keep"])
        for batch in self._batches(kinds, every_row=every_row):
            totals.add(batch)
            if policy != "drop":  # Which row to drop is known only at the end.
                yield batch
        total, subtotal = totals.of_all_rows(), totals.of_group()
        if subtotal and not (total and total[0] == subtotal[0]):
            raise ValueError(
                f"{Place(self.name).row(subtotal[0])} looks like a subtotal because its"
                f" {subtotal[1]!r} is the sum of the rows beside it; remove such rows, or pass"
                f" {option('totals', 'keep')}"
            )
        if policy == "drop":
            yield from self._batches(kinds, every_row=False, without=total[0] if total else -1)
        elif total:
            reason = f"its {total[1]!r} is the sum of the other rows"
            raise self._totals_error(f"data row {total[0] + 1}", reason)


def _empty(columns: Mapping[int, pa.Array], positions: Sequence[int]) -> Any:
    """Which lines have nothing at these positions."""
    if not positions or not all(columns[i].null_count for i in positions):
        return np.zeros(len(columns[0]), bool)
    return reduce(pc.and_, (columns[i].is_null() for i in positions)).to_numpy(zero_copy_only=False)


def _gaps(columns: Mapping[int, pa.Array], shape: TableShape) -> Any:
    """Which lines are blank, or hold only a title."""
    gaps = _empty(columns, [i for i in columns if i])
    if gaps.any() and shape.has_figures(0):
        gaps[rows_matching(columns[0], r"^\W*\d")] = False
    return gaps


def _repeats(columns: Mapping[int, pa.Array], shape: TableShape) -> Any:
    """The lines that repeat the header, as `cat` leaves it."""
    found = []
    for i, column in columns.items():
        if name := re.escape(shape.header[i]):
            found.append(rows_matching(column, rf"^\W*{name}\W*$", name))
            if not len(found[-1]):
                break
    return reduce(np.intersect1d, found or [np.empty(0, np.intp)])


def _headings(columns: Mapping[int, pa.Array], shape: TableShape, below_gap: Any) -> Any:
    """The lines below a gap that have words in all columns of numbers."""
    rows = np.flatnonzero(below_gap)
    for i in columns:
        if len(rows):
            cells = columns[i].take(rows)
            word = r"^\W*\pL" if shape.has_figures(i) else r"\S"
            rows = rows[
                rows_matching(pc.if_else(pc.is_in(cells, pa.array(shape.marks)), None, cells), word)
            ]
    return rows if len(rows) and any(map(shape.has_figures, columns)) else []


def _misfit(cells: int, shape: TableShape) -> str:
    amount = "more" if cells > len(shape.header) else "fewer"
    return (
        f"has {amount} fields than the header's {len(shape.header)} when split at {shape.sep!r};"
        " correct or remove the line"
    )
