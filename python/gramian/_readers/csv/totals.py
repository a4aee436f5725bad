"""Noticing rows that total the others, by their label or by their values."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gramian._readers.csv.splitting import rows_matching
from gramian._readers.records import Numbers, Records

_TOTAL = r"(?i)^\W*((grand )?totals?|sum|summe|gesamt(summe)?|totale)\W*$|\bsub-?totals?\b"
_GROUP_TOTAL = r"\w Total$"  # As spreadsheets label them.
_AVERAGE = r"(?i)^\W*(average|mean)\W*$"

# A total is this close to the sum of at least so many values, which may have been rounded.
_TOLERANCE = 1e-3
_MIN_TERMS = 3
# The most that a match may owe to chance: in the first or last row, and in any other.
_CHANCE_AT_ENDS, _CHANCE = 1e-2, 1e-4
# So many values of a column show the unit that it counts in.
_UNIT_SAMPLE = 100
# A total above its group, or below a grand total, is looked for in so many rows and columns.
_TOP_ROWS, _TOP_COLUMNS = 5000, 8


def labelled_totals(text: pa.Array) -> NDArray[np.intp]:
    """The rows whose label says that they sum up others."""
    hint = "(?i)total|sum|gesamt|average|mean"
    if not len(suspects := rows_matching(text, hint, hint)):
        return suspects
    totals, groups, averages = (rows_matching(text, p) for p in (_TOTAL, _GROUP_TOTAL, _AVERAGE))
    # A label that recurs, as Average does among grades, is a category.
    once = [rows for rows in (groups, averages) if len(text.take(rows).unique()) == len(rows)]
    return np.unique(np.concatenate([totals, *once]))


@dataclass
class _Column:
    """A total stands out: it is over twice the size of the values that it sums."""

    total: float = 0.0
    terms: int = 0
    largest: float = 0.0
    first: Numbers = field(default_factory=lambda: np.empty(0))
    peak: tuple[int, float] | None = None
    """The row and the value that stand out from all others so far."""

    def chance(self, value: float, total: float) -> float:
        """That an ordinary value would come this close to a sum. Small counts often do."""
        if not abs(value - total) < _TOLERANCE * abs(value):
            return 1.0
        millionths = np.round(np.clip(self.first, -1e12, 1e12) * 1e6).astype(np.int64)
        unit = np.gcd.reduce(millionths) / 1e6
        return min(float(max(abs(value - total), unit) / abs(value)), 1.0)

    def add(self, values: Numbers, start: int) -> dict[int, float]:
        """Gives the chance for each row that stands out from those above, as their sum would."""
        chances, total = {}, float(values.sum())
        if math.isnan(total):
            values = np.where(np.isnan(values), 0, values)
            total = float(values.sum())
        if len(self.first) < _UNIT_SAMPLE:
            self.first = np.append(self.first, values[values != 0][:_UNIT_SAMPLE])
        top = max(values.max(), -values.min())
        if top > 2 * self.largest:
            sizes = np.abs(values[: np.abs(values).argmax() + 1])
            above = np.maximum.accumulate(np.append(self.largest, sizes[:-1]))
            for row in np.flatnonzero(sizes > 2 * above).tolist():
                self.peak = start + row, float(values[row])
                if self.terms + np.count_nonzero(values[:row]) >= _MIN_TERMS:
                    chances[start + row] = self.chance(values[row], self.total + values[:row].sum())
        if self.peak:
            rivals = np.count_nonzero(np.abs(values) >= abs(self.peak[1]) / 2)
            self.peak = self.peak if rivals == (self.peak[0] >= start) else None
        if self.terms <= _MIN_TERMS:
            self.terms += int(np.count_nonzero(values))
        self.total, self.largest = self.total + total, max(self.largest, top)
        return chances


class Totals:
    """Follows the columns of numbers through one file."""

    def __init__(self, names: list[str]) -> None:
        self._columns = {name: _Column() for name in names}
        self._rows = 0
        # For a row and the first and last of those that it may sum, each column's chance.
        self._groups: dict[tuple[int, ...], dict[str, float]] = defaultdict(dict)

    @np.errstate(all="ignore")  # Infinite values are refused later.
    def add(self, batch: Records) -> None:
        for position, (name, column) in enumerate(self._columns.items()):
            values = np.asarray(batch.columns[name])
            for row, chance in column.add(values, self._rows).items():
                self._groups[row, 0, row - 1][name] = chance
            if not self._rows and position < _TOP_COLUMNS and batch.rows > _MIN_TERMS + 1:
                self._study_top(name, np.nan_to_num(values[:_TOP_ROWS]))
        self._rows += batch.rows

    def _study_top(self, name: str, values: Numbers) -> None:
        for row, chance in _Column().add(values[1:], 1).items():
            self._groups[row, 1, row - 1][name] = chance
        for row in 0, 1:
            value, below = values[row], values[row + 1 :]
            terms = int(np.abs(below.cumsum() - value).argmin()) + 1
            if terms >= _MIN_TERMS and abs(value) > 2 * np.abs(below[:terms]).max():
                chance = self._columns[name].chance(value, below[:terms].sum())
                self._groups[row, row + 1, row + terms][name] = chance

    def _first(self, chances: dict[tuple[int, ...], dict[str, float]]) -> tuple[int, str] | None:
        for (row, *group), of_row in sorted(chances.items()):
            is_end = not group and row in (0, self._rows - 1)
            tries = group[1] - row if group and group[1] > row else 1  # A run could end anywhere.
            if tries * math.prod(of_row.values()) <= (_CHANCE_AT_ENDS if is_end else _CHANCE):
                return row, min(of_row, key=of_row.__getitem__)
        return None

    def of_group(self) -> tuple[int, str] | None:
        """The first row that is the sum of a run of rows beside it, and a column that shows it."""
        return self._first(self._groups)

    def of_all_rows(self) -> tuple[int, str] | None:
        """The row that is the sum of all others, and a column that shows it."""
        chances: dict[tuple[int, ...], dict[str, float]] = defaultdict(dict)
        for name, column in self._columns.items():
            if column.peak and column.terms > _MIN_TERMS:
                row, value = column.peak
                chances[row,][name] = column.chance(value, column.total - value)
        return self._first(chances)
