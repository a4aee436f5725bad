"""From whatever users pass as X, y and sample_weight to designs that the core reads in place."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from gramian._data.arrays import numeric, read_array
from gramian._data.batches import Batch
from gramian._data.design import Design, Sparse, SparseColumns
from gramian._data.pairing import check_paired
from gramian._data.schema import Schema
from gramian._engines import require_in_memory


def read_batch(X: Any, y: Any, sample_weight: Any = None) -> Batch:
    if y is None:
        raise ValueError("a regression requires y to be passed, but the target y is None")
    x = read_features(X)
    target, flat = read_columns(y, "y")
    if any(isinstance(part, Sparse) for part in target.parts):
        target = Design([target.to_numpy()])
    if target.cols == 0:
        raise ValueError(f"y has no columns (shape={target.shape})")
    _check_length("y", target.rows, x.rows)
    inputs = {"X": X, "y": y}
    check_paired(inputs)
    weights = read_weights(sample_weight, inputs, x.rows)
    schema = Schema(x.cols, target.cols, flat, x.names, target.names, x.labels)
    return Batch(x, target, weights, schema)


def read_weights(sample_weight: Any, inputs: Mapping[str, Any], rows: int) -> Design | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, int | float | np.number):
        return Design([np.broadcast_to(np.float64(sample_weight), rows)])
    weights, _ = read_columns(sample_weight, "sample_weight")
    if weights.cols != 1:
        raise ValueError(f"sample_weight must be one column, but has shape {weights.shape}")
    _check_length("sample_weight", weights.rows, rows)
    check_paired({**inputs, "sample_weight": sample_weight})
    return weights


def read_features(X: Any) -> Design:
    if isinstance(X, Design):
        return X
    require_in_memory(X, "X")
    x, flat = read_columns(X, "X")
    if flat:
        raise ValueError(
            f"X must have two dimensions, but has shape ({x.rows},). Reshape your data: "
            "X.reshape(-1, 1) if it is one feature, or X.reshape(1, -1) if it is one row"
        )
    if x.cols == 0:
        raise ValueError(f"X has 0 feature(s) (shape={x.shape}) while a minimum of 1 is required.")
    return x


def read_columns(data: Any, role: str) -> tuple[Design, bool]:
    """Any matrix or column as a design, and whether it had one dimension."""
    if isinstance(data, Design):
        return data, len(data.parts) == 1 and len(data.parts[0].shape) == 1
    if not isinstance(data, np.ndarray | list | tuple):
        sparse = sys.modules.get("scipy.sparse")
        if sparse is not None and sparse.issparse(data):
            return _read_sparse(data, role)
        from gramian._data.frames import read_frame

        if (frame := read_frame(data, role)) is not None:
            return frame
    part = read_array(data, role)
    return Design([part]), len(part.shape) == 1


def check_beside(inputs: Mapping[str, Any], rows: int, role: str, *columns: Any) -> None:
    """Refuses labels or times that cannot be paired by position with the named `inputs`' rows."""
    named = {role if len(columns) == 1 else f"{role}[{j}]": c for j, c in enumerate(columns)}
    for name, column in named.items():
        _check_length(name, len(column), rows)
    check_paired({**inputs, **named})


def _check_length(role: str, length: int, rows: int) -> None:
    if length != rows:
        raise ValueError(f"X has {rows} rows, but {role} has {length}")


def _read_sparse(matrix: Any, role: str) -> tuple[Design, bool]:
    if matrix.ndim != 2:
        return read_columns(matrix.toarray(), role)
    by_columns = matrix.format == "csc"
    if not by_columns:
        matrix = matrix.tocsr()
    if matrix.dtype != np.float64 and not matrix.has_canonical_format:
        # The core would add repeated entries in float64, and SciPy adds them in their own type.
        matrix = matrix.copy()
        matrix.check_format()
        matrix.sum_duplicates()
    offsets, indices, values = matrix.indptr, matrix.indices, numeric(matrix.data, role)
    if not by_columns:
        return Design([Sparse(offsets, indices, values, matrix.shape[1])]), False
    index = np.int32 if offsets.dtype == indices.dtype == np.int32 else np.int64
    offsets, indices = np.ascontiguousarray(offsets, index), np.ascontiguousarray(indices, index)
    return Design([SparseColumns(offsets, indices, values, matrix.shape[0])]), False
