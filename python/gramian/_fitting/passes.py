"""X, y and weights of any kind as a pass over rows, and the first pass, which sums them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from gramian import _core
from gramian._data.batches import Batch, Batches
from gramian._data.design import Design
from gramian._data.inputs import read_batch, read_features, read_weights
from gramian._data.pairing import check_paired, is_xarray
from gramian._data.schema import Schema, plain_schema
from gramian._engines import array_engine
from gramian._engines.engine import Engine
from gramian._fitting.settings import Settings
from gramian._fitting.state import Fit
from gramian._fitting.wide import WideRows, is_wide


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
    if earlier is not None:
        _ = earlier.sums  # A model that is too wide for them says so first.
    wide = whole and isinstance(X, np.ndarray) and X.ndim == 2 and is_wide(X.shape, settings)
    sums = None if wide else _core.accumulate_plain(X, y, sample_weight, drop, threads, whole)
    if sums is not None:
        return Fit(sums, plain_schema(X.shape[1], y.shape[1:]), settings)
    if engine := _engine(X, y=y, sample_weight=sample_weight):
        rows = Batches(engine, lambda inputs: [_read_partition(read_batch, inputs)])
        each = settings.for_workers() if engine.remote else settings
        total = rows.reduce(partial(_summed, each), _joined)
        return Fit(total.sums, total.schema, settings)
    batch = read_batch(X, y, sample_weight)
    if earlier is not None:
        earlier.schema.check_names(batch.schema)
    if whole and is_wide(batch.x.shape, settings):
        return Fit(WideRows.of(batch, settings), batch.schema, settings)
    return _summed(settings, batch, whole)


def _summed(settings: Settings, batch: Batch, whole: bool = False) -> Fit:
    return Fit(batch.accumulate(settings.drop, settings.threads, whole), batch.schema, settings)


def _joined(first: Fit, second: Fit) -> Fit:
    first.schema.check_mergeable(second.schema)
    return first.extended(second)


def new_rows(schema: Schema, owner: str, X: Any, sample_weight: Any = None) -> Batches:
    """Rows to predict, refused unless they have the fitted columns."""
    return _pass(partial(_read_new, schema, owner), X, sample_weight=sample_weight)


def known_rows(
    schema: Schema, owner: str, X: Any, y: Any, sample_weight: Any, cluster: Any = None
) -> Batches:
    """Rows with their targets, refused unless they have the fitted columns."""
    ways = {}
    if cluster is not None and _engine(X, y=y, sample_weight=sample_weight):
        # The engine cuts them into partitions, as y.
        if isinstance(cluster, list | tuple) and not all(map(np.ndim, cluster)):
            cluster = np.array(cluster, dtype=object)
        columns = cluster if isinstance(cluster, list | tuple) else [cluster]
        ways, cluster = {f"cluster {way}": column for way, column in enumerate(columns, 1)}, None
    read = partial(_read_known, schema, owner, cluster)
    return _pass(read, X, y=y, sample_weight=sample_weight, **ways)


def _pass(read: Callable[..., Batch], X: Any, **beside: Any) -> Batches:
    if engine := _engine(X, **beside):
        return Batches(engine, partial(_blocks, read))
    return Batches.of(read(X, *beside.values()))


def _blocks(read: Callable[..., Batch], inputs: tuple[Any, ...]) -> Iterable[Batch]:
    return _read_partition(read, inputs).blocks()


def _engine(X: Any, **beside: Any) -> Engine | None:
    engine = array_engine(X, **beside)
    if engine and is_xarray(X):  # Its partitions may come without their coordinates.
        check_paired({"X": X, **beside})
    return engine


def _read_partition(read: Callable[..., Batch], inputs: tuple[Any, ...]) -> Batch:
    return read(*inputs)._replace(origin=getattr(inputs, "first_row", 0))


def _read_new(schema: Schema, owner: str, X: Any, sample_weight: Any) -> Batch:
    x = read_features(X)
    weights = read_weights(sample_weight, {"X": X}, x.rows)
    schema.check_features(Schema(x.cols, 0, True, x.names, None, x.labels), owner)
    return Batch(x, Design([], rows=x.rows), weights, schema)


def _read_known(
    schema: Schema, owner: str, cluster: Any, X: Any, y: Any, weights: Any, *ways: Any
) -> Batch:
    """`cluster` has the labels of all rows, and `ways` those of a partition."""
    batch = read_batch(X, y, weights)
    schema.check_compared(batch.schema, owner)
    if cluster is None and not ways:
        return batch
    from gramian._data.clusters import read_clusters

    if ways:
        cluster = ways[0] if len(ways) == 1 else ways
    inputs = {"X": X, "y": y, "sample_weight": weights}
    return batch._replace(labels=read_clusters(cluster, batch.x.rows, inputs, whole=not ways))
