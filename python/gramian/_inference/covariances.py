"""Robust and clustered errors, from a second pass over the fitted rows."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from gramian import _core
from gramian._data.batches import Batch, Batches
from gramian._data.clusters import code_keys
from gramian._data.label_table import union
from gramian._data.labels import Labels, Values
from gramian._fitting.settings import choice
from gramian._fitting.state import Fit
from gramian._inference.factoring import inference_of

_BY_ROW = ("HC0", "HC1", "HC2", "HC3")
# Sums are merged when they take this many times the room of the largest. More saves time.
_WAITING = 4


def cov_type(cov: object, clustered: bool) -> str:
    """One of "classical", "HC0" to "HC3" and "cluster", from what the user asked for."""
    cov = choice("cov", cov, ("classical", *_BY_ROW, "cluster"))
    if clustered and cov in ("HC0", "HC2", "HC3"):
        raise ValueError(f'clustered errors have a correction of their own; leave out cov="{cov}"')
    if cov == "cluster" and not clustered:
        raise ValueError('cov="cluster" needs the labels, as cluster=')
    return "cluster" if clustered else cov


class _ScoreSums(NamedTuple):
    sums: _core.RobustSums
    clusters: list[Values]
    """For each way, the value that each cluster's code stands for. Empty if all batches agree."""


def _total(parts: tuple[_ScoreSums, ...]) -> _ScoreSums:
    if len(parts) == 1:
        return parts[0]
    ways = list(map(union, zip(*(part.clusters for part in parts), strict=True)))
    labels = list(zip(*(places for _, places in ways), strict=True))
    sums = _core.RobustSums.merged(tuple(part.sums for part in parts), labels)
    return _ScoreSums(sums, [values for values, _ in ways])


def _merged(
    first: tuple[_ScoreSums, ...], second: tuple[_ScoreSums, ...]
) -> tuple[_ScoreSums, ...]:
    """Merging hashes every cluster again, so parts wait until they outweigh the largest."""
    sizes = [part.sums.nbytes for part in first + second]
    return (_total(first + second),) if sum(sizes) >= _WAITING * max(sizes) else first + second


def robust_covariances(fit: Fit, rows: Batches, cov: str) -> list[_core.Covariance]:
    """One a target. The batches' labels are their clusters: as Labels, or as integers that mean
    the same in every batch. Other rows than the fitted ones, each once, are refused."""
    inference = inference_of(fit)  # Factored once here, rather than by each thread.
    sums = _total(rows.reduce(partial(_sum_scores, fit.for_pass(rows), cov), _merged)).sums
    return sums.finish(inference, fit.settings.threads)


def _sum_scores(fit: Fit, cov: str, batch: Batch) -> tuple[_ScoreSums, ...]:
    coded = [labels.used() for labels in batch.labels if isinstance(labels, Labels)]
    keys = [code_keys(labels.codes) for labels in coded] or batch.labels
    first, second, alone = [*keys, None, None, None][:3]
    ways = len(batch.labels[:2])
    sums = _core.RobustSums(len(_BY_ROW) - 1 + ways if ways else _BY_ROW.index(cov))
    drop, threads = fit.settings.drop, fit.settings.threads
    sums.add(
        inference_of(fit), batch.x, batch.y, batch.weights, drop, threads, first, second, alone
    )
    return (_ScoreSums(sums, [labels.values for labels in coded]),)
