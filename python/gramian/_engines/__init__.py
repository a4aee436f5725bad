"""Where a pass over the rows runs. Each engine is one file, and only this folder knows them."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramian._engines.engine import Engine, RemoteEngine
from gramian._engines.stored import Stored, is_stored


def array_engine(X: Any, **beside: Any) -> Engine | None:
    """The engine of inputs that are read in parts; None for those that are read at once."""
    if engine := remote_engine(X, **beside):
        return engine
    if not (is_stored(X) or (isinstance(X, np.ndarray) and is_stored(beside.get("y")))):
        return None
    if len(X.shape) != 2:
        return None
    stored = Stored(X, beside)
    if not stored.several:
        return None
    if hasattr(X, "__dask_graph__") and X.__dask_graph__() is not None:
        # Each slice would compute again what all rows share, such as a mean that was taken off.
        from gramian._engines.xarray import DaskXarray

        return DaskXarray(X, beside, stored)
    return stored


def remote_engine(data: Any, **beside: Any) -> RemoteEngine | None:
    """The engine of data that lies with workers; None for data in this process.

    The inputs `beside` it have one value a row, or are numbers or None. Errors use their keywords.
    """
    module = type(data).__module__
    if (
        module.startswith(("pyspark.sql.", "pyspark.pandas."))
        and type(data).__name__ == "DataFrame"
    ):
        if beside:
            raise TypeError(
                'a Spark frame is fitted by a formula, as in gramian.ols("y ~ .", frame)'
            )
        from gramian._engines.spark import Spark

        return Spark(data if ".sql." in module else data.to_spark())
    if not module.startswith(("dask.array.", "dask.dataframe.")):
        return None
    from gramian._engines.dask import Dask

    return Dask(data, beside)


def require_in_memory(data: Any, role: str) -> None:
    if remote_engine(data, y=None):
        raise TypeError(
            f"this needs {role} in memory, not a Dask collection; pass {role}.compute()"
        )
