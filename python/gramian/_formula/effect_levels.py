"""The levels of absorbed effects, and the pass that finds which of them meet in a row."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gramian import _core
from gramian._data.design import Array
from gramian._data.label_table import LabelTable, split, union
from gramian._data.labels import Codes, Labels, Values, to_labels, to_text
from gramian._engines.engine import Pass, T, joined_when_due
from gramian._engines.local import Local
from gramian._formula.coding import Term, name_of
from gramian._formula.recipe import Evaluated, Recipe
from gramian._readers.held import HeldSource
from gramian._readers.source import Source

# Fewer rows are not worth merging where they repeat.
_MIN_MERGED_ROWS = 1 << 12


def kept(pieces: Iterable[T]) -> Pass[T]:
    """A pass over pieces that are made once, and held."""
    held = list(pieces)
    return Pass(Local(lambda: [held]), iter)


def evaluated(recipe: Recipe, source: Source) -> Pass[Evaluated]:
    """Rows that are held come all at once, and are evaluated once for any number of passes."""
    if isinstance(source, HeldSource):
        return kept([recipe.rows(source.whole)])
    return source.scan(recipe.kinds).converted(recipe.rows)


def _small(codes: Codes) -> Codes:
    return np.ascontiguousarray(codes, np.int32)


class Crossing(NamedTuple):
    """Numbers the combinations that occur among some columns of codes."""

    sizes: tuple[int, ...]
    """Each column's codes lie below its size."""
    pairs: tuple[LabelTable, ...]
    """For each column but the first, the values of: the earlier ones' number × size + its code."""

    @staticmethod
    def of(columns: Sequence[Codes], sizes: Sequence[int]) -> tuple[Crossing, Codes]:
        """With each row's number. No code may be missing."""
        codes, pairs = columns[0], []
        for column, size in zip(columns[1:], sizes[1:], strict=True):
            labels = to_labels(codes.astype(np.int64) * size + column)
            codes = labels.codes
            pairs.append(LabelTable(labels.values))
        return Crossing(tuple(sizes), tuple(pairs)), _small(codes)

    @property
    def size(self) -> int:
        return len(self.pairs[-1]) if self.pairs else self.sizes[0]

    def numbers(self, columns: Sequence[Codes]) -> Codes:
        """-1 for a row that has a missing code, or a new combination."""
        codes = columns[0]
        for column, size, table in zip(columns[1:], self.sizes[1:], self.pairs, strict=True):
            keys = np.where((codes < 0) | (column < 0), -1, codes.astype(np.int64) * size + column)
            codes = table.codes(to_labels(keys))
        return _small(codes)

    def columns(self) -> list[Codes]:
        """Each column's code in each combination."""
        codes, later = np.arange(self.size), []
        for size, table in zip(self.sizes[:0:-1], self.pairs[::-1], strict=True):
            codes, own = np.divmod(table.values[codes], size)
            later.append(own)
        return [codes, *later[::-1]]


@dataclass(frozen=True)
class LabelRows:
    """Some columns of labels, in the rows that count. Rows that repeat may stand as one."""

    columns: Sequence[Labels]
    weights: Array | None
    repeated: Array | None
    """Which rows stand for several."""

    @staticmethod
    def of(columns: Sequence[Labels], rows: Evaluated, frequency: bool) -> LabelRows:
        weights = rows.weights
        if not rows.used.all():
            columns = [column[rows.used] for column in columns]
            weights = None if weights is None else weights[rows.used]
        used = (column.used() for column in columns)
        repeated = weights != 1 if frequency and weights is not None else None
        return LabelRows([replace(c, codes=_small(c.codes)) for c in used], weights, repeated)

    def __len__(self) -> int:
        return len(self.columns[0])

    def compact(self) -> LabelRows:
        """Merges equal rows where most must be so, as in a long file of a few firms and years."""
        sizes = [len(column.values) for column in self.columns]
        if len(self) < max(2 * math.prod(sizes), _MIN_MERGED_ROWS):
            return self
        crossing, numbers = Crossing.of([column.codes for column in self.columns], sizes)
        total = partial(np.bincount, numbers, minlength=crossing.size)
        counts = total()
        repeated = counts > 1 if self.repeated is None else counts + total(self.repeated) > 1
        weights = counts.astype(float) if self.weights is None else total(self.weights)
        pairs = zip(self.columns, crossing.columns(), strict=True)
        return LabelRows([replace(c, codes=_small(codes)) for c, codes in pairs], weights, repeated)

    @staticmethod
    def joined(parts: Sequence[LabelRows]) -> LabelRows:
        if len(parts := [part for part in parts if len(part)] or parts[:1]) == 1:
            return parts[0]

        def column(pieces: Sequence[Labels]) -> Labels:
            values, places = union([piece.values for piece in pieces])
            codes = np.empty(sum(map(len, pieces)), np.int32)
            for piece, new, own in zip(pieces, places, split(codes, pieces), strict=True):
                own[:] = new.take(piece.codes)
            return Labels(codes, values, numeric=all(p.numeric for p in pieces))

        def whole(pieces: Sequence[Array | None], default: float) -> Array | None:
            if all(piece is None for piece in pieces):
                return None
            pairs = zip(pieces, parts, strict=True)
            return np.concatenate([np.full(len(p), default) if a is None else a for a, p in pairs])

        return LabelRows(
            list(map(column, zip(*(part.columns for part in parts), strict=True))),
            whole([part.weights for part in parts], 1.0),
            whole([part.repeated for part in parts], False),
        ).compact()

    @staticmethod
    def merged(
        first: tuple[LabelRows, ...], second: tuple[LabelRows, ...]
    ) -> tuple[LabelRows, ...]:
        """Joining holds the parts twice, so they wait unless that may merge their rows."""
        parts = first + second
        sizes = zip(*([len(column.values) for column in p.columns] for p in parts), strict=True)
        if sum(map(len, parts)) < 2 * math.prod(map(max, sizes)):
            return parts
        return joined_when_due(parts, len, LabelRows.joined)

    def graph(
        self, codes: Sequence[Codes], sizes: Sequence[int], threads: int
    ) -> _core.EffectGraph:
        weights = None if self.weights is None else np.ascontiguousarray(self.weights, float)
        repeated = None if self.repeated is None else self.repeated.view(np.uint8)
        return _core.EffectGraph(codes, sizes, weights, repeated, threads)


