"""One regression for each value of some columns, in one pass."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from gramian import _core
from gramian._data.batches import Batch
from gramian._data.design import Array, Design
from gramian._data.keys import sorted_keys
from gramian._data.label_table import split, stacked
from gramian._data.labels import Codes, Labels, Values, combinations, is_text, recoded, to_text
from gramian._errors import warn
from gramian._fitting.settings import Settings
from gramian._formula.group_errors import Splitter, group_errors
from gramian._formula.levels import Levels, SubtermCells
from gramian._formula.recipe import Evaluated, Recipe
from gramian._formula.refusals import check_bare_levels
from gramian._formula.sums import sum_source
from gramian._inference.choice import ErrorChoice
from gramian._models.groups import GroupFits, fit_labelled
from gramian._models.many import fit_options
from gramian._readers.records import Records
from gramian._readers.source import Source

# Shares wait until they take this many times the room of the sums. More saves copying, and costs
# memory.
_WAITING = 3


@dataclass(frozen=True)
class _Share:
    """The sums of some groups, or their rows with the number of each row's group."""

    levels: Levels
    keys: Sequence[Values]
    """For each key column, its value in each group."""
    content: _core.GroupSums | tuple[Evaluated, Codes]

    def __len__(self) -> int:
        return len(self.keys[0])

    @property
    def summed_size(self) -> int:
        """About how many doubles its sums take."""
        return len(self) * (len(self.levels.keys) + 3) ** 2


@dataclass(frozen=True)
class _Groups:
    """All groups get the same columns, so that their coefficients line up.

    A merge must leave its arguments alone, and copying every group's sums for each batch would
    take quadratic time. So shares wait until they take several times the room of any one's sums,
    and are then summed together. Time follows the rows, and memory the groups.
    """

    levels: Levels
    shares: tuple[_Share, ...]
    size: int
    """About how many doubles the shares take."""
    largest: int
    """The greatest `summed_size` among them."""
    rows: int
    keyless: int

    @staticmethod
    def of(recipe: Recipe, by: Sequence[str], threads: int, records: Records) -> _Groups:
        """A batch is summed at once, unless its groups are so many that its rows take less room."""
        rows = recipe.rows(records)
        codes, cells = combinations(_keys(by, records))
        share = _Share(Levels.of(recipe, rows), cells, (rows, codes))
        counts = int(np.count_nonzero(rows.used)), int(np.count_nonzero(codes < 0))
        size = records.rows * (len(share.levels.keys) + 3)
        groups = _Groups(share.levels, (share,), size, share.summed_size, *counts)
        return groups.summed(threads) if share.summed_size < size else groups

    def merged(self, other: _Groups, threads: int) -> _Groups:
        both = _Groups(
            self.levels.merged(other.levels),
            self.shares + other.shares,
            self.size + other.size,
            max(self.largest, other.largest),
            self.rows + other.rows,
            self.keyless + other.keyless,
        )
        return both.summed(threads) if both.size >= _WAITING * both.largest else both

    def summed(self, threads: int) -> _Groups:
        codes, cells = self.grouped()
        sums = self.sums(codes, len(cells[0]), self.levels.summed, threads)
        share = _Share(self.levels, cells, sums)
        return replace(self, shares=(share,), size=share.summed_size, largest=share.summed_size)

    def grouped(self) -> tuple[Codes, list[Values]]:
        """The number of each share's groups among all, and the keys of all."""
        columns = zip(*(share.keys for share in self.shares), strict=True)
        return combinations(list(map(stacked, columns)))

    def sums(self, codes: Codes, groups: int, cells: SubtermCells, threads: int) -> _core.GroupSums:
        recipe = self.levels.recipe
        total = _core.GroupSums(groups, len(self.levels.positions(recipe, cells)), 1)
        for share, places in zip(self.shares, split(codes, self.shares), strict=True):
            if isinstance(share.content, _core.GroupSums):
                total.merge(share.content, places, share.levels.positions(recipe, cells), threads)
                continue
            rows, own = share.content
            assert rows.y is not None
            with replace(self.levels, cells=cells).naming_errors():
                x = rows.design(recipe.subterms, cells)
                total.add(x, rows.y, recoded(own, places), rows.weights, True, threads)
        return total


def _keys(by: Sequence[str], records: Records) -> list[Labels]:
    return [records.labels(name).used() for name in by]


