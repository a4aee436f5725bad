"""The passes that absorb effects. With Z = [X, y] and D the dummies, the fit is that of Z − DA,
where DᵀWD A = DᵀWZ. cpp/include/gramian/absorb.hpp has the steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gramian import _core
from gramian._data.batches import Batch, Batches
from gramian._data.design import Array, Design, Floats
from gramian._data.labels import Codes
from gramian._engines.engine import Pass
from gramian._fitting.settings import Settings
from gramian._fitting.state import Fit
from gramian._formula.effect_levels import EffectLevels, LabelRows, evaluated, kept
from gramian._formula.effects import Effects, Layers, Split, demeaned
from gramian._formula.estimate import Estimate
from gramian._formula.level_sums import Coded, sum_by_level
from gramian._formula.levels import Levels
from gramian._formula.recipe import Evaluated, Recipe
from gramian._formula.refusals import check_bare_levels
from gramian._formula.sums import Sums, sum_source
from gramian._inference.choice import ErrorChoice
from gramian._readers.held import HeldSource
from gramian._readers.source import Source

# The most that a demeaned copy may hold, 1 GB. It spares robust errors demeaning again.
_KEPT_VALUES = 1 << 27


class _Census(NamedTuple):
    """What the first pass finds."""

    levels: Levels
    parts: tuple[LabelRows, ...]
    used: int
    skipped: int

    @staticmethod
    def of(recipe: Recipe, frequency: bool, compact: bool, rows: Evaluated) -> _Census:
        part = LabelRows.of(list(rows.effects.values()), rows, frequency)
        parts = (part.compact() if compact else part,)
        return _Census(Levels.of(recipe, rows), parts, len(part), rows.skipped)

    def merged(self, other: _Census) -> _Census:
        levels, parts = self.levels.merged(other.levels), LabelRows.merged(self.parts, other.parts)
        return _Census(levels, parts, self.used + other.used, self.skipped + other.skipped)


def _coded(levels: Levels, codes: Callable[[Evaluated], list[Codes]], rows: Evaluated) -> Coded:
    assert rows.y is not None
    x = rows.design(levels.recipe.subterms, levels.summed)
    weights = None if rows.weights is None else Design([rows.weights])
    return Coded(Batch(x, Design([rows.y]), weights, levels.schema), codes(rows))


_Grams = tuple[_core.Accumulator, _core.Accumulator]
"""The sums of the demeaned rows, and those of y as it was."""


def _merged_grams(first: _Grams, second: _Grams) -> _Grams:
    return first[0].merged(second[0]), first[1].merged(second[1])


def _grams(layers: Layers, threads: int, whole: Batch | None, coded: Coded) -> _Grams:
    """`whole` has these rows, if they are demeaned already."""

    def of_chunk(chunk: Coded, own: Coded) -> _Grams:
        batch, gaps = chunk.batch, bool(chunk.codes[0].min() < 0)
        less = demeaned(*chunk, layers, threads) if whole is None else own.batch
        y = batch.y
        if gaps:
            y = Design([np.where(chunk.codes[0] < 0, np.nan, y.to_numpy()[:, 0])])
        return (
            _core.accumulate(less.x, less.y, batch.weights, gaps, threads),
            _core.accumulate(Design([], rows=y.rows), y, batch.weights, gaps, threads),
        )

    given = coded if whole is None else coded._replace(batch=whole)
    return reduce(_merged_grams, map(of_chunk, coded.chunks(), given.chunks()))


def _chosen(values: Array, positions: Sequence[int]) -> Array:
    """These columns of [X, y] and y's, with zeros for a position of -1."""
    if positions == list(range(values.shape[-1] - 1)):
        return values
    return values.take([*positions, -1], axis=-1) * [*(p >= 0 for p in positions), True]


def _fit(sums: Sums, absorbed: dict[str, object], settings: Settings) -> tuple[Fit, list[int]]:
    """That of the fitted columns, and where they are among the summed ones."""
    levels = sums.levels
    positions = levels.positions(levels.recipe, levels.fitted)
    own = {name: _chosen(np.asarray(absorbed[name]), positions) for name in ("lengths", "errors")}
    state = _core.Absorbed.from_state(absorbed | own)
    return Fit(sums.columns(levels.fitted), levels.schema, settings, absorbed=state), positions


def _release_memory(source: Source) -> None:
    """What a pass over a file has freed stays with the allocators, and would add to the peak."""
    if not source.in_memory:
        pa.default_memory_pool().release_unused()
        pa.system_memory_pool().release_unused()


