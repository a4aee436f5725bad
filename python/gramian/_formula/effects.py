"""Absorbed effects once they are fitted: what they take off each row, and what they are worth."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from gramian import _core
from gramian._data.batches import Batch
from gramian._data.design import Array, Design, Floats
from gramian._data.keys import sorted_keys
from gramian._data.labels import Codes, Labels, Values, is_text
from gramian._fitting.state import Fit
from gramian._formula.effect_levels import Crossing, EffectLevels, LabelRows
from gramian._formula.expression import Variable
from gramian._formula.recipe import Evaluated, Recipe
from gramian._readers.records import Records
from gramian._readers.source import Source

Layers = Sequence[Sequence[Floats]]
"""For each effect, a table of its levels by the columns of [X, y]; then, if that was not accurate
enough, the same for a correction."""


class Split(NamedTuple):
    """Two effects whose levels fall into several components, which share no row."""

    effects: tuple[int, int]
    components: int
    numbers: tuple[Codes, Codes]
    """The component of each level of each."""


class Leverage(NamedTuple):
    """The dummies' leverage for a weight of 1, in each combination of the effects' levels."""

    crossing: Crossing
    values: Floats
    frequency: bool

    def of(self, codes: Sequence[Codes], weights: Array | None) -> Floats:
        values = self.values.take(self.crossing.numbers(codes))
        return values if weights is None or self.frequency else values * weights


def demeaned(
    batch: Batch, codes: Sequence[Codes], layers: Layers, threads: int, compensated: bool = False
) -> Batch:
    """The batch less its effects, with NaN in the rows that are not fitted."""
    tables = [table for layer in layers for table in layer]
    compensated |= len(layers) > 1
    *x, y = _core.demean(batch.x, batch.y, tables, [*codes] * len(layers), compensated, threads)
    return batch._replace(x=Design(x, rows=len(y)), y=Design([y]))


@dataclass(frozen=True)
class Effects:
    levels: EffectLevels
    layers: Layers
    splits: Sequence[Split]
    singletons: int
    checksums: Sequence[Array] = ()
    """If the effects depend on each other three at a time, a number for each level of each. In a
    row whose sum of effects is known, these add up to a multiple of the core's modulus."""

    @property
    def counts(self) -> dict[str, int]:
        """Of each effect's fitted levels."""
        return dict(zip(self.levels.names, self.levels.counts, strict=True))

    def within(
        self,
        batch: Batch,
        rows: Evaluated,
        threads: int,
        leverage: Leverage | None = None,
        clusters: Sequence[int] = (),
    ) -> Batch:
        """The rows as they were fitted: X and y less their effects. The codes of the effects that
        are `clusters` become their labels."""
        codes = self._codes(rows)
        if clusters:
            pa.default_memory_pool().release_unused()  # The clusters' sums need the room.
            batch = batch._replace(labels=tuple(codes[k].astype(np.int64) for k in clusters))
        batch = demeaned(batch, codes, self.layers, threads)
        if leverage is not None:
            batch = batch._replace(leverage=leverage.of(codes, rows.weights))
        return batch._replace(incomplete=codes[0] < 0) if self.singletons else batch

    def to_predict(self, batch: Batch, rows: Evaluated, threads: int) -> Batch:
        """X less its effects, and y's as the offset. Unlike the sum of X b and the effects' values,
        that loses no digits where X is far from 0."""
        zeros = Design([np.zeros(batch.x.rows)])
        less = demeaned(batch._replace(y=zeros), self._codes(rows), self.layers, threads)
        return batch._replace(x=less.x, offset=-less.y.to_numpy()[:, 0])

    def _codes(self, rows: Evaluated) -> list[Codes]:
        codes = self.levels.codes(rows)
        for (j, k), _, (first, second) in self.splits:
            apart = (first.take(codes[j]) != second.take(codes[k])) & (codes[0] >= 0)
            if apart.any():
                raise ValueError(
                    f"{self.levels.describe(rows, int(apart.argmax()), [j, k])}, and no chain of"
                    " fitted rows links them, so the sum of their effects is unknown"
                )
        if self.checksums:
            pairs = zip(self.checksums, codes, strict=True)
            total = np.sum([numbers.take(own) for numbers, own in pairs], axis=0, dtype=np.uint64)
            if (
                unknown := (total % _core.EffectGraph.checksum_modulus > 0) & (codes[0] >= 0)
            ).any():
                raise ValueError(
                    f"{self.levels.describe(rows, int(unknown.argmax()), range(len(codes)))}, which"
                    " breaks a relation that these effects have in all fitted rows, so their sum is"
                    " unknown"
                )
        return codes

    def place_of(self, column: str) -> int | None:
        """The effect that is just this column."""
        nodes = [[factor.node for factor in term] for term in self.levels.terms]
        return nodes.index([Variable(column)]) if [Variable(column)] in nodes else None

    def _components(self, j: int, k: int) -> int:
        return next((s.components for s in self.splits if set(s.effects) == {j, k}), 1)

    def frames(self, coef: Floats) -> dict[str, Any]:
        """The first effect carries the constant. In each other one, the first level is 0, as is
        the first of each set of levels that no row links to the rest."""
        levels, factors = self.levels, np.append(-coef, 1)
        values = [sum(table @ factors for table in own) for own in zip(*self.layers, strict=True)]
        frames = {}
        for k in reversed(range(len(values))):
            keys, places = sorted_keys(list(map(_typed, levels.values(k))))
            order = np.arange(len(keys)) if places is None else np.argsort(places)
            if (gone := levels.dropped[k]) is not None:
                keys, order = keys[~gone[order]], order[~gone[order]]
            own = np.asarray(values[k])[order]
            if k > 0:
                whole = np.zeros(levels.sizes[0], int), np.zeros(levels.sizes[k], int)
                first, second = next((s.numbers for s in self.splits if s.effects == (0, k)), whole)
                bases = own[np.unique(second[order], return_index=True)[1]]
                own, values[0] = own - bases[second[order]], values[0] + bases[first]
            frames[levels.names[k]] = pd.DataFrame({"level": keys, "value": own})
        return dict(reversed(frames.items()))

    def _read(
        self, recipe: Recipe, source: Source, keys: Sequence[str], frequency: bool
    ) -> tuple[LabelRows, list[Codes]]:
        """The fitted rows' labels, which end with those of the keys, and their codes."""

        def of_records(records: Records) -> tuple[LabelRows, ...]:
            rows = recipe.rows(records)
            columns = [*rows.effects.values(), *map(records.labels, keys)]
            return (LabelRows.of(columns, rows, frequency).compact(),)

        rows = LabelRows.joined(source.reduce(recipe.kinds, of_records, LabelRows.merged))
        labels = dict(zip(self.levels.factors, rows.columns, strict=False))
        return rows, self.levels.without_singletons(self.levels.find(labels))

    def leverage(self, recipe: Recipe, source: Source, frequency: bool) -> Leverage:
        """It takes a pass."""
        rows, codes = self._read(recipe, source, (), frequency)
        values = rows.graph(codes, self.levels.sizes, source.threads).leverage(
            codes, source.threads
        )
        kept = np.minimum.reduce(codes) >= 0
        crossing, numbers = Crossing.of([own[kept] for own in codes], self.levels.sizes)
        table = np.zeros(crossing.size + 1)  # Its last entry serves the rows that have no number.
        table[numbers] = values[kept]
        return Leverage(crossing, table, frequency)

    def clustered(self, fit: Fit, recipe: Recipe, source: Source, clusters: Sequence[str]) -> Fit:
        """The fit, of whose absorbed parameters these clusters' errors count only a constant and
        the effects that do not lie within clusters."""
        counts, free = self.levels.counts, self._unnested(recipe, source, clusters)
        if len(free) == len(counts):
            return fit
        if len(free) > 2:
            rows, codes = self._read(recipe, source, (), fit.settings.weight_kind == "frequency")
            kept, sizes = np.minimum.reduce(codes) >= 0, self.levels.sizes
            own = [np.where(kept, codes[k], np.int32(-1)) for k in free]
            counted = rows.graph(own, [sizes[k] for k in free], source.threads).rank(source.threads)
        else:
            shared = self._components(*free) if len(free) == 2 else 0
            counted = max(1, sum(counts[k] for k in free) - shared)
        assert fit.absorbed is not None
        state = fit.absorbed.state()
        absorbed = _core.Absorbed.from_state(
            state | {"nested": max(0, state["parameters"] - counted)}
        )
        return Fit(fit.sums, fit.schema, fit.settings, fit.solution, absorbed=absorbed)

    def _unnested(self, recipe: Recipe, source: Source, clusters: Sequence[str]) -> list[int]:
        """It takes a pass, unless the clusters are effects themselves."""
        terms, counts = self.levels.terms, self.levels.counts
        nodes = [[factor.node for factor in term] for term in terms]
        free, unknown = set(range(len(terms))), []
        for name in clusters:
            free -= {k for k in free if Variable(name) in nodes[k]}
            if (own := self.place_of(name)) is not None:
                free -= {k for k in free if self._components(k, own) == counts[own]}
            else:
                unknown.append(name)
        if free and unknown:
            rows, codes = self._read(recipe, source, unknown, False)
            kept = np.minimum.reduce(codes) >= 0
            for labels in rows.columns[-len(unknown) :]:
                free -= {k for k in free if _lies_within(codes[k][kept], labels[kept])}
        return sorted(free)


def _lies_within(codes: Codes, clusters: Labels) -> bool:
    cluster_of = np.zeros(codes.max(initial=0) + 1, np.int32)
    cluster_of[codes] = clusters.codes
    return bool((cluster_of.take(codes) == clusters.codes).all())


def _typed(values: Values) -> Values:
    """Whole numbers that came as text, as from a CSV file, are shown and sorted as numbers."""
    try:
        whole = values.cast(pa.int64()) if is_text(values) else None
    except pa.ArrowInvalid:
        return values
    return whole if whole is not None and whole.cast(values.type).equals(values) else values
