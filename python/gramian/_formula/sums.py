"""The sums of a formula's design with a column for every level seen, base levels included.

Leaving the base level out only at the end makes one pass enough, whichever batch, file or model a
level first turns up in.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace

from gramian import _core
from gramian._fitting.settings import Settings
from gramian._formula.levels import Levels, SubtermCells, TooWideError, find_levels
from gramian._formula.recipe import Recipe
from gramian._readers.records import Records
from gramian._readers.source import Source


@dataclass(frozen=True)
class Sums:
    levels: Levels
    accumulator: _core.Accumulator
    skipped: int = 0
    """Lines of notes or totals in the files."""
    gaps: Counter[str] = field(default_factory=Counter)
    """Each column's missing values, in the batches that had no row to fit."""

    @staticmethod
    def of(recipe: Recipe, records: Records, threads: int) -> Sums:
        rows = recipe.rows(records)
        levels = Levels.of(recipe, rows)
        assert rows.y is not None
        x = rows.design(recipe.subterms, levels.summed)
        drop = not rows.used.all()  # Looking for gaps costs the core another read of the codes.
        with levels.naming_errors():
            accumulator = _core.accumulate(x, rows.y, rows.weights, drop, threads)
        names = () if accumulator.rows else records.columns
        gaps = Counter({name: int((records.labels(name).codes < 0).sum()) for name in names})
        return Sums(levels, accumulator, records.skipped, +gaps)

    def check_rows(self) -> None:
        """Refuse sums of no rows, naming the columns at fault."""
        if self.accumulator.rows == 0:
            dropped = self.accumulator.dropped
            why = f"all {dropped:,} have a missing value" if dropped else "every weight is 0"
            gaps = [f"; {name!r} is missing in {n:,}" for name, n in self.gaps.most_common(3)]
            raise ValueError(f"there are no rows to fit: {why}{''.join(gaps)}")

    def columns(self, cells: SubtermCells) -> _core.Accumulator:
        """The sums of the design with just these cells."""
        if cells == self.levels.summed:
            return self.accumulator
        return self.accumulator.select(self.levels.positions(self.levels.recipe, cells))

    def merged(self, other: Sums) -> Sums:
        levels = self.levels.merged(other.levels)
        if (ours := levels.recipe.where) and ours != (theirs := other.levels.recipe.where):
            either = theirs and f"({ours}) | ({theirs})"
            levels = replace(levels, recipe=replace(levels.recipe, where=either))
        accumulator = self.columns(levels.summed).merged(other.columns(levels.summed))
        return Sums(levels, accumulator, self.skipped + other.skipped, self.gaps + other.gaps)

    def without_aliased_bases(self, settings: Settings) -> Sums:
        if settings.alpha or settings.l1 or settings.positive:
            return self

        def rank(levels: Levels) -> int:
            return _core.solve(
                self.columns(levels.fitted), settings.fit_intercept, 0.0, False, settings.threads
            ).rank

        return replace(self, levels=self.levels.without_aliased_bases(rank))


def _with_bases(recipe: Recipe, source: Source) -> Recipe:
    levels = find_levels(recipe, source, filter(recipe.is_categorical, recipe.formula.factors))
    return replace(recipe, bases={name: order[0] for name, order in levels.items()})


def sum_source(recipe: Recipe, source: Source, *, may_settle_bases: bool = False) -> Sums:
    """The first pass, which also finds the levels. In a factorial design the base levels' columns
    far outnumber the coefficients: nine factors of two levels have 19,682 for 511. Where they do
    not fit, the bases may be settled first, at the cost of a pass."""
    threads = source.threads
    try:
        return source.reduce(
            recipe.kinds,
            lambda records: Sums.of(recipe, records, threads),
            Sums.merged,
        )
    except TooWideError:
        crossed = any(sum(subterm.reduced) > 1 for subterm in recipe.subterms)
        if not (may_settle_bases and crossed and source.repeatable):
            raise
    return sum_source(_with_bases(recipe, source), source)
