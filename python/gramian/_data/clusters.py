"""The clusters of rows that come as arrays."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from gramian._core import no_cluster
from gramian._data.design import Array
from gramian._data.inputs import check_beside
from gramian._data.keys import is_columns, key_columns
from gramian._data.labels import Codes, to_labels


def cluster_columns(cluster: Any, rows: int, inputs: Mapping[str, Any]) -> list[Any]:
    """One for each way of clustering. `inputs` go beside them."""
    if isinstance(cluster, list | tuple) and not is_columns(cluster, rows):
        cluster = np.array(cluster, dtype=object)  # A pair in each row gives two ways.
    columns = [column for _, column in key_columns(cluster, rows, "cluster")]
    if len(columns) not in (1, 2):
        raise ValueError(f"cluster must be one or two columns of labels, not {len(columns)}")
    check_beside(inputs, rows, "cluster", *columns)
    return columns


def cluster_keys(column: Any) -> Array:
    """A whole column as the integers that the core takes. Integers need no encoding."""
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "biumM" and not np.ma.is_masked(column):
        keys = np.ascontiguousarray(column, np.int64)
        # NaT has the value of no_cluster, as it should. So has one integer, which should not.
        if dtype.kind in "mM" or keys.min(initial=0) != no_cluster:
            return keys
    return code_keys(to_labels(column).codes)


def code_keys(codes: Codes) -> Array:
    keys = np.ascontiguousarray(codes, np.int64)
    return np.where(keys < 0, no_cluster, keys) if codes.min(initial=0) < 0 else keys
