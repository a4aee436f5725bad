"""The passes that absorb effects. With Z = [X, y] and D the dummies, the fit is that of Z − DA,
where DᵀWD A = DᵀWZ. cpp/include/gramian/absorb.hpp has the steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gramian import _core
from gramian._data.batches import Batch, Batches
from gramian._data.design import Array, Design, Floats
from gramian._data.labels import Codes, to_labels
from gramian._engines.engine import Pass
from gramian._fitting.settings import Settings
from gramian._fitting.state import Fit
from gramian._formula.effect_levels import EffectLevels, LabelRows, evaluated, kept
from gramian._formula.effects import Effects, Layers, Split, demeaned
from gramian._formula.estimate import Estimate
from gramian._formula.levels import Levels
from gramian._formula.recipe import Evaluated, Recipe
from gramian._formula.refusals import check_bare_levels
from gramian._formula.sums import Sums, sum_source
from gramian._inference.choice import ErrorChoice
from gramian._readers.held import HELD_CELLS, HeldSource
from gramian._readers.source import Source

# Values that are demeaned at a time: more spread the cost of a call, fewer stay in the cache.
_CHUNK_VALUES = 1 << 20
_MIN_CHUNK_ROWS = 1 << 14
# Sums are added up once they take this many times their table's room. More saves time.
_WAITING = 1.3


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


class _Coded(NamedTuple):
    """Rows with a column for every level of their categories, and their effects' codes."""

    batch: Batch
    codes: Sequence[Codes]

    def chunks(self) -> Iterator[_Coded]:
        step = max(_MIN_CHUNK_ROWS, _CHUNK_VALUES // (self.batch.x.cols + 1))
        for start in range(0, self.batch.x.rows, step):
            rows = slice(start, start + step)
            yield _Coded(self.batch.take(rows), [own[rows] for own in self.codes])


def _coded(levels: Levels, codes: Callable[[Evaluated], list[Codes]], rows: Evaluated) -> _Coded:
    assert rows.y is not None
    x = rows.design(levels.recipe.subterms, levels.summed)
    weights = None if rows.weights is None else Design([rows.weights])
    return _Coded(Batch(x, Design([rows.y]), weights, levels.schema), codes(rows))


_Share = tuple["Codes | slice", Floats]
"""Some levels of an effect, each once, and their sums."""


def _total(size: int, shares: Sequence[_Share]) -> Floats:
    if len(shares) == 1 and isinstance(shares[0][0], slice):
        return shares[0][1]
    total = np.zeros((size, shares[0][1].shape[1]))
    for places, sums in shares:
        total[places] += sums
    return total


class _LevelSums(NamedTuple):
    """DᵀWZ. A batch holds only the levels that it has, so its size follows its rows."""

    sizes: Sequence[int]
    shares: Sequence[Sequence[_Share]]
    squares: Floats
    rounding: Floats

    @staticmethod
    def of(sizes: Sequence[int], threads: int, coded: _Coded) -> _LevelSums:
        batch, codes, counts = coded.batch, list(coded.codes), list(sizes)
        places: list[Codes | slice] = [slice(None)] * len(sizes)
        for k, own in enumerate(codes):
            if sizes[k] > len(own) // 2:
                labels = to_labels(np.maximum(own, 0))
                codes[k] = np.where(own < 0, -1, labels.codes).astype(np.int32)
                places[k], counts[k] = labels.values, len(labels.values)
        weights = None if batch.weights is None else batch.weights.to_numpy()[:, 0]
        sums, *rest = _core.sum_by_level(batch.x, batch.y, codes, counts, weights, threads)
        return _LevelSums(sizes, [[share] for share in zip(places, sums, strict=True)], *rest)

    def merged(self, other: _LevelSums) -> _LevelSums:
        """Adding up copies an effect's whole table, so shares wait until they outgrow it."""
        shares = [[*a, *b] for a, b in zip(self.shares, other.shares, strict=True)]
        for k, size in enumerate(self.sizes):
            if sum(len(sums) for _, sums in shares[k]) >= _WAITING * size:
                shares[k] = [(slice(None), _total(size, shares[k]))]
        rounding = np.maximum(self.rounding, other.rounding)
        return _LevelSums(self.sizes, shares, self.squares + other.squares, rounding)


def _solve(
    graph: _core.EffectGraph, sizes: Sequence[int], rows: Pass[_Coded], layers: Layers, threads: int
) -> tuple[list[Floats], Floats, Floats, Floats]:
    """The effects that `layers` leave; and for each column their error, its length and rounding."""

    def summarise(coded: _Coded) -> _LevelSums:
        if not layers:
            return _LevelSums.of(sizes, threads, coded)
        less = (c._replace(batch=demeaned(*c, layers, threads, True)) for c in coded.chunks())
        return reduce(_LevelSums.merged, map(partial(_LevelSums.of, sizes, threads), less))

    _, shares, squares, rounding = rows.reduce(summarise, _LevelSums.merged)
    tables = list(map(_total, sizes, shares))
    del shares
    return *graph.solve(tables, squares, threads), np.sqrt(squares), rounding


_Grams = tuple[_core.Accumulator, _core.Accumulator]
"""The sums of the demeaned rows, and those of y as it was."""


def _merged_grams(first: _Grams, second: _Grams) -> _Grams:
    return first[0].merged(second[0]), first[1].merged(second[1])


def _grams(layers: Layers, threads: int, whole: Batch | None, coded: _Coded) -> _Grams:
    """`whole` has these rows, if they are demeaned already."""

    def of_chunk(chunk: _Coded, own: _Coded) -> _Grams:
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


def _first_pass(
    recipe: Recipe, source: Source, rows: Pass[Evaluated], frequency: bool
) -> tuple[_Census, EffectLevels, _core.EffectGraph, Pass[_Coded]]:
    """With the rows for the later passes."""
    summarise = partial(_Census.of, recipe, frequency, not source.in_memory)
    census = rows.reduce(summarise, _Census.merged)
    if not census.used:
        sum_source(recipe, source).check_rows()  # It names the columns at fault.
    check_bare_levels(census.levels, census.used, source)
    if not source.in_memory:
        pa.default_memory_pool().release_unused()  # What the reader freed would add to the peak.
    labels, census = LabelRows.joined(census.parts), census._replace(parts=())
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
    keep = keep and all(own.batch.x.rows * (own.batch.x.cols + 1) <= HELD_CELLS for own in rows)
    absorbed: dict[str, object] = {"nested": 0}

    layers: list[list[Floats]] = []
    for correcting in (False, True):
        with levels.naming_errors():
            values, errors, *columns = _solve(graph, effects.sizes, rows, layers, threads)
            layers.append(values)
            less = demeaned(*next(iter(rows)), layers, threads) if keep else None
            within, raw = rows.reduce(partial(_grams, layers, threads, less), _merged_grams)
            if not correcting:
                absorbed["lengths"], rounding = columns
            absorbed |= {"errors": errors, "tss": _core.solve(raw).tss}
        absorbed["parameters"] = graph.rank(threads)
        state = within.state()
        state |= {"rounding": np.r_[0, rounding], "dropped": within.dropped - graph.singletons}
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

    pairs = ((pair, *graph.components(*pair)) for pair in combinations(every, 2))
    splits = [Split(pair, count, (a, b)) for pair, count, a, b in pairs if count > 1]
    tables = [[_chosen(table, positions) for table in layer] for layer in layers]
    found = Effects(effects, tables, splits, graph.singletons, graph.checksums())
    estimate = Estimate(sums, fit, effects=found)
    if less is None or -1 in positions:
        return estimate.solved(), None
    x = Design([less.x.parts[j] for j in positions], rows=less.x.rows)
    labels = recipe.labels(source.batch(recipe.kinds))
    return estimate.solved(), Batches.of(less._replace(x=x, schema=fit.schema, labels=labels))


def _rank(sums: Sums, absorbed: dict[str, object], settings: Settings, levels: Levels) -> int:
    fit, _ = _fit(replace(sums, levels=levels), absorbed, settings)
    return _core.solve(fit.sums, False, 0.0, False, settings.threads, absorbed=fit.absorbed).rank
