"""xarray's DataArrays whose values are Dask arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from xarray import DataArray

from gramian._engines.dask import Dask
from gramian._engines.engine import Engine, T


class DaskXarray(Dask):
    """Dask cuts the bare values, and each partition gets its columns' coordinate back. The caller
    has compared the rows' coordinates."""

    def __init__(self, X: DataArray, beside: Mapping[str, Any], sliced: Engine) -> None:
        super().__init__(X.data, {role: _bare(data) for role, data in beside.items()})
        self._columns = [_columns(data) for data in (X, *beside.values())]
        self._sliced = sliced

    def __iter__(self) -> Iterator[Any]:
        return iter(self._sliced)

    def reduce(self, task: Callable[[Any], T], merge: Callable[[T, T], T]) -> T:
        return super().reduce(partial(_with_columns, task, self._columns), merge)

    def map(self, task: Callable[[Any], Any], shape: tuple[int, ...]) -> Any:
        """Computed at once, as for any other DataArray."""
        if any(map(np.ndim, self._beside.values())):  # Dask's map takes no rows beside X.
            return self._sliced.map(task, shape)
        return super().map(partial(_with_columns, task, self._columns), shape).compute()


def _bare(data: Any) -> Any:
    return data.data if isinstance(data, DataArray) else data


def _columns(data: Any) -> list[str] | None:
    if isinstance(data, DataArray) and data.ndim > 1 and data.dims[1] in data.indexes:
        return list(map(str, data.indexes[data.dims[1]]))
    return None


def _with_columns(task: Callable[[Any], T], columns: list[Any], parts: tuple[Any, ...]) -> T:
    return task(
        tuple(
            part if index is None else DataArray(part, {"j": index}, ("i", "j"))
            for part, index in zip(parts, columns, strict=True)
        )
    )
