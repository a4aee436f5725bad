"""One regression for each value of some columns, in one pass."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from gramian import _core
from gramian._data.batches import Batch
from gramian._data.design import Design
from gramian._data.keys import sorted_keys
from gramian._data.label_table import stacked
from gramian._data.labels import Codes, Labels, combinations, is_text, recoded, to_text
from gramian._errors import warn
from gramian._fitting.settings import Settings
from gramian._formula.fitting import check_bare_levels
from gramian._formula.levels import Cells, Levels
from gramian._formula.recipe import Recipe, Rows
from gramian._models.groups import GroupFits, fit_labelled
from gramian._models.many import fit_options
from gramian._readers.frames import FrameSource
from gramian._readers.records import Records
from gramian._readers.source import Source


@dataclass(frozen=True)
class _Part:
    """The sums of some groups, or rows that are not yet summed."""

    levels: Levels
    keys: Sequence[Labels]
    """The key columns, with a row for each of the groups or rows."""
    content: _core.GroupSums | Rows

    @property
    def size(self) -> int:
        """About how many doubles it holds."""
        columns = len(self.levels.keys) + 2
        return len(self.keys[0]) * (
            columns if isinstance(self.content, Rows) else columns * (columns + 1)
        )


@dataclass(frozen=True)
class _Groups:
    """All groups get the same columns, so that their coefficients line up.

    A merge must leave its arguments alone, and copying every group's sums for each batch would
    take quadratic time. So parts wait until they hold twice as much as the largest of them, and
    are then summed together. Time follows the rows, and memory the groups.
    """

    levels: Levels
    parts: tuple[_Part, ...]
    size: int
    largest: int
    rows: int
    keyless: int

    @staticmethod
    def of(recipe: Recipe, records: Records) -> _Groups:
        rows, keys = recipe.rows(records), list(map(records.labels, recipe.keys))
        part = _Part(Levels.of(recipe, rows), keys, rows)
        keyless = np.logical_or.reduce([key.codes < 0 for key in keys])
        counts = int(np.count_nonzero(rows.used)), int(np.count_nonzero(keyless))
        return _Groups(part.levels, (part,), part.size, part.size, *counts)

    def merged(self, other: _Groups, threads: int) -> _Groups:
        both = _Groups(
            self.levels.merged(other.levels),
            self.parts + other.parts,
            self.size + other.size,
            max(self.largest, other.largest),
            self.rows + other.rows,
            self.keyless + other.keyless,
        )
        return both.summed(threads) if both.size >= 2 * both.largest else both

    def summed(self, threads: int) -> _Groups:
        codes, keys = self.grouped()
        sums = self.sums(codes, len(keys[0]), self.levels.cells, threads)
        part = _Part(self.levels, keys, sums)
        return replace(self, parts=(part,), size=part.size, largest=part.size)

    def grouped(self) -> tuple[Codes, list[Labels]]:
        """The group of each row of the parts' keys, and the groups' keys."""
        columns = zip(*(part.keys for part in self.parts), strict=True)
        return combinations([stacked([key.used() for key in column]) for column in columns])

    def sums(self, codes: Codes, groups: int, cells: Cells, threads: int) -> _core.GroupSums:
        recipe = self.levels.recipe
        total = _core.GroupSums(groups, len(self.levels.positions(recipe, cells)), 1)
        for part in self.parts:
            own, codes = np.split(codes, [len(part.keys[0])])
            if isinstance(rows := part.content, Rows):
                assert rows.y is not None
                with replace(self.levels, cells=cells).naming_errors():
                    x = rows.design(recipe.blocks, cells)
                    total.add(x, rows.y, own, rows.weights, True, threads)
            else:
                total.merge(rows, own, part.levels.positions(recipe, cells), threads)
        return total


def _summarise(recipe: Recipe, threads: int, records: Records) -> _Groups:
    """A batch is summed at once, unless its groups are so many that its rows take less room."""
    groups = _Groups.of(recipe, records)
    keys = groups.parts[0].keys
    most = min(math.prod(len(key.values) for key in keys), records.rows)
    return groups.summed(threads) if most * (len(groups.levels.keys) + 3) < records.rows else groups


def _as_numbers(key: Labels) -> Labels:
    """Text as numbers, if all are then spelled as before: 007 stays text."""
    for number in (pa.int64(), pa.uint64(), pa.float64()) if is_text(key.values) else ():
        with suppress(pa.ArrowInvalid):
            numbers = key.values.cast(number)
            if (
                to_text(numbers).equals(to_text(key.values))
                and not numbers.is_null(nan_is_null=True).true_count
            ):
                return replace(key, values=numbers)
    return key


def _check_terms(recipe: Recipe) -> None:
    for node in recipe.formula.expansions:
        if node.transform.needs_pass:
            raise ValueError(
                f"{node.key} would learn from all groups' rows together, so by cannot take it;"
                " write it with fixed numbers, as in I((x - 5) / 2), poly(x, 2, raw=True) or"
                " bs(x, knots=[4, 6], lower_bound=0, upper_bound=10)"
            )


def fit_by(recipe: Recipe, source: Source, settings: Settings) -> GroupFits:
    _check_terms(recipe)
    if isinstance(source, FrameSource):
        groups = _Groups.of(recipe, source.batch(recipe.kinds))
    else:
        threads = (settings.for_workers() if source.has_workers else settings).threads
        summarise, merge = (
            partial(_summarise, recipe, threads),
            partial(_Groups.merged, threads=threads),
        )
        groups = source.reduce(recipe.kinds, summarise, merge)
    levels = groups.levels
    if not groups.rows:
        raise ValueError("there are no rows to fit: each has a missing value or a weight of 0")
    check_bare_levels(levels, groups.rows, source)
    if keyless := groups.keyless:
        names = " or ".join(recipe.keys)
        warn(f"{keyless:,} row{'s' * (keyless > 1)} without a value of {names} fell in no group")

    def typed(keys: Sequence[Labels]) -> list[Labels]:
        return [
            _as_numbers(key) if source.has_text_files or recipe.kinds[name] != "label" else key
            for name, key in zip(recipe.keys, keys, strict=True)
        ]

    first = groups.parts[0]
    if len(groups.parts) == 1 and isinstance(rows := first.content, Rows):
        assert rows.y is not None
        weights = None if rows.weights is None else Design([rows.weights])
        x = rows.design(recipe.blocks, levels.fitted)
        batch = Batch(x, Design([rows.y]), weights, levels.schema)
        return fit_labelled(batch, typed(first.keys), recipe.keys, settings)
    codes, cells = groups.grouped()
    keys, places = sorted_keys(typed(cells))
    codes = codes if places is None else recoded(codes, places)
    sums = groups.sums(codes, len(keys), levels.fitted, settings.threads)
    arrays = sums.fit(fit_options(settings), settings.threads)
    fits = GroupFits(arrays, levels.schema, settings, keys, recipe.keys)
    fits._report_lost_digits()
    return fits
