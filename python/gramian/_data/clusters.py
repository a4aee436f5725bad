"""Cluster labels of any type, as the integers that the core takes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from math import floor
from numbers import Real
from typing import Any

import numpy as np

from gramian._core import no_cluster
from gramian._data.design import Array
from gramian._data.inputs import check_beside
from gramian._data.labels import is_columns, read_keys


def stable_keys(names: Iterable[str], codes: Array) -> Array:
    """Keys for the labels `names[codes]` that agree between batches and processes, with no table to
    share: a 64-bit hash of the name. A code of -1 is a missing label."""
    from pandas.util import hash_array

    hashes = hash_array(np.fromiter(names, object), categorize=False).view(np.int64)
    return np.append(hashes, no_cluster).take(codes)


def read_clusters(cluster: Any, rows: int, inputs: Mapping[str, Any]) -> list[Array]:
    """Keys for each way of clustering, given the labels of all rows. `inputs` go beside them."""
    columns = _columns(cluster, rows)
    if len(columns) not in (1, 2):
        raise ValueError(f"cluster must be one or two columns of labels, not {len(columns)}")
    check_beside(inputs, rows, "cluster", *columns)
    return list(map(_keys, columns))


def read_partition_clusters(
    ways: Iterable[Any], rows: int, inputs: Mapping[str, Any]
) -> list[Array]:
    """The same for some of the rows: equal labels get equal keys in every partition."""
    columns = [column for way in ways for column in _columns(way, rows)]
    return list(map(_keys_anywhere, columns, read_clusters(columns, rows, inputs)))


def _keys_anywhere(column: Any, local_keys: Array) -> Array:
    labels = np.asarray(column)
    if labels.dtype.kind in "biu" and np.array_equal(labels, local_keys):
        return local_keys
    distinct, firsts, codes = np.unique(local_keys, return_index=True, return_inverse=True)
    labels = np.asarray(column, dtype=object)[firsts].tolist()
    names = (f"{isinstance(label, str)} {label}" for label in labels)
    keys = stable_keys(names, np.where(distinct == no_cluster, -1, np.arange(len(labels))))
    for k, label in enumerate(labels):
        # A whole number is its own key, also in a partition that holds it as a float.
        if isinstance(label, Real) and abs(float(label)) < 2**63 and label == floor(label):
            keys[k] = no_cluster if distinct[k] == no_cluster else floor(label)
    return np.ascontiguousarray(keys[codes])


def _columns(cluster: Any, rows: int) -> list[Any]:
    if isinstance(cluster, list | tuple):
        if is_columns(cluster, rows):
            return list(cluster)
        cluster = np.array(cluster, dtype=object)
    if not isinstance(cluster, np.ndarray):
        import narwhals.stable.v2 as nw

        frame = nw.from_native(cluster, allow_series=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            return [column.to_native() for column in frame.iter_columns()]
    if np.ndim(cluster) not in (1, 2):
        raise ValueError(f"cluster must hold one label for each row, but is {cluster!r:.60}")
    return list(cluster.T) if np.ndim(cluster) == 2 else [cluster]


def _keys(column: Any) -> Array:
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "biumM" and not np.ma.is_masked(column):
        return np.ascontiguousarray(column, np.int64)  # NaT has the value of no_cluster.
    labels = read_keys(column)[0].labels
    return np.where(labels < 0, np.int64(no_cluster), labels.astype(np.int64, copy=False))
