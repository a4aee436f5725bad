"""Arrays that lie in a file or a store, as h5py's and Zarr's do, read a block of rows at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from gramian._engines.local import Local

# Large enough to hide the cost of a read, and small enough that its memory is used again.
_BLOCK_BYTES = 2**24
# A block grows up to this to hold whole chunks, which are then decompressed only once.
_MAX_BLOCK_BYTES = 2**26


class Slices(tuple[Any, ...]):
    """The same rows of each input."""

    first_row: int


class Stored(Local):
    """X in blocks, with the other inputs cut to match. Any of them may be in memory."""

    def __init__(self, X: Any, beside: Mapping[str, Any]) -> None:
        super().__init__(self._blocks)
        self._inputs = {"X": X, **beside}
        self._rows = X.shape[0]
        self._step = _block_rows([X, *filter(is_stored, beside.values())])

    @property
    def several(self) -> bool:
        """Whether there is more than one block."""
        return bool(self._rows > self._step)

    def map(self, task: Callable[[Any], Any], shape: tuple[int, ...]) -> Any:
        results = np.empty((self._rows, *shape))
        for block in self:
            results[block.first_row : block.first_row + self._step] = task(block)
        return results

    def _blocks(self) -> Iterator[Slices]:
        inputs = {role: _sliceable(data) for role, data in self._inputs.items()}
        for role, data in inputs.items():
            if _has_rows(data) and (rows := data.shape[0]) != self._rows:
                raise ValueError(f"X has {self._rows} rows, but {role} has {rows}")
        for first in range(0, self._rows, self._step):
            rows = slice(first, first + self._step)
            block = Slices(
                getattr(data, "iloc", data)[rows] if _has_rows(data) else data
                for data in inputs.values()
            )
            block.first_row = first
            yield block


def is_stored(data: Any) -> bool:
    library = _library(data)
    if library == "xarray":  # It has no public way to tell a variable that is not yet read.
        return not getattr(getattr(data, "variable", None), "_in_memory", True)
    return library in ("h5py", "zarr") and hasattr(data, "shape")


def _library(data: Any) -> str:
    return type(data).__module__.partition(".")[0]


def _has_rows(data: Any) -> bool:
    return bool(getattr(data, "shape", ()))


def _sliceable(data: Any) -> Any:
    if data is None or np.isscalar(data) or is_stored(data):
        return data
    if hasattr(data, "tocsr"):
        return data.toarray()
    labelled = _library(data) in ("pandas", "polars", "pyarrow", "xarray") and _has_rows(data)
    return data if labelled else np.asanyarray(data)


def _block_rows(arrays: list[Any]) -> int:
    """Never so few that their sums would be larger than they are."""
    row_bytes = 8 * max(1, sum(math.prod(array.shape[1:]) for array in arrays))
    chunk = max(map(_chunk_rows, arrays))
    rows = min(chunk * max(1, _BLOCK_BYTES // row_bytes // chunk), _MAX_BLOCK_BYTES // row_bytes)
    return max(rows, 2 * math.prod(arrays[0].shape[1:]), 1)


def _chunk_rows(array: Any) -> int:
    if _library(array) == "xarray" and array.chunks is None and array.ndim:
        return int(array.encoding.get("preferred_chunks", {}).get(array.dims[0], 1))
    chunks = getattr(array, "chunks", None)
    return max(1, int(np.max(chunks[0]))) if chunks else 1
