"""From whatever users pass as data to a source."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import narwhals as nw
import pandas as pd
import pyarrow as pa

from gramian._data.pairing import check_paired, is_xarray
from gramian._engines import remote_engine
from gramian._readers.frames import FrameSource, QuerySource, StreamSource
from gramian._readers.options import ReadOptions
from gramian._readers.remote import RemoteSource
from gramian._readers.source import Source


def _open(data: Any, options: ReadOptions, threads: int) -> Source:
    paths = [data] if isinstance(data, str | os.PathLike) else data
    if isinstance(paths, list | tuple) and all(isinstance(p, str | os.PathLike) for p in paths):
        if not paths:
            raise ValueError("the list of files is empty")
        from gramian._readers.files import FileSource

        return FileSource(list(map(os.fspath, paths)), options, threads)
    options.refuse(
        ("sep", "skip", "nrows", "encoding", "totals", "sheet"), "data that is not in a file"
    )
    if (engine := remote_engine(data)) and engine.specimen() is not None:
        return RemoteSource(engine, options)
    if isinstance(data, list) and all(isinstance(row, Mapping) for row in data):
        data = pd.DataFrame(data)
    elif isinstance(data, Mapping | pd.Series):  # Columns, or the values of one row.
        if any(is_xarray(v) for _, v in data.items()):  # pandas aligns only its own series.
            check_paired({k: v for k, v in data.items() if getattr(v, "ndim", 0)})
        data = pd.DataFrame({k: [v] if pd.api.types.is_scalar(v) else v for k, v in data.items()})
    elif isinstance(data, pa.RecordBatch):
        data = pa.table(data)
    if isinstance(data, pd.DataFrame) and data.columns.is_unique:  # Narwhals would take longer.
        return FrameSource(data, options)
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return FrameSource(frame, options)
    if isinstance(frame, nw.LazyFrame):
        return QuerySource(frame, options)
    if hasattr(data, "__arrow_c_stream__"):
        return StreamSource(data, options)
    raise TypeError(
        "data must be a frame, a dict of columns, an Arrow stream, or a path, glob or list of"
        f" files, not a {type(data).__name__}"
    )


def open_source(
    data: Any, csv: Mapping[str, Any], progress: bool | None = None, threads: int = 0
) -> Source:
    """`csv` holds the keywords of `ReadOptions`."""
    if unknown := csv.keys() - ReadOptions.__dataclass_fields__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    options = ReadOptions(**{k: v for k, v in csv.items() if v is not None})
    source = _open(data, options, threads)
    source.options = options
    # Workers share out the cores, so each task takes one thread unless more are asked for.
    source.progress, source.threads = progress, threads or int(isinstance(source, RemoteSource))
    return source
