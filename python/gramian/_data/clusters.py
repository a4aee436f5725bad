"""The clusters of rows that come as arrays."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from gramian._core import alone_in_cell, no_cluster
from gramian._data.design import Array
from gramian._data.inputs import check_beside
from gramian._data.keys import is_columns, key_columns
from gramian._data.labels import Codes, to_labels

# Summing rows that are alone in their cell apart saves their memory, but takes one more reading.
_MIN_ALONE = 1 / 16


def read_clusters(
    cluster: Any, rows: int, inputs: Mapping[str, Any], *, whole: bool
) -> tuple[Any, ...]:
    """A batch's labels, one for each way of clustering; `inputs` go beside them. Where these are
    the `whole` data, they are the core's integers, and may end with which rows are alone."""
    if isinstance(cluster, list | tuple) and not is_columns(cluster, rows):
        cluster = np.array(cluster, dtype=object)  # A pair in each row gives two ways.
    columns = [column for _, column in key_columns(cluster, rows, "cluster")]
    if len(columns) not in (1, 2):
        raise ValueError(f"cluster must be one or two columns of labels, not {len(columns)}")
    check_beside(inputs, rows, "cluster", *columns)
    if not whole:
        return tuple(map(to_labels, columns))
    keys = tuple(map(_keys, columns))
    if len(keys) == 2 and (alone := alone_in_cell(*keys)).mean() >= _MIN_ALONE:
        return *keys, alone
    return keys


def _keys(column: Any) -> Array:
    """A whole column as the integers that the core takes. Integers need no encoding."""
    dtype: Any = getattr(column, "dtype", None)
    if getattr(dtype, "tz", None) is not None:  # pandas' zoned times, which this turns to UTC.
        return _keys(np.asarray(column, dtype.base))
    if isinstance(dtype, np.dtype) and dtype.kind in "biumM" and not np.ma.is_masked(column):
        keys = np.ascontiguousarray(column, np.int64)
        # NaT has the value of no_cluster, as it should. So has one integer, which should not.
        if dtype.kind in "mM" or keys.min(initial=0) != no_cluster:
            return keys
    return code_keys(to_labels(column).codes)


def code_keys(codes: Codes) -> Array:
    keys = np.ascontiguousarray(codes, np.int64)
    return np.where(keys < 0, no_cluster, keys) if codes.min(initial=0) < 0 else keys
