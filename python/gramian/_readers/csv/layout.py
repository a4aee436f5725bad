"""Finding the table in a CSV file: its separator, its header and where its rows start."""

from __future__ import annotations

import codecs
import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from gramian._readers.records import NUMBER_LIKE, fold

MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "\\N")

_SEPARATORS = ",;\t|"
# The header is looked for in this many rows, and the kinds of the columns judged from this many.
_HEADER_ROWS = 100
_SAMPLE_ROWS = 500

_TOTAL = re.compile(r"\W*(grand |sub-?)?(totals?|sum|summe|gesamt|totale|average|mean)\W*", re.I)


@dataclass(frozen=True)
class CsvOptions:
    """What settles an ambiguous file. None means that the file itself decides."""

    sep: str | None = None
    decimal: str | None = None
    skip: int | None = None
    encoding: str = "utf-8"
    na: Sequence[str] | None = None
    date_format: str | None = None
    totals: Literal["drop", "keep"] | None = None

    def __post_init__(self) -> None:
        if self.sep is not None and len(self.sep) != 1:
            raise ValueError(f"sep must be one character, not {self.sep!r}")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}")
        if self.skip is not None and self.skip < 0:
            raise ValueError(f"skip must be 0 or more, not {self.skip}")
        if self.totals not in (None, "drop", "keep"):
            raise ValueError(f"totals must be 'drop' or 'keep', not {self.totals!r}")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(f"{self.encoding!r} is not a known encoding") from None
        if self.na is not None:
            markers = [self.na] if isinstance(self.na, str | int | float) else self.na
            object.__setattr__(self, "na", tuple(map(str, markers)))


def option(name: str, value: object) -> str:
    """An option as it is written in Python and in the shell, for error messages."""
    return f"{name}={value!r} (--{name.replace('_', '-')} {value!r})"


@dataclass(frozen=True)
class TableShape:
    """The shape of one file's table, and its first rows."""

    sep: str
    header: list[str]
    skip: int
    """Rows above the first row of data, the header among them."""
    sample: list[Sequence[str]]
    """The first values of each column."""
    ends_with_total: bool
    """Whether the sample is the whole file and its last row is labelled as totals."""
    has_bare_rows: bool
    """Whether rows of bare separators stand among the first ones."""


def _rows(text: str, sep: str, skip: int) -> Iterator[list[str]]:
    reader = csv.reader(io.StringIO(text), delimiter=sep, skipinitialspace=sep != " ")
    try:
        yield from itertools.islice(reader, skip, None)
    except csv.Error:  # An unclosed quote, which reading the file will report with its line.
        return


def _find_header(
    text: str, expected: Sequence[str], options: CsvOptions
) -> tuple[str, int, list[str]]:
    """The separator and the row that show the most expected names; of those, the widest."""
    wanted = set(map(fold, expected))
    first = options.skip or 0
    candidates = _HEADER_ROWS if options.skip is None else 1
    best, best_score = (options.sep or ",", first, [""]), (0, 0, 0)
    for sep in options.sep or _SEPARATORS:
        for index, row in enumerate(itertools.islice(_rows(text, sep, first), candidates), first):
            matches = len(wanted.intersection(map(fold, row)))
            filled = sum(map(bool, row))
            score = (matches, len(row), filled if matches else min(filled, 2))
            if score > best_score:
                best, best_score = (sep, index, row), score
            if matches == len(wanted) > 1 and filled == len(row):
                return best
    return best


def _is_units_row(row: Sequence[str], below: Sequence[Sequence[str]], na: Sequence[str]) -> bool:
    """Whether a row has words, and no number, above at least two columns of numbers."""
    if any(NUMBER_LIKE.fullmatch(cell) for cell in row):
        return False
    words = [i for i, cell in enumerate(row) if cell.strip() not in na]
    numeric = [
        i for i in words if 2 * sum(bool(NUMBER_LIKE.fullmatch(r[i])) for r in below) > len(below)
    ]
    return len(numeric) >= 2


def find_layout(
    text: str, name: str, expected: Sequence[str], options: CsvOptions, *, whole: bool
) -> TableShape:
    """Study the first lines of a file, or all of them if `whole`."""
    if not text.strip():
        raise ValueError(f"{name} is empty")
    sep, position, header = _find_header(text, expected, options)
    header = [cell.strip() for cell in header]
    if not set(map(fold, expected)) & set(map(fold, header)):
        if len(header) == 1 and len(expected) > 1:
            raise ValueError(
                f"{name} has no header with the column {expected[0]!r}; if its separator is"
                f" unusual, pass it as in {option('sep', ' ')}, and if the header is far down,"
                f" the rows above it as in {option('skip', 120)}"
            )
        if all(NUMBER_LIKE.fullmatch(cell) for cell in header):
            raise ValueError(f"{name} has no header; add a first line that names its columns")
    below = list(itertools.islice(_rows(text, sep, position + 1), _SAMPLE_ROWS))
    while not header[-1] and len(header) > max(map(len, below), default=len(header)) > 0:
        header.pop()  # Only the header ends with a separator.
    width, skip = len(header), position + 1
    rows = [row[:width] for row in below if len(row) >= width and any(row)]
    markers = ("", *MISSING, *(options.na or ()))
    if rows and rows[0] == below[0][:width] and _is_units_row(rows[0], rows[1:20], markers):
        rows, skip = rows[1:], skip + 1
    sample: list[Sequence[str]] = list(zip(*rows, strict=True)) or [() for _ in header]
    ends_with_total = (whole and len(below) < _SAMPLE_ROWS and len(rows) > 1) and any(
        _TOTAL.fullmatch(column[-1]) and column.count(column[-1]) == 1 for column in sample
    )
    has_bare_rows = any(row and not any(row) for row in below)
    return TableShape(sep, header, skip, sample, ends_with_total, has_bare_rows)
