"""Where a pass over the rows runs. Each engine is one file, and only this folder knows them."""

from __future__ import annotations

from typing import Any

from gramian._engines.engine import RemoteEngine


def remote_engine(data: Any, **beside: Any) -> RemoteEngine | None:
    """The engine of data that lies with workers; None for data in this process.

    The inputs `beside` it have one value a row, or are numbers or None. Errors use their keywords.
    """
    if not type(data).__module__.startswith(("dask.array.", "dask.dataframe.")):
        return None
    from gramian._engines.dask import Dask

    return Dask(data, beside)


def require_in_memory(data: Any, role: str) -> None:
    if remote_engine(data):
        raise TypeError(
            f"this needs {role} in memory, not a Dask collection; pass {role}.compute()"
        )
