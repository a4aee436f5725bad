"""One regression for each key."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramian import _core
from gramian._data.batches import Batch
from gramian._data.design import Array
from gramian._data.inputs import check_beside, read_batch
from gramian._data.labels import (
    Labelled,
    is_columns,
    key_array,
    plain_keys,
    read_key_columns,
    read_keys,
    sorted_order,
)
from gramian._data.schema import Schema
from gramian._fitting.migrations import restorable
from gramian._fitting.settings import Settings
from gramian._models.many import Fits, fit_options, many_settings


@restorable
class GroupFits(Fits):
    """One fit for each of the sorted `keys`."""

    _unit = "groups"

    def __init__(
        self,
        arrays: dict[str, Array],
        schema: Schema,
        settings: Settings,
        keys: Array,
        key_names: tuple[str, ...],
    ) -> None:
        super().__init__(arrays, schema, settings)
        self.keys, self.key_names = keys, key_names

    def _identifiers(self) -> list[tuple[str, Array]]:
        if len(self.key_names) == 1:
            return [(self.key_names[0], self.keys)]
        return [
            (name, key_array([key[k] for key in self.keys]))
            for k, name in enumerate(self.key_names)
        ]


def fit_groups(
    X: Any,
    y: Any,
    groups: Any,
    sample_weight: Any = None,
    *,
    fit_intercept: bool = True,
    collinear: str = "min_norm",
    missing: str = "raise",
    weight_kind: str = "precision",
    n_jobs: int | None = None,
) -> GroupFits:
    """Fits the rows of each key, as a `Regressor` with these parameters would fit them alone.

    `groups` holds one key a row, of any type and in any order, or several columns of them. A tiny
    or collinear group is flagged by its `status` and `rank`, and never stops the others.
    """
    settings = many_settings(fit_intercept, collinear, missing, weight_kind, n_jobs)
    batch = read_batch(X, y, sample_weight)
    inputs = {"X": X, "y": y, "sample_weight": sample_weight}
    (keys, labels), names = _read_groups(groups, batch, settings, inputs)
    options, drop, threads = fit_options(settings), settings.drop, settings.threads
    arrays = batch.schema.call(
        _core.fit_groups, batch.x, batch.y, labels, len(keys), batch.weights, drop, options, threads
    )
    fits = GroupFits(arrays, batch.schema, settings, keys, names)
    fits._report_lost_digits(batch)
    return fits


class GroupSums:
    """Each key's sums, for rows that come in batches."""

    def __init__(self, by_key: dict[Any, _core.Accumulator] | None = None) -> None:
        self.by_key = {} if by_key is None else by_key

    @classmethod
    def of(cls, batch: Batch, groups: Any, settings: Settings) -> GroupSums:
        (keys, labels), _ = _read_groups(groups, batch, settings, {})
        sums = batch.schema.call(
            _core.accumulate_groups,
            batch.x,
            batch.y,
            labels,
            len(keys),
            batch.weights,
            settings.drop,
            settings.threads,
        )
        return cls(dict(zip(plain_keys(keys), sums, strict=True)))

    def merge(self, other: GroupSums) -> None:
        for key, sums in other.by_key.items():
            own = self.by_key.get(key)
            self.by_key[key] = sums if own is None else own.merged(sums)

    def fit(
        self, schema: Schema, settings: Settings, key_names: tuple[str, ...] = ("key",)
    ) -> GroupFits:
        found = list(self.by_key)
        keys = [found[k] for k in sorted_order(found)]
        sums = tuple(self.by_key[key] for key in keys)
        arrays = _core.fit_sums(
            sums, schema.features, schema.targets, fit_options(settings), settings.threads
        )
        fits = GroupFits(arrays, schema, settings, key_array(keys), key_names)
        fits._report_lost_digits()
        return fits


def _read_groups(
    groups: Any, batch: Batch, settings: Settings, inputs: dict[str, Any]
) -> tuple[Labelled, tuple[str, ...]]:
    rows = batch.x.rows
    # A tuple within a list is one row's key, even where it is as long as X.
    listed = isinstance(groups, list | tuple) and groups and not isinstance(groups[0], tuple)
    if listed and is_columns(groups, rows):
        check_beside(inputs, rows, "groups", *groups)
        labelled, names = read_key_columns(groups)
    else:
        labelled, names = read_keys(groups)
        check_beside(inputs, rows, "groups", groups)
    if not settings.drop and labelled.labels.min(initial=0) < 0:
        keyless = np.flatnonzero(labelled.labels < 0)
        if batch.weights is not None:
            keyless = keyless[batch.weights[keyless].to_numpy()[:, 0] != 0]
        if len(keyless):
            raise ValueError(
                f'groups[{keyless[0]}] is NaN or missing; pass missing="drop" to skip such rows'
            )
    return labelled, names
