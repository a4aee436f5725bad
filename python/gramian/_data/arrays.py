"""NumPy arrays and lists as numbers that the core can read, with their gaps."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from gramian._data.design import Array, Nullable


def read_array(data: Any, role: str) -> Array | Nullable:
    try:
        values = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{role} is not rectangular: its rows differ in length") from error
    if values.ndim not in (1, 2):
        found = f"has shape {values.shape}" if values.ndim else f"is a {type(data).__name__}"
        raise ValueError(f"{role} must be an array of one or two dimensions, but {found}")
    mask = getattr(data, "mask", None) if isinstance(data, np.ndarray) else None
    if mask is None or mask.ndim == 0:
        return numeric(values, role)
    return Nullable(
        numeric(np.where(mask, 0, values) if values.dtype == object else values, role), mask
    )


def numeric(values: Array, role: str) -> Array:
    """The array itself wherever the core can read its dtype."""
    kind = values.dtype.kind
    if kind in "fiub":
        return values if values.itemsize <= 8 else values.astype(np.float64)
    if kind == "c":
        raise ValueError(f"Complex data not supported: {role} must be real")
    if kind in "mM":
        raise ValueError(f"{role} holds dates or durations; convert it to numbers in a unit")
    if kind != "O":
        what = "records" if kind == "V" else "text"
        raise ValueError(f"{role} holds {what} (dtype {values.dtype}), not numbers")
    pandas = sys.modules.get("pandas")
    if pandas is not None:
        values = np.where(pandas.isna(values), np.nan, values)
    for cell, value in np.ndenumerate(values):
        if isinstance(value, str | bytes):
            raise ValueError(f"{role} holds text, not numbers: {value!r} at {list(cell)}")
    return values.astype(np.float64)
