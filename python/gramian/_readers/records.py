"""A run of rows in the one form that formulas work on, whatever they were read from."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gramian._data.labels import Labels, to_labels

Kind: TypeAlias = Literal["number", "boolean", "date", "label"]
Numbers: TypeAlias = NDArray[np.floating]

# Rows read at a time: more spread the fixed cost of a batch, fewer take less memory.
_CELLS_PER_BATCH = 1 << 21
_MIN_BATCH_ROWS = 1 << 12

NUMBER_LIKE = re.compile(r"\s*[-+]?[\d.,]*\d(e[-+]?\d+)?\s*", re.IGNORECASE)

_TICKS_PER_DAY = {"s": 86400, "ms": 86400e3, "us": 86400e6, "ns": 86400e9}
_PLAIN_NUMBERS = pa.float64().id, pa.int64().id
_DAYS_PER_MONTH = 30.0  # As SQL counts an interval.


Column: TypeAlias = Numbers | Labels


@dataclass(frozen=True)
class Place:
    """Where a batch starts. `file` is empty for rows that came from memory."""

    file: str = ""
    start: int = 0
    kept: NDArray[np.intp] | None = None
    """The rows' distances from the start, if only some were selected."""

    def after(self, rows: int) -> Place:
        if self.kept is None:
            return Place(self.file, self.start + rows)
        return Place(self.file, self.start, self.kept[rows:])

    def row(self, index: int) -> str:
        """Name a row of the batch: from 1 in a file, from 0 in a frame."""
        row = self.start + int(index if self.kept is None else self.kept[index])
        return f"{self.file}, data row {row + 1}" if self.file else f"row {row}"


@dataclass(frozen=True)
class Records:
    """Columns by name. Booleans are 0 and 1, dates are days since 1970, and gaps are NaN."""

    columns: Mapping[str, Column]
    rows: int
    place: Place
    skipped: int = 0
    """Lines of notes or totals that a file had around these rows."""
    naive: frozenset[str] = frozenset()
    """The dates that are known to have come without a time zone."""
    stored: Mapping[str, pa.Array] = field(default_factory=dict)
    """Some columns of dates and whole numbers as they were read, before floats rounded them."""

    def take(self, rows: NDArray[np.intp] | slice) -> Records:
        """Some rows of a batch that still has all of its own, or a run of any batch's rows."""
        columns = {name: column[rows] for name, column in self.columns.items()}
        if isinstance(rows, slice):
            count, place = rows.stop - rows.start, self.place.after(rows.start)
            stored = {name: array[rows] for name, array in self.stored.items()}
        else:
            count, place = len(rows), replace(self.place, kept=rows)
            stored = {name: array.take(rows) for name, array in self.stored.items()}
        return replace(self, columns=columns, rows=count, place=place, stored=stored)

    @cached_property
    def finite(self) -> frozenset[str]:
        """Columns that are known to hold neither a gap nor an infinity."""
        return frozenset(
            name
            for name, column in self.columns.items()
            if (column.full if isinstance(column, Labels) else np.isfinite(column).all())
        )

    def labels(self, name: str) -> Labels:
        column = self.columns[name]
        return column if isinstance(column, Labels) else to_labels(column)


def batch_rows(columns: int) -> int:
    """How many rows of this many columns to handle at a time."""
    return max(_MIN_BATCH_ROWS, _CELLS_PER_BATCH // max(columns, 4))


def fold(name: str) -> str:
    """What is left of a column name without its letter case and the spaces around it."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def find_column(name: str, header: Sequence[str], where: str) -> int:
    """The position of a column. An exact match wins over one in another letter case."""
    if header.count(name) == 1:
        return header.index(name)
    found = [i for i, other in enumerate(header) if fold(other) == fold(name)]
    if len(found) > 1:
        raise ValueError(f"{where} has {len(found)} columns named {name!r}; rename all but one")
    if found:
        return found[0]
    if close := difflib.get_close_matches(name, header, n=1):
        spelling = close[0] if close[0].isidentifier() else f"`{close[0]}`"
        raise ValueError(f"{where} has no column {name!r}; did you mean {spelling}?")
    listed = ", ".join(map(repr, header[:12])) + (", ..." if len(header) > 12 else "")
    raise ValueError(f"{where} has no column {name!r}; its columns are {listed}")


def has_column(name: str, others: Sequence[str], header: Sequence[str]) -> bool:
    """In any letter case, unless that is the exact name of one of the `others`."""
    return name in header or fold(name) in map(fold, set(header).difference(others))


def kind_of(name: str, dtype: pa.DataType) -> Kind | None:
    """How a formula reads a column of this type, or None if the type does not say."""
    types = pa.types
    if dtype.id in _PLAIN_NUMBERS:
        return "number"
    if types.is_null(dtype):
        return None
    if types.is_boolean(dtype):
        return "boolean"
    if types.is_date(dtype) or types.is_timestamp(dtype) or types.is_duration(dtype):
        return "date"
    if types.is_interval(dtype):
        return "date"
    if types.is_integer(dtype) or types.is_floating(dtype) or types.is_decimal(dtype):
        return "number"
    if types.is_nested(dtype):
        raise ValueError(f"column {name!r} holds {dtype}, which a formula cannot use")
    return "label"


def number_like(labels: Labels) -> NDArray[np.bool_]:
    """Which values are spelled as numbers."""
    return np.array([bool(NUMBER_LIKE.fullmatch(name)) for name in labels.names], bool)


def first_word(labels: Labels) -> tuple[int, str] | None:
    """The first row whose value is not spelled as a number, and that value."""
    rows = np.flatnonzero(np.append(~number_like(labels), False)[labels.codes])
    return (int(rows[0]), labels.names[labels.codes[rows[0]]]) if len(rows) else None


def to_numbers(array: pa.Array) -> Numbers:
    """Numbers, booleans or dates as floats. float32 stays so, since rank depends on rounding."""
    dtype = array.type
    if dtype.id == _PLAIN_NUMBERS[0]:
        return np.asarray(array.to_numpy(zero_copy_only=False))
    if pa.types.is_date(dtype):
        return to_numbers(array.cast(pa.date32()).cast(pa.int32()))
    if pa.types.is_timestamp(dtype) or pa.types.is_duration(dtype):
        return to_numbers(array.cast(pa.int64())) / _TICKS_PER_DAY[dtype.unit]
    if pa.types.is_interval(dtype):
        parts = np.frombuffer(array.buffers()[1], "i4,i4,i8", len(array), 16 * array.offset)
        days = _DAYS_PER_MONTH * parts["f0"] + parts["f1"] + parts["f2"] / _TICKS_PER_DAY["ns"]
        return np.where(array.is_valid(), days, np.nan)
    if pa.types.is_decimal(dtype):  # The direct cast is not correctly rounded.
        array = array.cast(pa.string())
    whole = pa.types.is_integer(dtype) and len(array) and not array.null_count
    # Integers beyond 2⁵³, such as times in nanoseconds, stay so: the core reads them exactly.
    if not (pa.types.is_floating(dtype) or (whole and abs(array[0].as_py()) > 2**53)):
        array = array.cast(pa.float64(), safe=False)
    numbers: Numbers = array.to_numpy(zero_copy_only=False)
    return numbers