def _as_numbers(keys: Values) -> Values:
    """Text as numbers, if all are then spelled as before: 007 stays text."""
    for number in (pa.int64(), pa.uint64(), pa.float64()) if is_text(keys) else ():
        with suppress(pa.ArrowInvalid):
            numbers = keys.cast(number)
            if to_text(numbers).equals(to_text(keys)) and not np.isnan(numbers.to_numpy()).any():
                return numbers
    return keys


def _check_terms(recipe: Recipe) -> None:
    for node in recipe.formula.expansions:
        if node.transform.needs_pass:
            raise ValueError(
                f"{node.key} would learn from all groups' rows together, so by cannot take it;"
                " write it with fixed numbers, as in I((x - 5) / 2), poly(x, 2, raw=True) or"
                " bs(x, knots=[4, 6], lower_bound=0, upper_bound=10)"
            )


def _check_rows(levels: Levels, by: Sequence[str], rows: int, keyless: int, source: Source) -> None:
    check_bare_levels(levels, rows, source)
    if not rows:
        if source.repeatable:  # A plain fit's pass finds the columns at fault.
            sum_source(levels.recipe, source).check_rows()
        raise ValueError("there are no rows to fit: each has a missing value or a weight of 0")
    if keyless:
        keys = " or ".join(by)
        warn(f"{keyless:,} row{'s' * (keyless > 1)} without a value of {keys} fell in no group")


def _contrasted(levels: Levels, fit: Callable[[Levels], GroupFits]) -> Levels:
    """All groups have the same columns, so a base level goes only if none of them needs it."""
    return levels.without_aliased_bases(lambda tried: int(fit(tried).rank.sum()))


def _fit_frame(
    recipe: Recipe,
    by: tuple[str, ...],
    source: Source,
    settings: Settings,
    options: _core.FitOptions,
) -> GroupFits:
    records = source.batch(recipe.kinds)
    rows, keys = recipe.rows(records), _keys(by, records)
    levels = Levels.of(recipe, rows)
    keyless = np.logical_or.reduce([key.codes < 0 for key in keys])
    _check_rows(
        levels, by, int(np.count_nonzero(rows.used)), int(np.count_nonzero(keyless)), source
    )
    assert rows.y is not None
    y, weights = Design([rows.y]), None if rows.weights is None else Design([rows.weights])

    def fit(levels: Levels) -> GroupFits:
        batch = Batch(rows.design(recipe.subterms, levels.fitted), y, weights, levels.schema)
        return fit_labelled(batch, keys, by, settings, options)

    return fit(_contrasted(levels, fit))


def _with_errors(arrays: dict[str, Array], errors: Array, df: Array) -> dict[str, Array]:
    """A coefficient that has no classical error gets no other."""
    slopes, intercept = arrays["std_err"], arrays["intercept_std_err"]
    first, rest = np.split(errors, [errors.shape[1] - slopes.shape[2]], axis=1)
    if first.size:
        intercept = np.where(np.isnan(intercept), np.nan, first)
    slopes = np.where(np.isnan(slopes), np.nan, rest[:, None])
    return arrays | {"std_err": slopes, "intercept_std_err": intercept, "df_errors": df}


def fit_by(
    recipe: Recipe, by: tuple[str, ...], source: Source, settings: Settings, choice: ErrorChoice
) -> GroupFits:
    _check_terms(recipe)
    options = fit_options(settings, identified_only=True)
    if source.in_memory and not choice.option:
        return _fit_frame(recipe, by, source, settings, options)
    threads = source.threads
    merge = partial(_Groups.merged, threads=threads)
    groups = source.reduce(recipe.kinds, partial(_Groups.of, recipe, by, threads), merge)
    levels = groups.levels
    _check_rows(levels, by, groups.rows, groups.keyless, source)
    codes, cells = groups.grouped()
    keys, places = sorted_keys(list(map(_as_numbers, cells)) if source.has_text_files else cells)
    codes = codes if places is None else recoded(codes, places)

    def fit(levels: Levels) -> GroupFits:
        sums = groups.sums(codes, len(keys), levels.fitted, settings.threads)
        arrays = sums.fit(options, settings.threads)
        return GroupFits(arrays, levels.schema, settings, keys, by)

    fits = fit(levels := _contrasted(levels, fit))
    fits._report_lost_digits()
    if choice.option:
        ordered = cells if places is None else [own.take(np.argsort(places)) for own in cells]
        errors = group_errors(
            Splitter(levels, by, ordered, choice.cluster), source, settings, choice
        )
        fits = GroupFits(_with_errors(fits._arrays, *errors), levels.schema, settings, keys, by)
    return fits
