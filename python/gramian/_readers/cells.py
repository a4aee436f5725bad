"""From text to numbers, dates, booleans and labels. A cell that fits no rule is an error."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramian._data.labels import Labels, to_labels
from gramian._readers.dates import formatted_days, is_date, iso_days, recognised_days
from gramian._readers.options import ReadOptions, option
from gramian._readers.records import Column, Kind, Numbers, Place, to_numbers

MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "\\N")

# The patterns mean the same to Python and to Arrow.
_SPACES = " \u00a0\u202f\u2009"
_UNIT = "[A-Z]{0,2}[$¢-¥\u20a0-\u20c0]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|%"


def _number_pattern(decimal: str, thousands: str) -> str:
    """Digits in groups, with a sign or an accountant's brackets, and a currency or % sign."""
    group, gap = f"[{thousands}{_SPACES}'\u2019]", f"[{_SPACES}]*"
    whole = f"([0-9]+|[1-9][0-9]{{0,2}}({group}[0-9]{{2,3}})*{group}[0-9]{{3}})"
    digits = f"({whole}([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][-+]?[0-9]+)?"
    sign, before, after = "[-+\u2212]?", f"({_UNIT}){gap}", f"{gap}({_UNIT})"
    signed = rf"({sign}{digits}|\({digits}\))"
    amount = f"({before}{digits}|{digits}{after})"
    signed_amount = rf"{sign}{amount}|\({amount}\)"
    return f"^({before}{signed}|{signed}({after})?|{signed_amount}|[-+]?(?i:inf(inity)?|nan))$"


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
is_number = re.compile("|".join(_NUMBER.values())).match
# "12 kg", "<0.5", "9:30" or "2024m01". With more distinct values than this, they are no categories.
_is_quantity = re.compile(r"[-+(<>~]?\s?[\d.,:]*\d\)?\s?(\D{1,8}\d?|-?[mMwW]\d\d)?").fullmatch
_MAX_QUANTITY_LEVELS = 12
# The names of pandas' quarters and weeks are neither quantities nor dates.
_is_period = re.compile(r"\d{4}(Q[1-4]|-\d\d-\d\d/\d{4}-\d\d-\d\d)").fullmatch
# So many values tell what a column holds; dates take longer to recognise.
_JUDGED, _JUDGED_DATES = 500, 9
# So many labels of a column are remembered, to notice a second spelling of one.
_REMEMBERED_LABELS = 10_000
# Among such labels, NA may well be North America or Namibia.
_REGION_CODE = "^([A-Z]{2}|EMEA|APAC|LATAM)$"
_NEAR_DAYS = 100 * 365
_IF_CATEGORIES = "wrap the column in C() if it holds categories"


def _matches(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, pattern)


def _is_most(flags: Iterable[object]) -> bool:
    votes = list(map(bool, flags))
    return 2 * sum(votes) > len(votes)


def _without(array: pa.Array, marks: pa.Array) -> pa.Array:
    found = pc.is_in(array, marks)
    return pc.if_else(found, None, array) if found.true_count else array


