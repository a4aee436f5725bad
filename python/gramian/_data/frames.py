"""pandas, polars, Arrow and xarray inputs, read column by column where they lie."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from importlib.util import find_spec
from typing import Any

import narwhals as nw
import numpy as np

from gramian._data.arrays import read_array
from gramian._data.design import Array, Chunked, Dense, Design, Nullable
from gramian._data.pairing import is_xarray

# Up to a megabyte, copying a frame takes less time than asking for each of its columns.
_MAX_COPIED_CELLS = 2**17
# So it does for a frame that is wider than tall, up to this many rows.
_MAX_COPIED_ROWS = 4096
# Beyond this many columns, it pays to look for a way to take them all at once.
_FEW_COLUMNS = 16


def read_frame(data: Any, role: str) -> tuple[Design, bool] | None:
    """A frame or a series as a design, and whether it was a series. None for anything else."""
    if is_xarray(data) and data.ndim == 2 and data.dims[1] in data.indexes:
        # The columns' coordinate is checked as a frame's labels are. It names only targets.
        coordinate = tuple(map(str, data.indexes[data.dims[1]]))
        targets = coordinate if role == "y" else None
        return Design([read_array(data, role)], targets, labels=coordinate), False
    if _is_small_and_uniform(data):
        return _labelled([data.to_numpy()], list(data.columns), len(data)), False
    frame = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"{role} is a lazy frame; collect it first, or stream it with gramian.ols")
    if isinstance(frame, nw.Series):
        names = [frame.name] if isinstance(frame.name, str) and frame.name else None
        return Design([read_column(frame, role)], names), True
    if not isinstance(frame, nw.DataFrame):
        return None
    if len(frame.columns) > _FEW_COLUMNS and _is_one_array(frame):
        parts: list[Dense] = [data.to_numpy()]
    else:
        roles = (f'{role}\'s column "{label}"' for label in frame.columns)
        parts = list(map(_read_native, _native_columns(frame), roles))
    return _labelled(parts, frame.columns, len(frame)), False


def _labelled(parts: list[Dense], labels: list[Any], rows: int) -> Design:
    if any(isinstance(label, str) for label in labels):
        return Design(parts, map(str, labels), rows)
    return Design(parts, None, rows, tuple(map(str, labels)))


def read_column(column: nw.Series[Any], role: str) -> Dense:
    """A numeric series. It is copied only if it holds bit-packed booleans, decimals or objects."""
    native = column.to_native()
    if isinstance(getattr(native, "dtype", None), np.dtype):
        return read_array(native.to_numpy(), role)
    dtype = column.dtype
    if dtype == nw.Unknown:
        return read_array(column.to_numpy(), role)
    if not (dtype.is_numeric() or dtype == nw.Boolean):
        raise ValueError(
            f"{role} holds {dtype} values, not numbers; encode it, or use a formula in gramian.ols"
        )
    if dtype in (nw.Boolean, nw.Decimal, nw.Int128, nw.UInt128):
        return read_column(column.cast(nw.UInt8 if dtype == nw.Boolean else nw.Float64), role)
    if column.implementation.is_polars():
        return _read_polars(native)
    if not find_spec("pyarrow"):
        return read_array(native.to_numpy(np.float64, na_value=np.nan), role)
    return read_arrow(native if column.implementation.is_pyarrow() else column.to_arrow())


def read_arrow(column: Any) -> Dense:
    """A pyarrow array or chunked array of integers or floats, without a copy."""
    return _joined([_arrow_chunk(chunk) for chunk in getattr(column, "chunks", [column])])


def _is_small_and_uniform(data: Any) -> bool:
    """Whether it is a frame worth copying whose columns are all float64, so that `to_numpy` changes
    no value and no precision. Narwhals would take longer to say so than a small fit does."""
    polars, pandas = sys.modules.get("polars"), sys.modules.get("pandas")
    if polars and isinstance(data, polars.DataFrame):
        double = polars.Float64
    elif pandas and isinstance(data, pandas.DataFrame) and data.columns.is_unique:
        double = np.dtype(float)
    else:
        return False
    rows, cols = data.shape
    small = rows < min(cols, _MAX_COPIED_ROWS) or rows * cols <= _MAX_COPIED_CELLS
    return bool(small and set(data.dtypes) == {double})


def _is_one_array(frame: nw.DataFrame[Any]) -> bool:
    """Whether pandas holds all columns in one numeric array, which `to_numpy` does not copy."""
    if not frame.implementation.is_pandas():
        return False
    head = frame.to_native().iloc[:1]
    dtype, *others = set(head.dtypes)
    plain = isinstance(dtype, np.dtype) and dtype.kind in "fiu" and not others
    return plain and np.may_share_memory(head.to_numpy(), head.to_numpy())


def _native_columns(frame: nw.DataFrame[Any]) -> Iterable[Any]:
    """Wrapping each column would take several times as long as reading it."""
    native = frame.to_native()
    if frame.implementation.is_pandas():
        return (column for _, column in native.items())
    return list(native) if frame.implementation.is_polars() else frame.iter_columns()


def _read_native(column: Any, role: str) -> Dense:
    if isinstance(column.dtype, np.dtype):
        return read_array(column.to_numpy(), role)
    polars = sys.modules.get("polars")
    if polars and isinstance(column, polars.Series) and column.dtype.is_float():
        return _read_polars(column)
    return read_column(nw.from_native(column, series_only=True), role)


def _read_polars(column: Any) -> Dense:
    chunks = column.get_chunks() if column.n_chunks() > 1 else [column]
    return _joined([_polars_chunk(chunk) for chunk in chunks])


def _joined(chunks: list[Array | Nullable]) -> Dense:
    chunks = [chunk for chunk in chunks if chunk.shape[0]] or [np.empty(0)]
    return chunks[0] if len(chunks) == 1 else Chunked(chunks)


def _polars_chunk(chunk: Any) -> Array | Nullable:
    if chunk.has_nulls() and find_spec("pyarrow"):
        return _arrow_chunk(chunk.to_arrow())
    return np.asarray(chunk.to_numpy())


def _arrow_chunk(chunk: Any) -> Array | Nullable:
    if len(chunk) == 0:
        return np.empty(0)
    validity, data = chunk.buffers()
    dtype = np.dtype(chunk.type.to_pandas_dtype())
    values = np.frombuffer(data, dtype, len(chunk), chunk.offset * dtype.itemsize)
    if chunk.null_count == 0:
        return values
    return Nullable(values, None, np.frombuffer(validity, np.uint8), chunk.offset)
