"""Finding the table in a CSV file: its separator, its header, and the notes above and below it."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise

from gramian._readers.cells import MISSING, decimal_mark, is_number
from gramian._readers.options import ReadOptions, option
from gramian._readers.records import fold

_SEPARATORS = ",;\t|"
# The header is looked for in this many lines, and what the columns hold in this many rows.
_HEADER_LINES = 100
_SAMPLE_ROWS = 500
# So many lines of units or questions may stand below the header, above this many rows.
_MAX_SUBHEADINGS = 3
_COMPARED_ROWS = 20

_is_marked_note = re.compile(r"# |(sources?|notes?)\s?:", re.IGNORECASE).match
_is_year = re.compile(r" *(19[5-9]|20[0-4])\d *").fullmatch
_is_prose = re.compile(r"^[#*(©`]|:\s|(\S+\s+){2}\S").search


def split(lines: Iterable[str], sep: str) -> Iterator[list[str]]:
    """The cells of a few lines. Arrow splits the table itself."""
    with suppress(csv.Error):  # A huge cell ends the sample.
        yield from csv.reader(lines, delimiter=sep, skipinitialspace=sep != " ")


def _is_figure(cell: str) -> bool:
    """A number, a date or time in digits, or the start of one."""
    return bool(is_number(cell.strip()) or re.fullmatch(r"\W*\d[\d\WTZe]*", cell))


def _are_years(cells: Sequence[str]) -> bool:
    """Two or more, each a little later than the one before."""
    if len(cells) < 2 or not all(map(_is_year, cells)):
        return False
    return all(0 < int(later) - int(year) <= 10 for year, later in pairwise(cells))


def _is_filled(cell: str) -> bool:
    return bool(cell.strip())


@dataclass
class TableShape:
    """The shape of one file's table, and its first rows."""

    sep: str
    header: list[str]
    width: int
    """Cells in most rows, which may end with empty ones."""
    rows: list[list[str]]
    marks: Sequence[str]
    """Those of a missing value."""
    skip: int = 0
    """Lines above the first row."""
    notes: int = 0
    """How many of those are neither blank nor the header."""
    decimal: str | None = None
    """The mark, if the first rows show it."""

    def column(self, position: int) -> list[str]:
        return [row[position] for row in self.rows]

    def has_figures(self, position: int) -> bool:
        """Whether a column holds mostly numbers or dates."""
        cells = [row[position] for row in self.rows[:_COMPARED_ROWS]]
        cells = [cell for cell in cells if cell.strip() not in self.marks]
        return 2 * sum(map(_is_figure, cells)) > len(cells)

    def is_plain(self, position: int) -> bool:
        """Whether a column starts with numbers that have no currency and no thousands mark."""
        cells = (row[position] for row in self.rows[:_COMPARED_ROWS])
        text = "".join(cell for cell in cells if cell not in self.marks)
        return bool(text) and not text.strip(f"0123456789eE+- {self.decimal or ''}")

    def fits(self, cells: Sequence[str]) -> bool:
        """Whether a line has a cell for each column, and nothing beyond."""
        return len(cells) >= len(self.header) and not any(
            map(_is_filled, cells[len(self.header) :])
        )

    def _over_figures(self, cells: Sequence[str]) -> Iterator[str]:
        """The values of a line that stand in columns of numbers or dates."""
        for position, cell in enumerate(cells[: len(self.header)]):
            if cell.strip() not in self.marks and self.has_figures(position):
                yield cell

    def is_heading(self, cells: Sequence[str]) -> bool:
        """Whether a line has words, and no number, over two or more columns of numbers. A comment
        or a rule of dashes counts too."""
        if len(cells) == 1 < self.width:
            return bool(_is_marked_note(cells[0]) or re.fullmatch("[-+= ]+", cells[0]))
        figures = [cell.strip() for cell in cells if _is_figure(cell)]
        is_worded = figures == [f"({n + 1})" for n in range(len(figures))]  # Or numbered so.
        return is_worded and len(list(self._over_figures(cells))) >= 2

    def heads_table(self, line: Mapping[int, str]) -> bool:
        """Whether some cells of a line have words or a run of years where the rows have numbers."""
        cells = [line.get(position, "") for position in range(len(self.header))]
        values = list(self._over_figures(cells))
        if _are_years(values):
            return not all(_is_year(self.rows[0][i]) for i in line if _is_year(line[i]))
        words = all(re.match(r"\W*[^\W\d]", value) for value in values)
        return bool(values) and words and all(c.strip() not in self.marks for c in line.values())

    def is_row(self, cells: Sequence[str]) -> bool:
        """Whether a line has two or more numbers where the rows do, and no word there."""
        values = list(self._over_figures(cells)) if self.fits(cells) else []
        return len(values) >= 2 and all(map(_is_figure, values))

    def _is_note(self, cells: Sequence[str], *, every_row: bool) -> bool | None:
        """Whether a line at the end is a note. None if it is one only below a gap or a note."""
        first, alone = cells[0].strip(), not any(map(_is_filled, cells[1:]))
        if _is_marked_note(first) and not any(map(_is_marked_note, self.column(0)[:1])):
            return True
        if self.width == 1 or first in (*self.marks[1:], *"-+$.") or _is_figure(first):
            return False
        if self.fits(cells) and (not alone or (every_row and not self.has_figures(0))):
            return False
        half = len(self.rows) // 2  # The last rows may be notes themselves.
        if _is_prose(first) and not any(_is_prose(row[0]) for row in self.rows[:half]):
            return alone or not all(map(_is_figure, self._over_figures(cells)))
        if any(map(_is_figure, self._over_figures(cells))):
            return False
        return self.has_figures(0) or None

    def without_footer(self, text: bytes, *, every_row: bool) -> tuple[bytes, int]:
        """The end of a file less the notes below the table, and their number."""
        end = start = cut = len(text)
        notes = lines = 0
        while start:
            start = text.rfind(b"\n", 0, start - 1) + 1
            if text.count(b'"', start, end) % 2 and b'"' in text[max(start - 1000, 0) : start]:
                continue  # A cell of several lines.
            cells, end = next(split([text[start:end].decode()], self.sep), None), start
            if cells is None:
                break
            if not any(map(_is_filled, cells)):
                if every_row and len(cells or [""]) >= self.width:
                    break
            elif (is_note := self._is_note(cells, every_row=every_row)) is False:
                break
            else:
                lines += 1
                if is_note is None:
                    continue
            cut, notes = start, lines
        return text[:cut], notes