def _first_pass(
    recipe: Recipe, source: Source, rows: Pass[Evaluated], frequency: bool
) -> tuple[_Census, EffectLevels, _core.EffectGraph, Pass[Coded]]:
    """With the rows for the later passes."""
    summarise = partial(_Census.of, recipe, frequency, not source.in_memory)
    census = rows.reduce(summarise, _Census.merged)
    if not census.used:
        sum_source(recipe, source).check_rows()  # It names the columns at fault.
    check_bare_levels(census.levels, census.used, source)
    _release_memory(source)
    labels, census = LabelRows.joined(census.parts), census._replace(parts=())
    _release_memory(source)
    levels, codes = EffectLevels.of(recipe, labels)
    graph = labels.graph(codes, levels.sizes, source.threads)
    if graph.singletons == census.used:
        raise ValueError(
            f"there are no rows to fit: all {census.used:,} are singletons, which the effects"
            f" {' + '.join(levels.names)} fit exactly; absorb fewer or coarser effects"
        )
    gone = (graph.weights(k) == 0 for k in range(len(codes)))
    levels = replace(levels, dropped=[own if own.any() else None for own in gone])
    known = isinstance(source, HeldSource) and census.used == source.whole.rows
    find = (lambda _: levels.without_singletons(codes)) if known else levels.codes
    coded = rows.converted(partial(_coded, census.levels, find))
    return census, levels, graph, kept(coded) if source.in_memory else coded


def absorb(
    recipe: Recipe, source: Source, settings: Settings, choice: ErrorChoice
) -> tuple[Estimate, Batches | None]:
    """Three passes, and two more where the effects are far larger than what they leave.

    Also the demeaned rows, if they are few enough and the `choice` of errors can use them."""
    threads, frequency = source.threads, settings.weight_kind == "frequency"
    census, effects, graph, rows = _first_pass(recipe, source, evaluated(recipe, source), frequency)
    levels, every = census.levels, range(len(effects.sizes))
    if leverage := choice.cov in ("HC2", "HC3"):
        graph.check_leverage(threads)
    keep = bool(choice.option) and not leverage and isinstance(source, HeldSource)
    keep = keep and all(own.batch.x.rows * (own.batch.x.cols + 1) <= _KEPT_VALUES for own in rows)
    absorbed: dict[str, object] = {"nested": 0}

    layers: list[list[Floats]] = []
    for correcting in (False, True):
        _release_memory(source)
        with levels.naming_errors():
            by_level = sum_by_level(rows, effects.sizes, layers, threads)
            if not correcting:
                absorbed["lengths"], rounding = np.sqrt(by_level.squares), by_level.rounding
            _release_memory(source)
            values, errors = graph.solve(by_level, threads)
            layers.append(values)
            less = demeaned(*next(iter(rows)), layers, threads) if keep else None
            within, raw = rows.reduce(partial(_grams, layers, threads, less), _merged_grams)
            absorbed |= {"errors": errors, "tss": _core.solve(raw).tss}
        absorbed["parameters"] = graph.rank(threads)
        state = within.state()
        state |= {"rounding": np.append(0, rounding), "dropped": within.dropped - graph.singletons}
        sums = Sums(levels, _core.Accumulator.from_state(state), census.skipped)
        sums = replace(
            sums, levels=levels.without_aliased_bases(partial(_rank, sums, absorbed, settings))
        )
        fit, positions = _fit(sums, absorbed, settings)
        assert fit.absorbed is not None
        if correcting:
            _core.require_converged(fit.absorbed)
        elif fit.schema.call(_core.accurate, fit.sums, fit.absorbed, threads):
            break

    pairs = [(pair, *graph.components(*pair)) for pair in combinations(every, 2)]
    splits = [Split(pair, count, (a, b)) for pair, count, a, b in pairs if count > 1]
    tables = [[_chosen(table, positions) for table in layer] for layer in layers]
    found = Effects(effects, tables, splits, graph.singletons, graph.checksums())
    del graph, pairs
    _release_memory(source)
    estimate = Estimate(sums, fit, effects=found)
    if less is None or -1 in positions:
        return estimate.solved(), None
    x = Design([less.x.parts[j] for j in positions], rows=less.x.rows)
    labels = recipe.labels(source.batch(recipe.kinds))
    return estimate.solved(), Batches.of(less._replace(x=x, schema=fit.schema, labels=labels))


def _rank(sums: Sums, absorbed: dict[str, object], settings: Settings, levels: Levels) -> int:
    fit, _ = _fit(replace(sums, levels=levels), absorbed, settings)
    return _core.solve(fit.sums, False, 0.0, False, settings.threads, absorbed=fit.absorbed).rank
