"""How rows become a design: a formula, what its columns hold, and what its terms have learned."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from gramian._data.design import Array, Design, Indicator, Part, Sparse
from gramian._data.labels import Labels, cross, labels_of
from gramian._formula.coding import MAX_COLUMNS, Subterm
from gramian._formula.expression import (
    Expand,
    Factor,
    Variable,
    evaluate,
    evaluate_numbers,
    evaluate_stored,
    kind_of_node,
)
from gramian._formula.functions import is_missing
from gramian._formula.parse import Formula
from gramian._formula.times import TimeColumn
from gramian._readers.records import Kind, Place, Records, first_word, number_like

Cell: TypeAlias = tuple[str, ...]
"""One level of each categorical factor of a subterm."""

# A text column with more levels than this is taken for an identifier, unless it stands in C().
MAX_BARE_LEVELS = 1000

_TRUTH = pa.array(["False", "True"])


def check_levels(factor: Factor, count: int) -> None:
    if count > (MAX_COLUMNS if factor.wrapped else MAX_BARE_LEVELS):
        remedy = (
            f"a model has at most {MAX_COLUMNS:,} columns"
            if count > MAX_COLUMNS
            else f"write C({factor.name}) if each level should have a coefficient"
        )
        raise ValueError(
            f"{factor.name} has at least {count:,} levels, so it looks like an identifier;"
            f" absorb it, as in y ~ x | {factor.variables[0]}, leave it out or cluster by it"
            f" ({remedy})"
        )


@dataclass(frozen=True)
class Evaluated:
    """A batch with every factor evaluated. `y` is NaN in the rows that are to be dropped."""

    values: Mapping[str, Any]
    y: Array | None
    weights: Array | None
    used: Array
    """Which rows are complete and have a weight other than 0."""
    place: Place
    effects: Mapping[str, Labels]
    """The factors of the absorbed effects."""
    skipped: int
    offset: Array | None = None
    """What was taken off `y`."""
    _crossed: dict[tuple[str, ...], tuple[Array, dict[Cell, int]]] = field(default_factory=dict)

    def cross(self, factors: Iterable[Factor]) -> tuple[Array, dict[Cell, int]] | None:
        """One code a row for the categorical factors, and the code of each cell that is in use."""
        names = tuple(f.name for f in factors if isinstance(self.values[f.name], Labels))
        if names and names not in self._crossed:
            self._crossed[names] = cross([self.values[name] for name in names], self.used)
        return self._crossed.get(names)

    def cells(self, subterm: Subterm) -> list[Cell]:
        crossed = self.cross(subterm.factors)
        return [()] if crossed is None else sorted(crossed[1])

    def design(self, subterms: Sequence[Subterm], cells: Sequence[Sequence[Cell]]) -> Design:
        """For each subterm and each product of its numeric columns, one column a cell."""
        parts: list[Part] = []
        for subterm, kept in zip(subterms, cells, strict=True):
            values = [self.values[factor.name] for factor in subterm.factors]
            if len(values) == 1 and getattr(values[0], "ndim", 0) == 1:  # A column as it is.
                parts += values
                continue
            numeric = [np.atleast_2d(value.T) for value in values if not isinstance(value, Labels)]
            with np.errstate(over="ignore"):  # The core refuses the result.
                products = [
                    reduce(partial(np.multiply, dtype=np.float64), columns) if columns else None
                    for columns in itertools.product(*reversed(numeric))
                ]
            if (crossed := self.cross(subterm.factors)) is None:
                parts += [product for product in products if product is not None]
            elif kept and subterm.centred:
                parts += [_contrasts(subterm, kept, *crossed, product) for product in products]
            elif kept:
                codes, present = crossed
                lookup = np.full(int(codes.max(initial=0)) + 1, -1, np.int32)
                for column, cell in enumerate(kept):
                    if cell in present:
                        lookup[present[cell]] = column
                parts += [Indicator(codes, len(kept), lookup, product) for product in products]
        return Design(parts, rows=len(self.used))


def _contrasts(
    subterm: Subterm,
    kept: Sequence[Cell],
    codes: Array,
    present: Mapping[Cell, int],
    product: Array | None,
) -> Sparse:
    """The columns of a subterm under Sum contrasts, where a row may have several entries."""
    column = {cell: j for j, cell in enumerate(kept)}
    table: list[list[tuple[int, int]]] = [[] for _ in range(len(present) + 1)]  # The last is -1's.
    for cell, code in present.items():
        table[code] = [(column[own], sign) for own, sign in subterm.entries(cell) if own in column]
        table[code].sort()
    columns, signs = np.array([e for row in table for e in row], np.int64).reshape(-1, 2).T
    rows = Sparse(np.cumsum([0, *map(len, table)]), columns, 1.0 * signs, len(kept))[codes]
    if product is not None:
        rows.values *= np.repeat(product, np.diff(rows.offsets))
    return rows


def _check_stray_word(factor: Factor, labels: Labels, place: Place) -> None:
    """Refuse a text column whose rows or values are mostly numbers: it would become dummies."""
    if labels.ordered or not (numbers := number_like(labels)).any():
        return
    present = labels.codes[labels.codes >= 0]
    if len(present) and max(numbers[present].mean(), numbers.mean()) > 0.5:
        word = first_word(labels)
        found = f"but {place.row(word[0])} has {word[1]!r}" if word else "stored as text"
        raise ValueError(
            f"column {factor.name!r} is mostly numbers, {found}; make it numeric,"
            f" or write C({factor.name}) if it holds categories"
        )


def check_keys(records: Records, keys: Iterable[str]) -> None:
    """A key that the formula also uses as a number was read as one, and may have been rounded."""
    for name in keys:
        column = records.columns[name]
        if isinstance(column, Labels) or column.dtype != np.float64:
            continue
        sizes = np.abs(np.asarray(column))
        if np.isfinite(sizes[sizes >= 2**53]).any():
            raise ValueError(
                f"{name!r} is rounded where it is used as a number, so it cannot also tell groups,"
                " clusters or effects apart; give those a copy of the column under another name"
            )


def _on_clock(days: Any, zone: str) -> Array:
    """Days since 1970 UTC, from what a zone's clock shows. An hour that repeats is the first."""
    shown = pd.DatetimeIndex(np.rint(days * 86400e6).astype("datetime64[us]"))
    moments = shown.tz_localize(zone, np.ones(len(shown), bool), "shift_forward").tz_convert(None)
    return np.asarray((moments.to_numpy() - np.datetime64(0, "D")) / np.timedelta64(1, "D"))


