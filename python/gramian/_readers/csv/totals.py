"""Noticing rows that total the others, by their label or by their values."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby, product
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gramian._readers.csv.splitting import rows_matching
from gramian._readers.records import Numbers, Records

_TOTAL = r"(?i)^\W*((grand )?totals?|sum|summe|gesamt(summe)?|totale)\W*$|\bsub-?totals?\b"
_GROUP_TOTAL = r"\w Total$"  # As spreadsheets label them.
_AVERAGE = r"(?i)^\W*(average|mean)\W*$"

# A total is this close to the sum of values, which may have been rounded.
_TOLERANCE = 1e-3
# The most that a match may owe to chance: in the first or last row, and in any other.
_CHANCE_AT_ENDS, _CHANCE = 1e-2, 1e-4
# A value that is not twice the size of its terms is that much likelier to match by chance.
_ORDINARY = 100
# A value this close to one of its terms says nothing of the others.
_LIKE = 0.1
# So many columns are followed, through so many groups. More would take time.
_COLUMNS, _GROUPS = 16, 12
# The first _KEPT rows are kept, and any that holds over 1 / _KEPT of its column so far.
_KEPT = 5000
# So many values of a column show the unit that it counts in.
_UNIT_SAMPLE = 100


def labelled_totals(text: pa.Array) -> NDArray[np.intp]:
    """The rows whose label says that they sum up others."""
    hint = "(?i)total|sum|gesamt|average|mean"
    if not len(suspects := rows_matching(text, hint, hint)):
        return suspects
    totals, groups, averages = (rows_matching(text, p) for p in (_TOTAL, _GROUP_TOTAL, _AVERAGE))
    # A label that recurs, as Average does among grades, is a category.
    once = [rows for rows in (groups, averages) if len(text.take(rows).unique()) == len(rows)]
    return np.unique(np.concatenate([totals, *once]))


class _Match(NamedTuple):
    row: int
    chance: float
    column: str


class _Column:
    """The rows that could be totals, their values, and the sum of all values above each."""

    def __init__(self) -> None:
        self.rows, self.values, self.above = np.empty((3, 0))
        self.total = self._size = 0.0

    def add(self, values: Numbers, start: int) -> None:
        if math.isnan(total := values.sum()):
            total = (values := np.where(np.isnan(values), 0, values)).sum()
        sizes = np.abs(values)
        self._size += sizes.sum()
        kept = sizes > self._size / _KEPT
        kept[: max(_KEPT - start, 0)] = True
        if len(rows := np.flatnonzero(kept)):
            above = self.total + np.append(0, values[: rows[-1]].cumsum())[rows]
            self.rows = np.append(self.rows, start + rows)
            self.values = np.append(self.values, values[rows])
            self.above = np.append(self.above, above)
        self.total += total

    def chance(self, value: float, total: float) -> float:
        """That a value would come this close to a sum. Small counts often do."""
        if not abs(value - total) < _TOLERANCE * abs(value):
            return math.inf
        first = np.clip(self.values[self.values != 0][:_UNIT_SAMPLE], -1e12, 1e12)
        unit = np.gcd.reduce(np.round(first * 1e6).astype(np.int64)) / 1e6
        return float(max(abs(value - total), unit) / abs(value))

    def grand_total(self) -> Iterator[tuple[int, float]]:
        sizes = np.abs(self.values)
        if np.count_nonzero(sizes >= sizes.max(initial=0) / 2) == 1:
            row, value = self.rows[sizes.argmax()], self.values[sizes.argmax()]
            yield int(row), self.chance(value, self.total - value)

    def subtotals(self, first: int, on_top: bool) -> Iterator[tuple[int, float]]:
        """Cut the rows from `first` on into groups, each with its sum above or below it, for as
        long as that works."""
        values, above = self.values, np.append(self.above, self.total)
        seen: set[float] = set()
        done = values[:first].sum()  # The sum of the rows above this group.
        while first < len(values) and len(seen) < _GROUPS:
            # For each row: the sum of a group that ends above it, and what that would have to be.
            sums = above[first + 1 :] - done - values[first] if on_top else above[first:-1] - done
            wanted = values[first] if on_top else values[first:]
            count = int((errors := np.abs(sums - wanted)).argmin())
            at, terms = first if on_top else first + count, values[first + on_top :][:count]
            chance = self.chance(values[at], sums[count])
            if chance == math.inf or values[at] in seen:  # A pattern that repeats proves nothing.
                return
            if not np.isclose(terms, values[at], _LIKE, 0).any():  # Nor do neighbours, as years.
                odds = 1 if abs(values[at]) > 2 * np.abs(terms).max(initial=0) else _ORDINARY
                tries = np.count_nonzero(errors < np.abs(wanted) / 2)
                yield int(self.rows[at]), float(odds * tries * chance)
            seen.add(values[at])
            first, done = first + count + 1, done + sums[count] + values[at]


class Totals:
    """Follows the columns of numbers through one file."""

    def __init__(self, names: list[str]) -> None:
        self._columns = {name: _Column() for name in names[:_COLUMNS]}
        self._rows = 0

    @np.errstate(all="ignore")  # Infinite values are refused later.
    def add(self, batch: Records) -> None:
        for name, column in self._columns.items():
            column.add(np.asarray(batch.columns[name]), self._rows)
        self._rows += batch.rows

    @np.errstate(all="ignore")
    def _matches(self, find: Callable[[_Column], Iterator[tuple[int, float]]]) -> list[_Match]:
        """What is found in all columns, from the top down and then the clearest first."""
        found = ((*match, name) for name, column in self._columns.items() for match in find(column))
        return sorted(match for match in map(_Match._make, found) if match.chance < 1)

    def of_all_rows(self) -> _Match | None:
        """The row that is the sum of all others."""
        for row, group in groupby(self._matches(_Column.grand_total), lambda match: match.row):
            limit = _CHANCE_AT_ENDS if row in (0, self._rows - 1) else _CHANCE
            found = list(group)
            if math.prod(match.chance for match in found) <= limit:
                return found[0]
        return None

    def of_group(self) -> _Match | None:
        """The first row that is the sum of the rows beside it."""
        for first, on_top in product((0, 1), (False, True)):  # Row 0 may be a grand total.
            found = self._matches(partial(_Column.subtotals, first=first, on_top=on_top))
            if math.prod(match.chance for match in found) <= _CHANCE:
                return found[0]
        return None
