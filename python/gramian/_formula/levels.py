"""The levels that a formula's categorical factors have shown, and the columns that they make."""

from __future__ import annotations

import itertools
import math
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from gramian import _core
from gramian._data.labels import Labels, is_text
from gramian._data.schema import Schema
from gramian._errors import listed
from gramian._formula.coding import MAX_COLUMNS, Subterm
from gramian._formula.expression import Factor
from gramian._formula.recipe import Cell, Evaluated, Recipe, check_levels
from gramian._readers.source import Source

SubtermCells = Sequence[Sequence[Cell]]
"""For each subterm, the cells that have columns."""


class Ordering(NamedTuple):
    """What the data has shown of how one factor's levels sort and print."""

    declared: frozenset[tuple[str, ...]] = frozenset()
    numeric: bool = True
    real: bool = True
    """Whether they were floats, which print as 2.0."""

    @staticmethod
    def of(labels: Labels) -> Ordering:
        declared = frozenset([tuple(labels.names)] if labels.ordered else [])
        if not len(labels.values):
            return Ordering()
        return Ordering(declared, labels.numeric, pa.types.is_floating(labels.values.type))

    def merged(self, other: Ordering) -> Ordering:
        declared = self.declared | other.declared
        return Ordering(declared, self.numeric and other.numeric, self.real and other.real)

    def sort(self, levels: Iterable[str]) -> list[str]:
        """In a declared order that covers them all; else by value, else by text."""
        present = set(levels)
        if covering := [order for order in self.declared if present <= set(order)]:
            return [level for level in min(covering) if level in present]
        if self.numeric:
            try:
                return sorted(sorted(present), key=lambda level: float(level.replace(",", ".")))
            except ValueError:  # Thousands separators.
                pass
        return sorted(present)

    def show(self, level: str) -> str:
        if self.real:
            return str(float(level))
        return re.sub(r"[\x00-\x1f\x7f]", lambda control: repr(control[0])[1:-1], level)


def _keys(recipe: Recipe, cells: SubtermCells) -> list[tuple[tuple[str, ...], int, Cell]]:
    """What identifies each column of `Evaluated.design`."""
    return [
        (subterm.names, product, cell)
        for subterm, width, kept in zip(recipe.subterms, recipe.widths, cells, strict=True)
        for product in range(width)
        for cell in kept
    ]


def _plain_name(value: Any, dtype: pa.DataType) -> str:
    """One name in any type: 1 for True and 1.00, 0.1 for a float32 0.1, and a time in UTC."""
    if dtype in (pa.float16(), pa.float32()):
        value = float(str(dtype.to_pandas_dtype()(value)))
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    if isinstance(value, bool | Decimal):
        return Labels.name(int(value) if value == int(value) else f"{value:f}".rstrip("0"))
    return Labels.name(value)


def _in_order(factor: Factor, levels: list[str]) -> list[str]:
    """In the order that the formula lists, if it does."""
    if factor.order and (others := [level for level in levels if level not in factor.order]):
        raise ValueError(
            f"{factor.name} does not list {listed(others)}; add to its levels, or leave out those"
            " rows with where="
        )
    return sorted(levels, key=factor.order.index) if factor.order else levels


def _level_at(position: int, name: str, levels: Sequence[str]) -> str:
    if not 1 <= position <= len(levels):
        raise ValueError(
            f"in {name}, a number is a position among the {len(levels)} levels, as in R; for the"
            f" level itself, write ref='{position}'"
        )
    return levels[position - 1]


class TooWideError(ValueError):
    """More columns than a model may have."""


def _check_width(recipe: Recipe, counts: Sequence[int]) -> None:
    sizes = [width * count for width, count in zip(recipe.widths, counts, strict=True)]
    if sum(sizes) > MAX_COLUMNS:
        widest = ":".join(recipe.subterms[sizes.index(max(sizes))].names)
        raise TooWideError(
            f"the formula needs at least {sum(sizes):,} columns, {max(sizes):,} of them for"
            f" {widest}, and a model has at most {MAX_COLUMNS:,}"
        )


