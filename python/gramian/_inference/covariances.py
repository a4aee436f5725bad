"""Robust and clustered errors, from a second pass over the fitted rows."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from gramian import _core
from gramian._data.clusters import read_clusters, read_partition_clusters
from gramian._data.design import Array, Design, blocks
from gramian._data.inputs import Batch, read_batch
from gramian._fitting.settings import choice
from gramian._fitting.state import Fit
from gramian._inference.factoring import checked_level, inference_of, penalty_of
from gramian._inference.summary import Summaries, Summary, summarise

_BY_ROW = ("HC0", "HC1", "HC2", "HC3")
# Summing rows that are alone in their cell apart saves their memory, but takes one more reading.
_MIN_ALONE = 1 / 16


def cov_type(cov: object, clustered: bool) -> str:
    """One of "classical", "HC0" to "HC3" and "cluster", from what the user asked for."""
    cov = choice("cov", cov, ("classical", *_BY_ROW, "cluster"))
    if clustered and cov in ("HC0", "HC2", "HC3"):
        raise ValueError(f'clustered errors have a correction of their own; leave out cov="{cov}"')
    if cov == "cluster" and not clustered:
        raise ValueError('cov="cluster" needs the labels, as cluster=')
    return "cluster" if clustered else cov


class RobustSums:
    """The second pass of one fit, over any batches in any order. It can be pickled.

    `add` and `merge` change it in place, for one thread at a time. It does not hold the fit, so
    that the sums of many partitions stay small.
    """

    def __init__(self, cov: str, ways: int = 0) -> None:
        """`cov` is "HC0" to "HC3", or "cluster" with 1 or 2 `ways`."""
        self.cov = cov
        self._sums = _core.RobustSums(len(_BY_ROW) - 1 + ways if ways else _BY_ROW.index(cov))

    def add(
        self,
        fit: Fit,
        x: Design,
        y: Design,
        weights: Design | None = None,
        clusters: Sequence[Array] = (),
        alone: Array | None = None,
    ) -> RobustSums:
        """`clusters` has contiguous int64 keys for each way, such as those of `stable_keys`."""
        inference, settings = inference_of(fit), fit.settings
        for rows in blocks(x, y, weights):
            first, second = [*(keys[rows] for keys in clusters), None, None][:2]
            try:
                self._sums.add(
                    inference,
                    x[rows],
                    y[rows],
                    None if weights is None else weights[rows],
                    settings.drop,
                    settings.threads,
                    first,
                    second,
                    None if alone is None else alone[rows],
                )
            except _core.BadValue as error:
                fit.schema.reword(error, rows.start)
                if error.operand == "cluster":
                    error.args = (
                        f"cluster[{error.row}] is missing, but that row was fitted; give it a "
                        "label, or fit without it",
                    )
                raise
        return self

    def merge(self, other: RobustSums) -> RobustSums:
        self._sums.merge(other._sums)
        return self

    def finish(self, fit: Fit) -> list[_core.Covariance]:
        """One a target, for `summarise`. Refused unless all the fitted rows were added, once."""
        return self._sums.finish(inference_of(fit), fit.settings.threads)


def summarise_rows(
    fit: Fit, X: Any, y: Any, sample_weight: Any, cov: str, cluster: Any, level: float
) -> Summary | Summaries:
    """The summary with these errors. Classical ones need no rows."""
    cov, level = cov_type(cov, cluster is not None), checked_level(level)
    if X is None:
        if cov != "classical":
            raise ValueError(f"{cov} errors read the fitted rows again; call summary(X, y, ...)")
        if y is not None or sample_weight is not None:
            raise ValueError(
                "summary takes y and sample_weight only beside X, as the rows that were fitted; "
                "to weight the fit, pass sample_weight to fit"
            )
        return summarise(fit, level)
    batch = _read_rows(fit, X, y, sample_weight)
    if cov == "classical" and penalty_of(fit.settings):
        return summarise(fit, level)
    inputs = {"X": X, "y": y, "sample_weight": sample_weight}
    clusters = [] if cluster is None else read_clusters(cluster, batch.x.rows, inputs)
    alone = _core.alone_in_cell(*clusters) if len(clusters) == 2 else None
    if alone is not None and np.count_nonzero(alone) < _MIN_ALONE * len(alone):
        alone = None
    # Classical errors need no rows, but rows that are given must be the fitted ones.
    sums = RobustSums("HC0" if cov == "classical" else cov, len(clusters))
    covariances = sums.add(fit, batch.x, batch.y, batch.weights, clusters, alone).finish(fit)
    return summarise(fit, level, None if cov == "classical" else covariances, cov)


def summarise_partitions(
    fit: Fit, X: Any, y: Any, sample_weight: Any, cov: str, cluster: Any, level: float
) -> Summary | Summaries:
    """The same from a Dask X: each partition is summed where it lies."""
    from gramian._engines.dask import reduce_partitions

    cov, level = cov_type(cov, cluster is not None), checked_level(level)
    if cov == "classical" and penalty_of(fit.settings):
        return summarise(fit, level)
    if isinstance(cluster, list | tuple) and not all(map(np.ndim, cluster)):
        cluster = np.array(cluster, dtype=object)
    ways = cluster if isinstance(cluster, list | tuple) else [cluster] * (cluster is not None)
    task = partial(_sum_partition, fit.for_workers(), "HC0" if cov == "classical" else cov)
    labels = {f"cluster {way + 1}": column for way, column in enumerate(ways)}
    sums = reduce_partitions(task, _merged, X, y=y, sample_weight=sample_weight, **labels)
    covariances = sums.finish(fit)
    return summarise(fit, level, None if cov == "classical" else covariances, cov)


def _read_rows(fit: Fit, X: Any, y: Any, sample_weight: Any) -> Batch:
    batch = read_batch(X, y, sample_weight)
    fit.schema.check_compared(batch.schema, "the model")
    return batch


def _sum_partition(fit: Fit, cov: str, X: Any, y: Any, weights: Any, *ways: Any) -> RobustSums:
    batch, inputs = _read_rows(fit, X, y, weights), {"X": X, "y": y, "sample_weight": weights}
    clusters = read_partition_clusters(ways, batch.x.rows, inputs) if ways else []
    return RobustSums(cov, len(clusters)).add(fit, batch.x, batch.y, batch.weights, clusters)


def _merged(first: RobustSums, second: RobustSums) -> RobustSums:
    # Dask may use a task's inputs again, so they must not change.
    return copy.deepcopy(first).merge(second)
