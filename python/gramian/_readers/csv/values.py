"""From the text of CSV cells to numbers, dates and labels. A cell that fits no rule is an error."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramian._data.labels import Labels, to_labels
from gramian._readers.csv.layout import MISSING, CsvOptions, TableShape, option
from gramian._readers.csv.reader import connect
from gramian._readers.records import (
    NUMBER_LIKE,
    Column,
    Kind,
    Numbers,
    Place,
    to_numbers,
)

_SPACES = " '\u00a0\u202f\u2009\u2019"


def _number_pattern(decimal: str, thousands: str) -> str:
    group = f"[{thousands}{_SPACES}]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}})"
    return rf"^[-+\x{{2212}}]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?$"


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_ANY_NUMBER = "|".join(_NUMBER.values())
_QUANTITY = r"^[-+(]?\p{Sc}?\s?[-+]?[\d.,]*\d\)?\s?(\D{1,8}\d?)?$"
# A column of "12 kg" or "$5" with more distinct values than this is measurements, not categories.
_MAX_QUANTITY_LEVELS = 12

# The distinct values of a batch that tell whether its labels are numbers, booleans or codes.
_JUDGED_LABELS = 1000
# Among such labels, NA may well be North America or Namibia.
_REGION_CODE = r"^([A-Z]{2}|EMEA|APAC|LATAM)$"

_BOOLEANS = pa.array(["false", "true"])
_DATE_SHAPE = r"^(\d{1,4}[-/. ]\w{1,9}[-/. ]\d{2,4}|\d{4}[-/]\d+[-/]\d|\pL{3,9} \d{1,2},? \d{4})"
_SURE_DATE = r"^((19|20)\d\d[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](19|20)\d\d)(\D|$)"
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_EITHER_ORDER = (
    "%d.%m.%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%B %d, %Y",
)
_DAY_FIRST = ("%d/%m/%y", "%d/%m/%Y", "%d-%m-%Y")
_MONTH_FIRST = ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y")


def _matches(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, pattern)


def _is_most(flags: pa.Array) -> bool:
    return bool(2 * flags.true_count > len(flags))


def _cast(text: pa.Array, dtype: pa.DataType) -> Numbers | None:
    try:
        return to_numbers(text.cast(dtype))
    except pa.ArrowInvalid:
        return None


def _respell(text: pa.Array, decimal: str) -> pa.Array:
    """Numbers written with this decimal mark, as Arrow reads them; null for any other text."""
    thousands = "," if decimal == "." else "."
    valid = pc.if_else(_matches(text, _NUMBER[decimal]), text, None)
    digits = pc.replace_substring_regex(valid, f"[{thousands}{_SPACES}]", "")
    return pc.replace_substring(pc.replace_substring(digits, ",", "."), "\u2212", "-")


def _days(text: pa.Array, formats: Sequence[str], *, iso: bool) -> pa.Array:
    """Days since 1970 by the first format that fits; null where none does."""
    parsed = "try_strptime(cell, $formats)"
    if iso:
        year_first = r"regexp_matches(cell, '^\d{4}[-/]')"
        parsed = f"CASE WHEN {year_first} THEN TRY_CAST(cell AS TIMESTAMPTZ) ELSE {parsed} END"
    with connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        connection.register("cells", pa.table({"cell": text}))
        query = f"SELECT epoch({parsed}) / 86400 FROM cells"
        table = connection.sql(query, params={"formats": list(formats)}).to_arrow_table()
    return table.column(0).combine_chunks()


def _with_times(dates: Sequence[str]) -> list[str]:
    return [date + time for time in _TIMES for date in (*dates, "%d.%m.%y", *_EITHER_ORDER)]


@dataclass
class CellReader:
    """Reads the cells of one file, with the conventions that its first rows show."""

    layout: TableShape
    options: CsvOptions
    used: Sequence[int]
    """The positions of the columns that will be read."""

    def __post_init__(self) -> None:
        chosen = MISSING if self.options.na is None else self.options.na
        self._label_markers = pa.array(["", *chosen])
        self._markers = pa.array(["", *chosen, *MISSING])
        self._date_orders: dict[str, Sequence[str]] = {}
        # Whether a column of labels began as numbers or as booleans, which have several spellings.
        self._spellings: dict[int, tuple[bool, bool]] = {}

    def clean(self, text: pa.Array, *, labels: bool = False) -> pa.Array:
        """Cells without the spaces around them; null where they mark a missing value."""
        text = pc.utf8_trim_whitespace(text)
        missing = pc.is_in(text, self._label_markers if labels else self._markers)
        return pc.if_else(missing, None, text) if missing.true_count else text

    def sample(self, positions: Sequence[int]) -> pa.Array:
        """The first values of some columns, as one array without gaps."""
        cells = [cell for position in positions for cell in self.layout.sample[position]]
        return self.clean(pa.array(cells, pa.string())).drop_null()

    def kind(self, values: pa.Array) -> Kind:
        """What most of these values are, so that a stray word cannot turn numbers into labels."""
        distinct = values.unique()
        if _is_most(_matches(values, _ANY_NUMBER)) or _is_most(_matches(distinct, _ANY_NUMBER)):
            return "number"
        if pc.is_in(pc.utf8_lower(values), _BOOLEANS).false_count == 0:
            return "boolean"
        if self.options.date_format:
            if _is_most(_days(values, [self.options.date_format], iso=False).is_valid()):
                return "date"
        elif _is_most(_matches(values, _SURE_DATE)):
            return "date"
        elif _is_most(_matches(values, _DATE_SHAPE)):
            formats = _with_times(_DAY_FIRST + _MONTH_FIRST)
            if _is_most(_days(values, formats, iso=True).is_valid()):
                return "date"
        many = len(distinct) > _MAX_QUANTITY_LEVELS
        return "number" if many and _is_most(_matches(values, _QUANTITY)) else "label"

    @cached_property
    def _decimal(self) -> str | None:
        """The decimal mark, or None if the first rows leave it open."""
        if self.options.decimal:
            return self.options.decimal
        used = self.sample(self.used)
        if self.layout.sep == "," and not pc.match_substring(used, ",").true_count:
            return "."
        for values in (used, self.sample(range(len(self.layout.header)))):
            point, comma = (_matches(values, _NUMBER[mark]).true_count for mark in ".,")
            if point != comma:
                return "." if point > comma else ","
        has_commas = _matches(used, r"^[-+]?\d+,\d+$").true_count
        return None if has_commas or self.layout.sep == ";" else "."

    @property
    def has_plain_numbers(self) -> bool:
        """Whether a cell that reads as a number in SQL means that number."""
        markers = self.options.na or ()
        return self._decimal == "." and not any(map(NUMBER_LIKE.fullmatch, markers))

    def _refuse(
        self, name: str, text: pa.Array, bad: pa.Array, place: Place, problem: str
    ) -> NoReturn:
        row = pc.index(bad, True).as_py()
        raise ValueError(f"{place.row(row)}, column {name!r}: {text[row].as_py()!r} {problem}")

    def _plain_numbers(self, text: pa.Array) -> Numbers | None:
        """The quick way, for cells without thousands separators."""
        if self._decimal == ",":
            if pc.match_substring(text, ".").true_count:
                return None
            text = pc.replace_substring(text, ",", ".")
        return _cast(text, pa.float64() if self._decimal else pa.int64())

    def _numbers(self, name: str, text: pa.Array, place: Place) -> Numbers:
        if pa.types.is_floating(text.type):
            return to_numbers(text)
        text = self.clean(text)
        if (numbers := self._plain_numbers(text)) is not None:
            return numbers
        if self._decimal:
            spelled = _respell(text, self._decimal)
        else:
            point, comma = _respell(text, "."), _respell(text, ",")
            if (differ := pc.not_equal(point, comma)).true_count:
                problem = (
                    "could have a decimal mark or a thousands separator;"
                    f" pass {option('decimal', '.')} or {option('decimal', ',')}"
                )
                self._refuse(name, text, differ, place, problem)
            spelled = pc.coalesce(point, comma)
        bad = pc.and_(text.is_valid(), spelled.is_null())
        if not bad.true_count:
            return to_numbers(spelled.cast(pa.float64()))
        first = text.filter(bad)[:1]
        if _matches(first, _ANY_NUMBER).true_count:
            other = "," if self._decimal == "." else "."
            fix = f"if {other!r} is the file's decimal mark, pass {option('decimal', other)}"
        else:
            fix = (
                f"correct it, or pass {option('na', first[0].as_py())} if it marks a missing"
                " value, or wrap the column in C() if it holds categories"
            )
        self._refuse(name, text, bad, place, f"is not a number; {fix}")

    def _dates(self, name: str, text: pa.Array, place: Place) -> Numbers:
        text = self.clean(text)
        if self.options.date_format:
            days = _days(text, [self.options.date_format], iso=False)
        else:
            order = self._date_orders.get(name, _DAY_FIRST)
            days = _days(text, _with_times(order), iso=True)
            if name not in self._date_orders and _matches(text, r"^\d\d?[-/]\d").true_count:
                swapped = _days(text, _with_times(_MONTH_FIRST), iso=True)
                if swapped.null_count < days.null_count:
                    self._date_orders[name], days = _MONTH_FIRST, swapped
                elif swapped.null_count > days.null_count:
                    self._date_orders[name] = _DAY_FIRST
                elif (differ := pc.not_equal(days, swapped)).true_count:
                    problem = (
                        "could have the day or the month first; pass its format as in"
                        f" {option('date_format', '%d/%m/%Y')}"
                    )
                    self._refuse(name, text, differ, place, problem)
        if (
            bad := pc.and_(text.is_valid(), pc.invert(pc.is_finite(days).fill_null(False)))
        ).true_count:
            problem = (
                f"is not a date; pass its format as in {option('date_format', '%d/%m/%Y')},"
                " or wrap the column in C() if it holds categories"
            )
            self._refuse(name, text, bad, place, problem)
        return to_numbers(days)

    def _booleans(self, name: str, text: pa.Array, place: Place) -> Numbers:
        text = self.clean(text)
        words = pa.concat_arrays([_BOOLEANS, pa.array(["0", "1"])])
        found = pc.index_in(pc.utf8_lower(text), words)
        if (bad := pc.and_(text.is_valid(), found.is_null())).true_count:
            problem = "is neither true nor false; wrap the column in C() if it holds categories"
            self._refuse(name, text, bad, place, problem)
        return to_numbers(found) % 2

    def _labels(self, name: str, position: int, text: pa.Array, place: Place) -> Labels:
        """Encode first and tidy the few distinct values, then join those that became equal."""
        raw = to_labels(text)
        values = self.clean(raw.values, labels=True)
        if pc.string_is_ascii(values).false_count:
            # Arrow's own utf8_normalize decomposes instead, at least up to version 25.
            composed = [v and unicodedata.normalize("NFC", v) for v in values.to_pylist()]
            values = pa.array(composed, values.type)
        first = values[:_JUDGED_LABELS].drop_null()
        unsure = self.options.na is None and pc.equal(raw.values, "NA").true_count
        if unsure and _is_most(_matches(first, _REGION_CODE)):
            problem = (
                f"could be a code like the others or a missing value; pass {option('na', '')} to"
                f" keep it or {option('na', 'NA')} to drop it"
            )
            self._refuse(name, text, pc.equal(text, "NA"), place, problem)
        numeric = _matches(first, _ANY_NUMBER).false_count == 0
        if position not in self._spellings and len(first):
            truths = pc.is_in(pc.utf8_lower(first), _BOOLEANS)
            self._spellings[position] = (numeric, truths.false_count == 0)
        as_numbers, as_booleans = self._spellings.get(position, (False, False))
        if as_numbers:
            values = pc.replace_substring_regex(values, r"^(-?\d+)[.,]00?$", r"\1")
        elif as_booleans:
            truth = pc.is_in(pc.utf8_lower(values), _BOOLEANS)
            values = pc.if_else(truth, pc.utf8_capitalize(values), values)
        if values.equals(raw.values):
            return Labels(raw.codes, values, numeric=numeric)
        tidy = to_labels(values)
        return Labels(np.append(tidy.codes, np.int32(-1))[raw.codes], tidy.values, numeric=numeric)

    def read(self, name: str, position: int, kind: Kind, text: pa.Array, place: Place) -> Column:
        """Convert one column of a batch."""
        if kind == "label":
            return self._labels(name, position, text, place)
        convert = {"number": self._numbers, "date": self._dates, "boolean": self._booleans}[kind]
        return convert(name, text, place)