def _parse(text: pa.Array, decimal: str) -> pa.Array:
    """Numbers written with this decimal mark; null for any other text."""
    text = pc.if_else(_matches(text, _NUMBER[decimal]), text, None)
    signed = pc.replace_substring_regex(text, "[(\u2212]", "-")
    thousands = ".,".replace(decimal, "")
    digits = pc.replace_substring_regex(signed, f"{_UNIT}|[){thousands}{_SPACES}'\u2019]", "")
    numbers = pc.replace_substring(digits, ",", ".").cast(pa.float64())
    return pc.if_else(pc.match_substring(text, "%"), pc.divide(numbers, 100), numbers)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that more of these cells can be read with, if there is one."""
    marked = [cell for cell in cells if "." in cell or "," in cell]
    point, comma = (sum(map(bool, map(re.compile(_NUMBER[m]).match, marked))) for m in ".,")
    if point == comma:
        return "." if any(re.match(r"\W?[$£]", cell) for cell in marked) else None
    return "." if point > comma else ","


def without_marks(array: pa.Array, na: Sequence[str] | None, decimal: str = ".") -> pa.Array:
    """Null where a value is one of the marks in `na`. Numbers match by value: -999 is -999.0."""
    if not na:
        return array
    dtype, types, marks = array.type, pa.types, pa.array(na, pa.string())
    if types.is_dictionary(dtype):
        missing = without_marks(array.dictionary, na).is_null().take(array.indices)
        indices = pc.if_else(missing, None, array.indices)
        return pa.DictionaryArray.from_arrays(indices, array.dictionary, ordered=dtype.ordered)
    numbers = pc.coalesce(_parse(marks, decimal), _parse(marks, ".")).drop_null()
    if types.is_integer(dtype) or types.is_floating(dtype) or types.is_decimal(dtype):
        values = to_numbers(array)
        missing = np.isin(values, to_numbers(numbers).astype(values.dtype))
    elif types.is_date(dtype) or types.is_timestamp(dtype):
        days = [day for mark in na if (day := iso_days(pa.array([mark]))) is not None]
        missing = np.isin(to_numbers(array), days)
    else:
        text = array.cast(pa.large_string())
        array, missing = text if types.is_string_view(dtype) else array, pc.is_in(text, marks)
        if len(numbers):
            missing = pc.or_(missing, pc.is_in(_parse(text, decimal), numbers))
    return pc.if_else(missing, None, array)


@dataclass
class _Column:
    """One column's latest batch, and what its cells so far have shown of how it is written."""

    name: str
    text: pa.Array
    place: Place
    orders: Sequence[str] = ("dm", "md")
    """Those of day and month that fit."""
    labels: pa.Array = field(default_factory=lambda: pa.array([], pa.string()))
    drops_zeros: bool = False
    """Whether its labels are numbers as programs print them, so that 3.0 is the level 3."""

    def refuse_any(self, values: pa.Array, problem: str, *, may_end: bool = False) -> None:
        """Name the first row that holds one of these values, if there are any."""
        if len(values):
            row = pc.is_in(pc.utf8_trim_whitespace(self.text), values).index(True).as_py()
            cell, above = self.text[row].as_py().strip(), self.place.start + row
            if may_end and above:
                problem += f". If the table ends above it, pass {option('nrows', above)}"
            raise ValueError(f"{self.place.row(row)}, column {self.name!r}: {cell!r} {problem}")


