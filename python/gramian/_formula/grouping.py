"""One regression for each value of some columns, in one pass."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from gramian import _core
from gramian._data.batches import Batch
from gramian._data.design import Design
from gramian._data.labels import Labels, cross
from gramian._data.schema import Schema
from gramian._errors import warn
from gramian._fitting.settings import Settings
from gramian._formula.fitting import check_bare_levels
from gramian._formula.recipe import Cell, Recipe
from gramian._formula.sums import Cells, Levels
from gramian._models.groups import GroupFits, GroupSums, fit_groups
from gramian._readers.frames import FrameSource
from gramian._readers.records import Records
from gramian._readers.source import Source


@dataclass(frozen=True)
class _Groups:
    """All groups have the same columns, so that their coefficients line up."""

    levels: Levels
    sums: dict[Cell, _core.Accumulator]
    values: list[dict[str, Any]]
    """For each key column, the value that each of its names stands for."""
    keyless: int

    @staticmethod
    def of(recipe: Recipe, settings: Settings, batch: Records) -> _Groups:
        rows = recipe.rows(batch)
        levels = Levels.of(recipe, rows)
        columns = [batch.labels(name) for name in recipe.keys]
        keyed = np.logical_and.reduce([column.codes >= 0 for column in columns])
        codes, present = cross(columns, keyed)
        assert rows.y is not None
        x = rows.design(recipe.blocks, levels.cells)
        weights = None if rows.weights is None else Design([rows.weights])
        summed = Batch(x, Design([rows.y]), weights, Schema(x.cols))
        with levels.naming_errors():
            sums = GroupSums.of(summed, np.ma.array(codes, mask=~keyed), settings).by_key
        values = [dict(zip(c.names, c.values.to_pylist(), strict=True)) for c in columns]
        by_key = {key: sums[code] for key, code in present.items()}
        return _Groups(levels, by_key, values, batch.rows - int(keyed.sum()))

    def columns(self, cells: Cells) -> GroupSums:
        if cells == self.levels.cells:
            return GroupSums(dict(self.sums))
        positions = np.array(self.levels.positions(self.levels.recipe, cells), np.intp)
        return GroupSums({key: sums.select(positions) for key, sums in self.sums.items()})

    def merged(self, other: _Groups) -> _Groups:
        levels = self.levels.merged(other.levels)
        total = self.columns(levels.cells)
        total.merge(other.columns(levels.cells))
        values = [b | a for a, b in zip(self.values, other.values, strict=True)]
        return _Groups(levels, total.by_key, values, self.keyless + other.keyless)

    def keys(self, *, from_text: bool) -> list[Any]:
        """Each group's key, in the order of `sums`."""
        columns = []
        for values, names in zip(self.values, zip(*self.sums, strict=True), strict=True):
            column = [values[name] for name in names]
            columns.append(_as_numbers(names) or column if from_text else column)
        return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))


def _as_numbers(names: Sequence[str]) -> list[Any] | None:
    """Keys from a CSV file as numbers, if all are then spelled as before: 007 stays text."""
    for number in (int, float):
        with suppress(ValueError):
            numbers = list(map(number, names))
            if tuple(map(Labels.name, numbers)) == names:
                return numbers
    return None


def _check(levels: Levels, rows: int, keyless: int, source: Source) -> None:
    if not rows:
        raise ValueError("there are no rows to fit: each has a missing value or a weight of 0")
    check_bare_levels(levels, rows, source)
    if keyless:
        keys = " or ".join(levels.recipe.keys)
        warn(f"{keyless:,} row{'s' * (keyless > 1)} without a value of {keys} fell in no group")


def _fit_frame(recipe: Recipe, source: FrameSource, settings: Settings) -> GroupFits:
    """With all rows at hand no sums are kept, so a million groups cost little more than ten."""
    batch = source.batch(recipe.kinds)
    rows, columns = recipe.rows(batch), [batch.labels(name) for name in recipe.keys]
    levels = Levels.of(recipe, rows)
    keyed = np.logical_and.reduce([column.codes >= 0 for column in columns])
    _check(levels, int(rows.used.sum()), batch.rows - int(keyed.sum()), source)
    keys = [c.values.take(pa.array(c.codes, mask=c.codes < 0)) for c in columns]
    return fit_groups(
        Design(rows.design(recipe.blocks, levels.fitted).parts, levels.names, batch.rows),
        rows.y,
        pa.table(keys, names=recipe.keys),
        rows.weights,
        fit_intercept=settings.fit_intercept,
        collinear=settings.collinear,
        missing=settings.missing,
        weight_kind=settings.weight_kind,
        n_jobs=settings.n_jobs,
    )


def fit_by(recipe: Recipe, source: Source, settings: Settings) -> GroupFits:
    if isinstance(source, FrameSource):
        return _fit_frame(recipe, source, settings)
    reading = settings.for_workers() if source.has_workers else settings
    groups = source.reduce(recipe.kinds, partial(_Groups.of, recipe, reading), _Groups.merged)
    levels = groups.levels
    _check(levels, sum(sums.rows for sums in groups.sums.values()), groups.keyless, source)
    fitted = groups.columns(levels.fitted).by_key
    by_key = dict(zip(groups.keys(from_text=source.has_text_files), fitted.values(), strict=True))
    return GroupSums(by_key).fit(levels.schema, settings, recipe.keys)