def _present(records: Records, names: Iterable[str]) -> Array:
    """The rows with a value in each of these columns."""
    present = np.ones(records.rows, bool)
    for name in set(names) - records.finite:
        present &= ~is_missing(records.columns[name])
    return present


@dataclass(frozen=True)
class Recipe:
    formula: Formula
    kinds: Mapping[str, Kind]
    """Every column that the formula, the weights or the keys use."""
    weights: str | None = None
    learned: Mapping[str, Any] = field(default_factory=dict)
    keys: tuple[str, ...] = ()
    """The columns of clusters, times, units or groups."""
    bases: Mapping[str, str] = field(default_factory=dict)
    """Base levels that were settled before summing, so that their columns need no sums."""
    zones: Mapping[str, str] = field(default_factory=dict)
    """The time zones of the fitted columns that had one."""
    time: TimeColumn | None = None
    """The key that holds times."""
    where: str | None = None
    """The condition that selected the rows. Their source applies it."""

    @cached_property
    def subterms(self) -> tuple[Subterm, ...]:
        return tuple(map(self._with_contrasts, self.formula.subterms(self.kinds)))

    def _with_contrasts(self, subterm: Subterm) -> Subterm:
        if not any(subterm.reduced):
            return subterm
        coding = zip(subterm.factors, subterm.reduced, strict=True)
        categories = enumerate(pair for pair in coding if self.is_categorical(pair[0]))
        centred = [
            (place, tuple(self.learned[factor.name]))
            for place, (factor, reduced) in categories
            if reduced and factor.sums_to_zero
        ]
        return subterm._replace(centred=tuple(centred)) if centred else subterm

    @property
    def predictors(self) -> dict[str, Kind]:
        """The columns that a prediction needs."""
        factors = self.formula.every_factor[1:]
        return {name: self.kinds[name] for f in factors for name in f.variables}

    @property
    def dates(self) -> list[str]:
        return [name for name in self.formula.variables if self.kinds[name] == "date"]

    def without_keys(self) -> Recipe:
        used = {*self.formula.variables, self.weights}
        kinds = {name: kind for name, kind in self.kinds.items() if name in used}
        return replace(self, kinds=kinds, keys=(), time=None)

    def labels(self, records: Records) -> tuple[Labels | Array, ...]:
        """Those of each key."""
        time = self.time
        return tuple(
            time.read(records) if time and key == time.name else records.labels(key)
            for key in self.keys
        )

    def is_categorical(self, factor: Factor) -> bool:
        return factor.kind(self.kinds) in ("label", "boolean")

    def suffixes(self, factor: Factor) -> list[str]:
        """What each column of a numeric factor adds to its name."""
        node = factor.node
        return node.transform.suffixes(self.learned[node.key]) if isinstance(node, Expand) else [""]

    @cached_property
    def widths(self) -> list[int]:
        """For each subterm, the columns that one cell takes."""
        return [
            math.prod(len(self.suffixes(f)) for f in subterm.factors if not self.is_categorical(f))
            for subterm in self.subterms
        ]

    def weights_of(self, records: Records) -> Array:
        assert self.weights is not None
        weights: Array = evaluate_numbers(Variable(self.weights), records, {})
        if len(bad := np.flatnonzero((weights < 0) | np.isinf(weights))):
            raise ValueError(
                f"the weight {self.weights!r} is {weights[bad[0]]:g} in"
                f" {records.place.row(bad[0])}; weights must be finite and 0 or more"
            )
        return weights

    def rows(self, records: Records, *, fitting: bool = True) -> Evaluated:
        """Evaluate the factors; when `fitting`, the response and the weights too."""
        if naive := records.naive & self.zones.keys():
            moved = {name: _on_clock(records.columns[name], self.zones[name]) for name in naive}
            records = replace(records, columns={**records.columns, **moved})
        absorbed = self.formula.effect_factors
        check_keys(records, [f.node.name for f in absorbed if isinstance(f.node, Variable)])
        time = self.time.name if self.time else None
        check_keys(records, [key for key in self.keys if fitting and key != time])
        complete = self._complete(records, fitting=fitting)
        used, weights, y = complete, None, None
        if fitting and self.weights is not None:
            weights = self.weights_of(records)
            used = complete & (weights != 0)
        values = {f.name: self._evaluate(f, records, used) for f in self.formula.factors}
        offsets = [self._evaluate(f, records, used) for f in self.formula.offsets]
        offset = np.sum(np.asarray(offsets), axis=0) if offsets else None
        if fitting:
            response = self.formula.response
            y = evaluate_stored(response.node, records, self.learned)
            y = self._finite(response, y, records, used)
            y = y if offset is None else y - offset
            y = y if complete.all() else np.where(complete, y, np.nan)
        effects: dict[str, Any] = {f.name: self._evaluate(f, records, used) for f in absorbed}
        return Evaluated(values, y, weights, used, records.place, effects, records.skipped, offset)

    def _complete(self, records: Records, *, fitting: bool) -> Array:
        """The rows that have all they need. `a | b` does not need b where a holds."""
        needed = {self.weights, *self.keys} if fitting else set()
        complete = np.ones(records.rows, bool)
        for factor in self.formula.every_factor[not fitting :]:
            if not factor.skips_gaps:
                needed.update(factor.variables)
            elif not (present := _present(records, factor.variables)).all():
                complete &= present | ~is_missing(evaluate(factor.node, records, self.learned))
            if factor.makes_gaps:
                complete &= ~is_missing(evaluate(factor.node, records, self.learned))
        for name in set(filter(needed.__contains__, self.kinds)) - records.finite:
            complete &= ~is_missing(records.columns[name])
        return complete

    def _evaluate(self, factor: Factor, records: Records, used: Array) -> Labels | Array:
        if not self.is_categorical(factor):
            numbers = evaluate_stored(factor.node, records, self.learned)
            return self._finite(factor, numbers, records, used)
        value = evaluate(factor.node, records, self.learned)
        if isinstance(value, Labels):
            if factor.skips_gaps:
                self._finite(factor, np.where(is_missing(value), np.nan, 0), records, used)
            if not factor.wrapped:
                if len(value.values) > MAX_BARE_LEVELS:  # A dictionary may hold unused values.
                    check_levels(factor, len(np.unique(value.codes[used])))
                _check_stray_word(factor, value, records.place)
            return value
        value = self._finite(factor, value, records, used)
        if kind_of_node(factor.node, self.kinds) == "boolean":
            return Labels(np.where(used, value, -1).astype(np.int8), _TRUTH, ordered=True)
        return labels_of(value)

    def _finite(self, factor: Factor, value: Array, records: Records, used: Array) -> Array:
        """Refuse an infinite or undefined value in a row that counts; blank it in the others."""
        if isinstance(factor.node, Variable) and factor.node.name in records.finite:
            return value
        finite = np.isfinite(value)
        if finite.all():
            return value
        if len(bad := np.flatnonzero(used & ~finite.reshape(records.rows, -1).all(axis=1))):
            row = bad[0]
            inputs = [(name, records.columns[name]) for name in factor.variables]
            cause = ", ".join(f"{n} is {c[row]:g}" for n, c in inputs if not isinstance(c, Labels))
            state = "undefined" if np.isnan(value[row]).any() else "infinite"
            cause = "" if isinstance(factor.node, Variable) else f", where {cause}"
            raise ValueError(f"{factor.name} is {state} in {records.place.row(row)}{cause}")
        return np.where(finite, value, np.nan) if np.isinf(value).any() else value
