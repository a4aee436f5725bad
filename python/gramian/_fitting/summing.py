"""One pass over X and y of any kind: plain arrays at once, and Dask's by partition."""

from __future__ import annotations

from functools import partial
from typing import Any

from gramian import _core
from gramian._data.inputs import is_dask, read_batch
from gramian._data.schema import plain_schema
from gramian._fitting.settings import Settings
from gramian._fitting.state import Fit


def sum_rows(
    X: Any,
    y: Any,
    sample_weight: Any,
    settings: Settings,
    earlier: Fit | None = None,
    whole: bool = False,
) -> Fit:
    """One pass over any input, not yet solved. Names other than `earlier`'s are refused first."""
    drop, threads = settings.missing == "drop", settings.threads
    try:
        sums = _core.accumulate_plain(X, y, sample_weight, drop, threads, whole)
    except _core.BadValue as error:
        raise plain_schema(X.shape[1], y.shape[1:]).reword(error) from None
    if sums is not None:
        return Fit(sums, plain_schema(X.shape[1], y.shape[1:]), settings)
    if is_dask(X):
        from gramian._engines.dask import reduce_partitions

        task = partial(sum_rows, settings=settings.for_workers())
        total = reduce_partitions(task, _joined, X, y=y, sample_weight=sample_weight)
        return Fit(total.sums, total.schema, settings)
    batch = read_batch(X, y, sample_weight)
    if earlier is not None:
        earlier.schema.check_names(batch.schema)
    return Fit(batch.accumulate(drop, threads, whole), batch.schema, settings)


def _joined(first: Fit, second: Fit) -> Fit:
    first.schema.check_mergeable(second.schema)
    return first.extended(second)