class Cells:
    """Reads the text columns of a CSV file or, if `typed`, of a frame or a binary file.

    `decimal` is the mark where it is known. If it is not, 1.234 is a fraction unless `wary`.
    """

    def __init__(
        self,
        options: ReadOptions,
        *,
        typed: bool = False,
        decimal: str | None = None,
        wary: bool = False,
    ) -> None:
        self._options, self._typed, self._wary = options, typed, wary
        self._decimal = options.decimal or decimal
        self._marks = ("", *MISSING, *(options.na or ()))
        self._columns: dict[str, _Column] = {}

    def present(self, cells: Iterable[str | None]) -> list[str]:
        """Those cells that mark no missing value, without the spaces around them."""
        return [cell for raw in cells if raw and (cell := raw.strip()) not in self._marks]

    def kind(self, name: str, text: pa.Array) -> Kind | None:
        """What most values are, so that a stray word cannot turn numbers into labels."""
        values = self.present(text[:_JUDGED].to_pylist())
        distinct = list(dict.fromkeys(values))
        if not values:
            return None
        spread = pa.array(distinct[:: len(distinct) // _JUDGED_DATES + 1])
        if spelling := self._options.date_format:
            days = formatted_days(spread, spelling)
            # 20240131 is a date, but 1999 or 123456 only happens to fit.
            is_near = "%m" in spelling and len(distinct[0]) > 5 and all(abs(days) < _NEAR_DAYS)
            if is_near if is_number(distinct[0]) else _is_most(np.isfinite(days)):
                return "date"
        if _is_most(map(is_number, distinct)) or _is_most(map(is_number, values)):
            return "number"
        if all(value.lower() in ("true", "false") for value in distinct):
            return "boolean"
        if all(map(_is_period, distinct)):
            return "label"
        if _is_most(map(is_date, spread.to_pylist())):
            return "date"
        many = len(distinct) > _MAX_QUANTITY_LEVELS
        return "number" if many and _is_most(map(_is_quantity, values)) else "label"

    def read(self, name: str, text: pa.Array, kind: Kind, place: Place) -> Column:
        """Convert one column of a batch. Numbers may have been read already."""
        column = self._columns[name] = self._columns.get(name) or _Column(name, text, place)
        column.text, column.place = text, place
        if kind == "label":
            return self._labels(column)
        if kind == "number":
            numbers = text if text.type == pa.float64() else self._numbers(column)
            return to_numbers(without_marks(numbers, self._options.na, self._decimal or "."))
        distinct = to_labels(self._clean(text))
        if kind == "date":
            values = self._days(column, distinct.values)
        else:
            words = pa.array(["false", "true", "0", "1"])
            values = to_numbers(pc.index_in(pc.utf8_lower(distinct.values), words)) % 2
            problem = f"is neither true nor false; correct it, or {_IF_CATEGORIES}"
            column.refuse_any(distinct.values.filter(np.isnan(values)), problem)
        return np.take(np.append(values, np.nan), distinct.codes)

    def _clean(self, text: pa.Array) -> pa.Array:
        return _without(pc.utf8_trim_whitespace(text), pa.array(self._marks))

    def _numbers(self, column: _Column) -> pa.Array:
        text = column.text
        if self._decimal is None and (marked := text.filter(_matches(text, "[.,]"))):
            self._decimal = decimal_mark(self.present(marked[:_JUDGED].to_pylist()))
            if not (self._decimal or self._wary or _matches(marked, ",").true_count):
                self._decimal = "."
            if not self._decimal:
                marked = self._clean(marked)
                column.refuse_any(
                    marked.filter(pc.not_equal(_parse(marked, "."), _parse(marked, ","))),
                    "could have a decimal mark or a thousands separator;"
                    f" pass {option('decimal', '.')} or {option('decimal', ',')}",
                )
        decimal = self._decimal or "."
        text = self._clean(text)
        if decimal == "." or not pc.match_substring(text, ".").true_count:
            plain = text if decimal == "." else pc.replace_substring(text, ",", ".")
            with suppress(pa.ArrowInvalid):  # Arrow is quicker at plain numbers.
                plain[:_JUDGED].cast(pa.float64())  # Failing on every value takes long.
                return plain.cast(pa.float64())
        numbers = _parse(text, decimal)
        if bad := text.filter(numbers.is_null()).drop_null():
            first, other = bad[0].as_py(), ".,".replace(decimal, "")
            if is_number(first):
                cure = f"if {other!r} is the decimal mark, pass {option('decimal', other)}"
            elif _is_quantity(first):
                cure = f"write it as a plain number, or {_IF_CATEGORIES}"
            else:
                how = "add it to na" if self._options.na else f"pass {option('na', first)}"
                cure = f"if it marks a missing value, {how}, or {_IF_CATEGORIES}"
            column.refuse_any(bad, f"is not a number; {cure}", may_end=not self._typed)
        if with_unit := text.filter(_matches(text, _UNIT)):
            found = re.findall(_UNIT, with_unit[0].as_py())[0]
            unit = self._options.units.setdefault(column.name, found)
            same = _matches(with_unit, f"(^|[^A-Z]){re.escape(unit)}")
            problem = f"is not in {unit} like the cells before it; convert them to one unit"
            column.refuse_any(with_unit.filter(pc.invert(same)), problem)
        return numbers

    def _days(self, column: _Column, text: pa.Array) -> Numbers:
        if spelling := self._options.date_format:
            days = formatted_days(text, spelling)
            if np.isnan(days).all() and (iso := iso_days(text)) is not None:
                return iso  # The format is meant for another column.
        elif (iso := iso_days(text)) is not None:
            return iso
        else:
            either = _matches(text, r"^\d\d?[-/ ]\d").true_count
            orders = column.orders if either else column.orders[:1]
            readings = {order: recognised_days(text, order) for order in orders}
            days = max(readings.values(), key=lambda days: np.isfinite(days).sum())
            fitting = {order: d for order, d in readings.items() if np.isfinite(d).all()}
            if len(fitting) > 1:
                column.refuse_any(
                    text.filter(fitting["dm"] != fitting["md"]),
                    "could have the day or the month first; pass its format, as in"
                    f" {option('date_format', '%d/%m/%Y')}",
                )
            elif either:
                column.orders = list(fitting)
        wanted = f"the format {spelling}" if spelling else "a known spelling with a 4-digit year"
        column.refuse_any(
            text.filter(np.isnan(days)),
            f"is not a date in {wanted}; correct it, or"
            f" pass its format, as in {option('date_format', '%d/%m/%y')} for 31/01/24,"
            f" or {_IF_CATEGORIES}",
        )
        return days

    def _labels(self, column: _Column) -> Labels:
        """Encode first and tidy the few distinct values, then join those that became equal."""
        na = self._options.na
        raw = to_labels(column.text)
        written = pc.utf8_trim_whitespace(raw.values)
        values = _without(written, pa.array(["", *(MISSING if na is None else ())]))
        values = without_marks(values, na, self._decimal or ".")
        if pc.string_is_ascii(values).false_count:
            # Arrow's own utf8_normalize decomposes instead, at least up to version 25.
            composed = [v and unicodedata.normalize("NFC", v) for v in values.to_pylist()]
            values = pa.array(composed, values.type)
        known, is_first = column.labels, not column.labels
        if len(known) < _REMEMBERED_LABELS:
            new = values[:_REMEMBERED_LABELS].drop_null()
            known = column.labels = pa.concat_arrays([known, new]).unique()
        first = known[:_JUDGED].to_pylist()
        if na is None and (not first or _is_most(re.match(_REGION_CODE, v) for v in first)):
            column.refuse_any(
                written.filter(pc.equal(written, "NA")),
                f"could be a code or a missing value; pass {option('na', '')} to keep it or"
                f" {option('na', 'NA')} to drop it",
            )
        numeric = all(map(is_number, first))
        if numeric and is_first:
            printed = r"-?\d+([.,]00?)?", r"-?\d+(\.0|\.\d*[1-9])?"
            column.drops_zeros = any(all(re.fullmatch(p, v) for v in first) for p in printed)
        if numeric and first:
            mark = f"[{self._decimal or '.'}]"
            bare = pc.replace_substring_regex(known, rf"{mark}0+$|({mark}\d*[1-9])0+$", r"\1")
            if len(bare.unique()) < len(bare):
                alike = known.filter(pc.equal(bare, Counter(bare.to_pylist()).most_common(1)[0][0]))
                column.refuse_any(
                    alike[1:],
                    f"is also spelled {alike[0].as_py()!r}; write them alike or, if they differ,"
                    " pass a frame that holds the column as text",
                )
            if column.drops_zeros:
                values = pc.replace_substring_regex(values, "[.,]00?$", "")
        elif all(value.lower() in ("true", "false") for value in first):
            truths = _matches(values, "(?i)^(true|false)$")
            values = pc.if_else(truths, pc.utf8_capitalize(values), values)
        if values.equals(raw.values):
            return Labels(raw.codes, values, numeric=numeric)
        tidy = to_labels(values)
        return Labels(np.append(tidy.codes, np.int32(-1))[raw.codes], tidy.values, numeric=numeric)
