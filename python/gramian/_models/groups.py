"""One regression for each key."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gramian import _core
from gramian._data.batches import Batch
from gramian._data.design import Array
from gramian._data.inputs import check_beside, read_batch
from gramian._data.keys import key_array, key_columns, sorted_keys
from gramian._data.labels import Codes, Labels, combinations, recoded, to_labels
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
    names, labels = read_keys(groups, "groups", batch.x.rows, inputs)
    return fit_labelled(batch, labels, names, settings, fit_options(settings))


def fit_labelled(
    batch: Batch,
    columns: Sequence[Labels],
    names: tuple[str, ...],
    settings: Settings,
    options: _core.FitOptions,
) -> GroupFits:
    """With all rows at hand no sums are kept, so a million groups cost little more than ten. The
    columns must have no unused values."""
    labels, cells = combinations(columns)
    if not settings.drop:
        refuse_keyless(labels, "groups", batch)
    keys, places = sorted_keys(cells)
    labels = labels if places is None else recoded(labels, places)
    drop, threads = settings.drop, settings.threads
    arrays = batch.schema.call(
        _core.fit_groups, batch.x, batch.y, labels, len(keys), batch.weights, drop, options, threads
    )
    fits = GroupFits(arrays, batch.schema, settings, keys, names)
    fits._report_lost_digits(batch)
    return fits


def read_keys(
    groups: Any, role: str, rows: int, inputs: dict[str, Any]
) -> tuple[tuple[str, ...], list[Labels]]:
    """The names and the labels of the columns of keys that go beside `inputs`."""
    # A tuple within a list is one row's key, even where it is as long as X.
    if isinstance(groups, list | tuple) and (not groups or isinstance(groups[0], tuple)):
        groups = key_array(groups)
    found = key_columns(groups, rows, role)
    if not found:
        raise ValueError(f"{role} has no columns")
    columns = [column for _, column in found]
    check_beside(inputs, rows, role, *columns)
    unnamed = "key{}" if len(found) > 1 else "key"
    labels = [to_labels(c) if isinstance(c, np.ndarray) else to_labels(c).used() for c in columns]
    return tuple(name or unnamed.format(j) for j, (name, _) in enumerate(found)), labels


def refuse_keyless(labels: Codes, role: str, batch: Batch) -> None:
    if labels.min(initial=0) >= 0:
        return
    keyless = np.flatnonzero(labels < 0)
    if batch.weights is not None:
        keyless = keyless[batch.weights[keyless].to_numpy()[:, 0] != 0]
    if len(keyless):
        raise ValueError(
            f'{role}[{keyless[0]}] is NaN or missing; pass missing="drop" to skip such rows'
        )