def _find_header(
    lines: Sequence[str], expected: Sequence[str], options: ReadOptions
) -> tuple[str, int, list[str]]:
    """The separator and the line that show the most expected names; of those, the widest."""
    wanted, first = set(map(fold, expected)), options.skip or 0
    best, best_score = (options.sep or ",", first, [""]), (0, 0, 0)
    for index in range(first, len(lines))[: _HEADER_LINES if options.skip is None else 1]:
        line = fold(lines[index])
        if best_score[0] and not any(name in line for name in wanted):
            continue
        for sep in options.sep or _SEPARATORS:
            cells = next(split(islice(lines, index, None), sep), [])
            matches = len(wanted.intersection(map(fold, cells)))
            filled = sum(map(bool, cells))
            score = (matches, len(cells), filled if matches else min(filled, 2))
            if score > best_score:
                best, best_score = (sep, index, cells), score
            if matches == len(wanted) > 1 and filled == len(cells):
                return best
    return best


def _height(cells: Sequence[str]) -> int:
    return 1 + sum(cell.count("\n") for cell in cells)


def find_layout(
    lines: Sequence[str], name: str, expected: Sequence[str], options: ReadOptions
) -> TableShape:
    """Study the first lines of a file."""
    if not any(map(_is_filled, lines)):
        raise ValueError(f"{name} is empty")
    sep, top, cells = _find_header(lines, expected, options)
    header, skip = [cell.strip() for cell in cells], top + _height(cells)
    if not set(map(fold, expected)) & set(map(fold, header)):
        if len(header) == 1 and len(expected) > 1:
            raise ValueError(
                f"{name} has no header with the column {expected[0]!r}; if its separator is"
                f" unusual, pass it as in {option('sep', ' ')}, and if the header is far down,"
                f" the lines above it as in {option('skip', 120)}"
            )
        if all(map(is_number, header)):
            raise ValueError(f"{name} has no header; add a first line that names its columns")
    below = list(islice(split(lines[skip:], sep), _SAMPLE_ROWS))
    rows = [row for row in below if any(row)][: options.nrows and options.nrows + _MAX_SUBHEADINGS]
    width = max(map(len, rows[:_COMPARED_ROWS]), default=len(header))
    while not header[-1] and len(header) > width:
        header.pop()  # Only the header ends with a separator.
    is_quoted = all(line[0] == '"' for line in lines[top : skip + 2])
    if is_quoted and {len(row) for row in rows} == {len(header) + 1} and any(r[-1] for r in rows):
        header.insert(0, "")  # R's write.table gives its row names no heading.
    rows = [row for row in rows if len(row) >= len(header)]
    width = len(rows[len(rows) // 2]) if rows and not rows[len(rows) // 2][-1] else len(header)
    shape = TableShape(sep, header, width, rows, ("", *MISSING, *(options.na or ())), skip)

    above = [next(split([line], sep), []) for line in lines[:top]]
    shape.notes = sum(any(map(_is_filled, cells)) for cells in above)
    if options.skip is None and any(map(shape.is_row, above)):
        raise ValueError(
            f"{name} has rows above the header on line {top + 1}; move the header up or, to leave"
            f" them out, pass {option('skip', top)}"
        )
    for cells in below[:_MAX_SUBHEADINGS]:
        shape.rows = rows[1:] if rows[:1] == [cells] else rows
        if any(cells):
            if not shape.is_heading(cells):
                break
            shape.notes, rows = shape.notes + 1, shape.rows
            shape.skip = skip + _height(cells)
        skip += _height(cells)
    shape.rows = rows
    shape.decimal = options.decimal or _decimal(shape, set(map(fold, expected)))
    return shape


def _decimal(shape: TableShape, wanted: set[str]) -> str | None:
    """The mark that the first rows show, in the columns in use or else in any."""
    used = [i for i, name in enumerate(shape.header) if fold(name) in wanted]
    cells = [row[position] for row in shape.rows for position in used]
    if shape.sep == "," and "," not in "".join(cells):
        return "."
    every = (cell.strip() for row in shape.rows for cell in row)
    return decimal_mark(map(str.strip, cells)) or decimal_mark(every)