@dataclass(frozen=True)
class Levels:
    """The categories that some rows hold."""

    recipe: Recipe
    cells: SubtermCells
    """For each subterm, the cells that some row is in."""
    orderings: Mapping[str, Ordering]
    contrasted: frozenset[tuple[int, int]] = frozenset()
    """Subterms, and factors within them, that lose a chosen base level since it is aliased."""
    spellings: Mapping[tuple[str, str], str] = field(default_factory=dict, compare=False)
    """For a factor and a level whose name depends on its type, the `_plain_name`."""

    def __post_init__(self) -> None:
        for factor, levels in self.seen.values():
            check_levels(factor, len(levels))
            known = self.recipe.learned.get(factor.name) if factor.sums_to_zero else None
            if known and (new := sorted(levels.difference(known))):
                raise ValueError(
                    f"{factor.name} cannot gain {listed(new)}, since that changes all its columns;"
                    " fit all the rows at once"
                )
        _check_width(self.recipe, list(map(len, self.summed)))

    @staticmethod
    def of(recipe: Recipe, rows: Evaluated) -> Levels:
        labels = {name: v for name, v in rows.values.items() if isinstance(v, Labels)}
        orderings = {name: Ordering.of(column) for name, column in labels.items()}
        spellings = {
            (name, level): plain
            for name, column in labels.items()
            if not is_text(column.values)
            for level, value in zip(column.names, column.values.to_pylist(), strict=True)
            if (plain := _plain_name(value, column.values.type)) != level
        }
        cells = [rows.cells(subterm) if labels else [()] for subterm in recipe.subterms]
        return Levels(recipe, cells, orderings, spellings=spellings)

    def merged(self, other: Levels) -> Levels:
        cells = [sorted({*a, *b}) for a, b in zip(self.cells, other.cells, strict=True)]
        orderings = {name: o.merged(other.orderings[name]) for name, o in self.orderings.items()}
        spellings = {**self.spellings, **other.spellings}
        both = Levels(self.recipe, cells, orderings, spellings=spellings)
        for name in {name for name, _ in spellings} & both.seen.keys():
            known: dict[str, str] = {}
            for level in sorted(both.seen[name][1]):
                if (own := known.setdefault(spellings.get((name, level), level), level)) != level:
                    raise ValueError(
                        f"{name} has one value as {own!r} in some rows and as {level!r} in others;"
                        " store the column in the same type, unit and time zone everywhere"
                    )
        return both

    def without_aliased_bases(self, rank: Callable[[Levels], int]) -> Levels:
        """C(period, Treatment(2)):treated has a column for every period. Where other terms explain
        their sum, one must go: the chosen base level, so that the others are contrasts with it."""
        chosen = [
            (s, f)
            for s, subterm in enumerate(self.subterms)
            for f, factor in enumerate(subterm.factors)
            if factor.base is not None and not subterm.reduced[f]
        ]
        levels, whole = self, rank(self) if chosen else 0
        for place in chosen:
            fewer = replace(levels, contrasted=levels.contrasted | {place})
            if rank(fewer) == whole:
                levels = fewer
        return levels

    @cached_property
    def subterms(self) -> list[Subterm]:
        """The recipe's, as they are fitted."""
        subterms = list(self.recipe.subterms)
        for b, f in self.contrasted:
            reduced = subterms[b].reduced
            subterms[b] = subterms[b]._replace(reduced=(*reduced[:f], True, *reduced[f + 1 :]))
        return subterms

    @cached_property
    def summed(self) -> SubtermCells:
        """The cells that have sums: all that were seen, but for those of settled base levels."""
        summed, bases = [], self.recipe.bases
        for subterm, cells in zip(self.recipe.subterms, self.cells, strict=True):
            if subterm.centred:
                cells = sorted({own for cell in cells for own, _ in subterm.entries(cell)})
            if bases:
                omitted = [
                    bases[f.name] if reduced and not f.sums_to_zero else None
                    for f, reduced in zip(subterm.factors, subterm.reduced, strict=True)
                    if f.name in bases
                ]
                cells = [cell for cell in cells if not any(map(operator.eq, cell, omitted))]
            summed.append(cells)
        return summed

    @cached_property
    def seen(self) -> dict[str, tuple[Factor, set[str]]]:
        seen: dict[str, tuple[Factor, set[str]]] = {}
        if not self.orderings:
            return seen
        for subterm, cells in zip(self.recipe.subterms, self.cells, strict=True):
            for i, factor in enumerate(filter(self.recipe.is_categorical, subterm.factors)):
                seen.setdefault(factor.name, (factor, set()))[1].update(cell[i] for cell in cells)
        return seen

    @cached_property
    def ordered(self) -> dict[str, list[str]]:
        """Each categorical factor's levels, the base first."""
        ordered = {}
        for name, (factor, seen) in self.seen.items():
            levels = _in_order(factor, self.orderings[name].sort(seen))
            base = self.recipe.bases.get(name, factor.base)
            base = _level_at(base, name, levels) if isinstance(base, int) else base
            if absent := [own for own in (base, *factor.omitted) if own not in (None, *seen)]:
                raise ValueError(f"{name} has no level {absent[0]!r}, only {listed(levels)}")
            if base is not None:
                levels.insert(0, levels.pop(levels.index(base)))
            ordered[name] = levels
        return ordered

    def _with_columns(self, factor: Factor, reduced: bool) -> list[str]:
        if factor.sums_to_zero:
            return list(self.recipe.learned[factor.name][: -1 if reduced else None])
        return [own for own in self.ordered[factor.name][reduced:] if own not in factor.omitted]

    @cached_property
    def fitted(self) -> SubtermCells:
        """The cells that get coefficients. The first factor varies fastest, as in R."""
        if not self.orderings:  # There is no category.
            return self.cells
        choices = [
            [
                self._with_columns(factor, reduced)
                for factor, reduced in zip(subterm.factors, subterm.reduced, strict=True)
                if factor.name in self.ordered
            ]
            for subterm in self.subterms
        ]
        _check_width(self.recipe, [math.prod(map(len, levels)) for levels in choices])
        return [[cell[::-1] for cell in itertools.product(*levels[::-1])] for levels in choices]

    @cached_property
    def names(self) -> list[str]:
        """The coefficients' names, without the intercept."""
        names = []
        for subterm, cells in zip(self.subterms, self.fitted, strict=True):
            if len(subterm.factors) == 1 and (own := subterm.factors[0]).name not in self.ordered:
                names += [(own.label or own.name) + end for end in self.recipe.suffixes(own)]
                continue
            numeric = [
                self.recipe.suffixes(f) for f in subterm.factors if f.name not in self.ordered
            ]
            for product, cell in itertools.product(itertools.product(*numeric[::-1]), cells):
                suffixes, levels = reversed(product), iter(cell)
                names.append(
                    ":".join(
                        self._name(f, reduced, next(levels))
                        if f.name in self.ordered
                        else (f.label or f.name) + next(suffixes)
                        for f, reduced in zip(subterm.factors, subterm.reduced, strict=True)
                    )
                )
        return names

    def _name(self, factor: Factor, reduced: bool, level: str) -> str:
        ordering = self.orderings[factor.name]
        if factor.label:
            return f"{factor.label}::{ordering._replace(real=False).show(level)}"
        contrast = "S." if factor.sums_to_zero else "T."
        return f"{factor.name}[{contrast * reduced}{ordering.show(level)}]"

    @cached_property
    def terms(self) -> list[str]:
        """The term that each of `names` belongs to."""
        subterms = zip(self.subterms, self.recipe.widths, self.fitted, strict=True)
        return [
            subterm.term for subterm, width, cells in subterms for _ in range(width * len(cells))
        ]

    @property
    def schema(self) -> Schema:
        response = self.recipe.formula.response.name
        return Schema(len(self.names), names=tuple(self.names), target_names=(response,))

    @cached_property
    def keys(self) -> list[tuple[tuple[str, ...], int, Cell]]:
        return _keys(self.recipe, self.summed)

    def positions(self, recipe: Recipe, cells: SubtermCells) -> list[int]:
        """Where another design's columns are among these levels'; -1 where they are not."""
        position = {key: j for j, key in enumerate(self.keys)}
        return [position.get(key, -1) for key in _keys(recipe, cells)]

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Word what the core refuses by its term. `Recipe.rows` has caught all but overflow."""
        try:
            yield
        except _core.BadValue as error:
            name = (
                self.recipe.formula.response.name if error.operand == "y" else self.recipe.weights
            )
            if error.operand == "X":
                name = ":".join(self.keys[error.column][0])
            size = "small" if error.fault == "too_small" else "large"
            raise ValueError(f"{name} is too {size} to square; rescale it") from None

    def check_seen(self, rows: Evaluated) -> None:
        """Refuse rows with a level, or a combination of levels, that has no estimate."""
        for subterm, cells in zip(self.recipe.subterms, self.cells, strict=True):
            codes, present = rows.cross(subterm.factors) or (None, {})
            if unseen := present.keys() - set(cells):
                row, cell = min(
                    (int((rows.used & (codes == present[c])).argmax()), c) for c in unseen
                )
                names = [f.name for f in subterm.factors if f.name in self.ordered]
                found = " with ".join(f"{n} = {v!r}" for n, v in zip(names, cell, strict=True))
                known = f"; its levels are {listed(self.ordered[names[0]])}" * (len(names) == 1)
                raise ValueError(
                    f"{rows.place.row(row)} has {found}, which the fit never saw{known}"
                )


def find_levels(recipe: Recipe, source: Source, factors: Iterable[Factor]) -> dict[str, list[str]]:
    """A pass that only looks for these factors' levels in the rows to fit."""
    terms = tuple((replace(f, sums_to_zero=False, slope=None),) for f in factors)
    apart = replace(recipe, formula=replace(recipe.formula, terms=terms, instruments=()))
    levels = source.reduce(
        recipe.kinds, lambda records: Levels.of(apart, recipe.rows(records)), Levels.merged
    )
    return levels.ordered
