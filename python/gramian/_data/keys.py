"""The keys that users give beside arrays, as `groups` or `cluster`, and those they get back."""

from __future__ import annotations

import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from gramian._data.design import Array
from gramian._data.label_table import to_numpy, to_objects
from gramian._data.labels import Codes, Values, is_text, to_labels
from gramian._data.pairing import is_xarray


def key_columns(keys: Any, rows: int, role: str) -> list[tuple[str, Any]]:
    """The name and the values of each column of a column, a frame, a matrix or a list of these.
    A column without a name has ""."""
    if isinstance(keys, list | tuple):
        if is_columns(keys, rows):
            return [column for item in keys for column in key_columns(item, -1, role)]
        return [("", key_array(keys))]
    if is_xarray(keys) and keys.ndim in (1, 2) and keys.dims[0] in keys.indexes:
        # As pandas series, the columns keep the index by which their rows are checked.
        return [("", column) for _, column in key_columns(keys.to_pandas(), rows, role)]
    arrow = sys.modules.get("pyarrow")
    if arrow is not None and isinstance(keys, arrow.Array):
        return [("", keys)]
    for library in filter(None, map(sys.modules.get, ("polars", "pandas"))):
        if isinstance(keys, library.Series):  # Narwhals would take longer than a small fit.
            return [(str(keys.name or ""), keys)]
    if not isinstance(keys, np.ndarray):
        import narwhals.stable.v2 as nw

        frame = nw.from_native(keys, allow_series=True, pass_through=True)
        if isinstance(frame, nw.Series):
            return [(str(frame.name or ""), keys)]
        if isinstance(frame, nw.DataFrame):
            return [(str(column.name), column.to_native()) for column in frame.iter_columns()]
    array = np.asanyarray(keys)
    if array.ndim not in (1, 2):
        found = f"has shape {array.shape}" if array.ndim else f"is {keys!r:.60}"
        raise ValueError(f"{role} must hold one label for each row, but {found}")
    return [("", column) for column in (array.T if array.ndim == 2 else [array])]


def is_columns(items: Sequence[Any], rows: int) -> bool:
    """Whether a list holds whole columns, as `[firm, year]` does, and not one key a row."""
    return all(np.ndim(item) == 1 for item in items) and rows in map(len, items)


def key_array(keys: Collection[Any]) -> Array:
    """One key a cell: of NumPy's own type if all are of one, and never converted to another."""
    kinds = set(map(type, keys))
    if len(kinds) == 1 and issubclass(kinds.pop(), int | float | np.generic):
        array = np.array(list(keys))
        if array.dtype.kind != "f" or not isinstance(next(iter(keys)), int):
            return array
    return np.fromiter(keys, object, len(keys))


def sorted_keys(cells: Sequence[Values]) -> tuple[Array, Codes | None]:
    """Sorts distinct rows by the first column, then the second, ... Returns their values, as
    tuples if there are several columns, and each row's new place; None if no row moves."""
    if len(cells) == 1:
        if _are_rising_integers(cells[0]):
            return cells[0], None
        order = _order(cells[0])
        keys = to_numpy(cells[0])[order]
    else:
        columns = list(map(to_labels, cells))
        order = np.lexsort([_inverse(_order(c.values))[c.codes] for c in reversed(columns)])
        parts = (to_objects(to_numpy(c.values))[c.codes[order]] for c in columns)
        keys = np.fromiter(zip(*parts, strict=True), object, len(order))
    return keys, _inverse(order) if np.count_nonzero(order[1:] < order[:-1]) else None


def _are_rising_integers(values: Values) -> bool:
    whole = isinstance(values, np.ndarray) and values.dtype.kind in "iu"
    return whole and not np.count_nonzero(values[1:] < values[:-1])


def _inverse(order: Codes) -> Codes:
    places = np.empty(len(order), np.intp)
    places[order] = np.arange(len(order))
    return places


def _order(values: Values) -> Codes:
    """Values that cannot be compared, such as numbers and text, are sorted by type first."""
    if is_text(values):
        import pyarrow.compute as pc

        return np.asarray(pc.sort_indices(values), np.intp)
    array = to_numpy(values)
    if array.dtype != object:
        return array.argsort(kind="stable")  # It is quick where they are in order already.
    keys, places = array.tolist(), range(len(array))
    for key in (keys.__getitem__, lambda k: (type(keys[k]).__name__, keys[k])):
        with suppress(TypeError):
            return np.array(sorted(places, key=key), np.intp)
    return np.array(sorted(places, key=lambda k: repr(keys[k])), np.intp)
