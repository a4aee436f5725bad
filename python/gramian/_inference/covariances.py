"""Errors other than classical ones, from a second pass over the fitted rows."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from gramian import _core
from gramian._data.batches import Batch, Batches
from gramian._data.clusters import code_keys
from gramian._data.design import Array
from gramian._data.label_table import union
from gramian._data.labels import Labels, Values
from gramian._engines.engine import joined_when_due
from gramian._fitting.settings import Settings
from gramian._fitting.state import Fit
from gramian._inference.choice import BY_ROW, SERIAL, ErrorChoice, Errors
from gramian._inference.factoring import inference_of
from gramian._inference.serial import day_of, describe_periods, repeated_time


class _ScoreSums(NamedTuple):
    sums: Any
    """The core's RobustSums or SerialSums."""
    labels: list[Values]
    """For each way of clustering, or for the units, the value that each code stands for. Empty if
    all batches agree."""
    day: int = 0
    """Its length in the times, if they are dates."""


def total_scores(parts: tuple[_ScoreSums, ...]) -> _ScoreSums:
    if len(parts) == 1:
        return parts[0]
    ways = list(map(union, zip(*(part.labels for part in parts), strict=True)))
    labels = list(zip(*(places for _, places in ways), strict=True))
    day = max(part.day for part in parts)
    each = [p.sums.finer(day // p.day) if 0 < p.day < day else p.sums for p in parts]
    return _ScoreSums(each[0].merged(tuple(each), labels), [values for values, _ in ways], day)


def merged_scores(
    first: tuple[_ScoreSums, ...], second: tuple[_ScoreSums, ...]
) -> tuple[_ScoreSums, ...]:
    return joined_when_due(first + second, lambda part: part.sums.nbytes, total_scores)


def _keys(labels: Labels) -> Array:
    return np.ascontiguousarray(labels.codes, np.int64) if labels.full else code_keys(labels.codes)


def _ticks(times: Array | None) -> Array | None:
    return None if times is None else np.ascontiguousarray(times).view(np.int64)


class ScoreReader(NamedTuple):
    """What a worker needs to read a batch."""

    estimator: Callable[[], Any]
    """The core's fit cannot be pickled, so each process makes its own."""
    settings: Settings
    choice: ErrorChoice

    def arguments(self, batch: Batch) -> tuple[Any, Any, Any, Any, bool, int]:
        drop, threads = self.settings.drop, self.settings.threads
        return self.estimator(), batch.x, batch.y, batch.weights, drop, threads

    def sum_scores(
        self, batch: Batch, into: _core.RobustSums | None = None
    ) -> tuple[_ScoreSums, ...]:
        labels = [one.used() if isinstance(one, Labels) else one for one in batch.labels]
        values = [one.values for one in labels if isinstance(one, Labels)]
        keys = [_keys(one) if isinstance(one, Labels) else one for one in labels]
        first, second, alone = [*keys, None, None, None][:3]
        if (cov := self.choice.cov) in SERIAL:
            held = _core.SerialSums(cov == "DK", *self.arguments(batch), _ticks(first), second)
            return (_ScoreSums(held, values, day_of(first)),)
        sums = into or _core.RobustSums(
            len(BY_ROW) - 1 + len(keys[:2]) if keys else BY_ROW.index(cov)
        )
        sums.add(*self.arguments(batch), first, second, alone, batch.leverage)
        return (_ScoreSums(sums, values),)


def errors_of(
    fit: Fit, rows: Batches, choice: ErrorChoice, estimator: Callable[[], Any] | None = None
) -> Errors:
    """The batches' labels are the choice's keys. Clusters and units are Labels, or integers that
    mean the same in every batch; times are int64 or datetime64. Other rows than the fitted
    ones, each once, are refused. `estimator` gives the core's fit, if that is not least squares."""
    if not choice.option:
        return Errors()
    shared = fit.for_pass(rows)
    reader = ScoreReader(estimator or partial(inference_of, shared), shared.settings, choice)
    fitted = reader.estimator()  # Factored once here, rather than by each thread.
    if choice.cov in SERIAL:
        return _serial_errors(reader, rows, fit.settings.threads)
    if rows.shares_keys and not rows.engine.remote:
        sums = _core.RobustSums(len(BY_ROW) - 1 + len(choice.cluster))
        for batch in rows:  # In place, since clusters may be too many to copy in each merge.
            batch.apply(partial(reader.sum_scores, into=sums))
    else:
        sums = total_scores(rows.reduce(reader.sum_scores, merged_scores)).sums
    return Errors(choice, sums.finish(fitted, fit.settings.threads))


def _serial_errors(reader: ScoreReader, rows: Batches, threads: int) -> Errors:
    choice, units = reader.choice, list[Values]()
    at_hand = list(islice(rows, 2)) if choice.is_series and not rows.engine.remote else []
    try:
        if len(at_hand) == 1:  # A whole series is summed as it is read, or placed by period.
            day = day_of(times := next(iter(at_hand[0].labels), None))
            rest = choice.lags, _ticks(times), day
            found = at_hand[0].apply(lambda b: _core.newey_west(*reader.arguments(b), *rest))
        else:
            sums, units, day = total_scores(rows.reduce(reader.sum_scores, merged_scores))
            found = sums.finish(reader.estimator(), choice.lags, day, threads)
    except _core.RepeatedTime as error:
        raise ValueError(repeated_time(choice, day, units, *error.args)) from None
    covariances, lags, length, gaps = found
    remark = describe_periods(choice, day, covariances[0].periods, length, gaps)
    return Errors(choice._replace(lags=lags), covariances, (remark,))