@dataclass(frozen=True)
class EffectLevels:
    """Gives any row the codes of its levels."""

    terms: Sequence[Term]
    factors: Mapping[str, LabelTable]
    crossings: Sequence[Crossing]
    """For each effect, of its factors."""
    dropped: Sequence[Array | None] = ()
    """For each effect, which levels had only singletons; None if none did."""

    @staticmethod
    def of(recipe: Recipe, rows: LabelRows) -> tuple[EffectLevels, list[Codes]]:
        """With the codes of these rows, whose columns are the formula's `effect_factors`."""
        names = [factor.name for factor in recipe.formula.effect_factors]
        columns = dict(zip(names, rows.columns, strict=True))
        factors = {name: LabelTable(column.values) for name, column in columns.items()}
        crossed = [
            Crossing.of([columns[f.name].codes for f in term], [len(factors[f.name]) for f in term])
            for term in recipe.formula.effects
        ]
        levels = EffectLevels(recipe.formula.effects, factors, [one for one, _ in crossed])
        return levels, [codes for _, codes in crossed]

    @property
    def names(self) -> list[str]:
        return list(map(name_of, self.terms))

    @property
    def sizes(self) -> list[int]:
        return [crossing.size for crossing in self.crossings]

    @property
    def counts(self) -> list[int]:
        """Of the levels that were fitted."""
        pairs = zip(self.sizes, self.dropped, strict=True)
        return [size - (0 if gone is None else int(gone.sum())) for size, gone in pairs]

    def find(self, labels: Mapping[str, Labels]) -> list[Codes]:
        """For each effect; -1 where a row's level is missing or was never seen."""
        known = {name: table.codes(labels[name]) for name, table in self.factors.items()}
        pairs = zip(self.terms, self.crossings, strict=True)
        return [crossing.numbers([known[f.name] for f in term]) for term, crossing in pairs]

    def without_singletons(self, codes: list[Codes], used: Array | None = None) -> list[Codes]:
        """The first effect's code becomes -1 in the rows that are not fitted."""
        absent = None if used is None or used.all() else ~used
        for own, gone in zip(codes, self.dropped, strict=True):
            if gone is not None:
                absent = gone.take(own) if absent is None else absent | gone.take(own)
        return codes if absent is None else [np.where(absent, np.int32(-1), codes[0]), *codes[1:]]

    def codes(self, rows: Evaluated) -> list[Codes]:
        """As the core takes them. Refuses a level that the fit never saw."""
        codes = self.find(rows.effects)
        for k, own in enumerate(codes):
            if own.min(initial=0) < 0 and len(unseen := np.flatnonzero(rows.used & (own < 0))):
                raise ValueError(f"{self.describe(rows, unseen[0], [k])}, which the fit never saw")
        return self.without_singletons(codes, rows.used)

    def describe(self, rows: Evaluated, row: int, effects: Sequence[int]) -> str:
        columns = {f.name: rows.effects[f.name] for k in effects for f in self.terms[k]}
        levels = (
            f"{name} = {to_text(column.values.take([column.codes[row]]))[0].as_py()!r}"
            for name, column in columns.items()
        )
        return f"{rows.place.row(row)} has {' with '.join(levels)}"

    def values(self, effect: int) -> list[Values]:
        """For each of an effect's factors, its value in each level."""
        pairs = zip(self.terms[effect], self.crossings[effect].columns(), strict=True)
        return [self.factors[factor.name].values.take(codes) for factor, codes in pairs]
