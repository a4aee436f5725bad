"""Robust and clustered errors for `by`. Each group's are those of a fit of its rows alone, from two
more passes: one for its sums, and one for its scores."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gramian import _core
from gramian._data.batches import Batch
from gramian._data.design import Array, Design
from gramian._data.label_table import stacked
from gramian._data.labels import Codes, Values, combinations, recoded
from gramian._fitting.settings import Settings
from gramian._fitting.state import Fit
from gramian._formula.levels import Levels
from gramian._inference.choice import ErrorChoice
from gramian._inference.covariances import ScoreReader, merged_scores, total_scores
from gramian._inference.factoring import inference_of
from gramian._readers.records import Records
from gramian._readers.source import Source, T


class Splitter(NamedTuple):
    """Cuts batches into their groups' rows."""

    levels: Levels
    by: Sequence[str]
    keys: Sequence[Values]
    """For each column of `by`, its value in each group."""
    clusters: Sequence[str]

    def _groups(self, records: Records) -> Codes:
        codes, cells = combinations([records.labels(name).used() for name in self.by])
        both, _ = combinations([stacked(pair) for pair in zip(self.keys, cells, strict=True)])
        count, group = len(self.keys[0]), np.full(len(both), -1)
        group[both[:count]] = np.arange(count)
        return recoded(codes, group[both[count:]])

    def __call__(self, records: Records) -> Iterator[tuple[int, Batch]]:
        levels, groups = self.levels, self._groups(records)
        rows = levels.recipe.rows(records)
        assert rows.y is not None
        x = rows.design(levels.recipe.subterms, levels.fitted)
        weights = None if rows.weights is None else Design([rows.weights])
        labels = tuple(map(records.labels, self.clusters))
        order = np.flatnonzero(rows.used & (groups >= 0))
        order = order[np.argsort(groups[order], kind="stable")]
        batch = Batch(x, Design([rows.y]), weights, levels.schema, labels).take(order)
        present, starts = np.unique(groups[order], return_index=True)
        ends = pairwise([*starts.tolist(), len(order)])
        return zip(present.tolist(), (batch.take(slice(*pair)) for pair in ends), strict=True)


def _merged(merge: Callable[[T, T], T], a: Mapping[int, T], b: Mapping[int, T]) -> dict[int, T]:
    return {**a, **{g: merge(a[g], own) if g in a else own for g, own in b.items()}}


def group_errors(
    split: Splitter, source: Source, settings: Settings, choice: ErrorChoice
) -> tuple[Array, Array]:
    """Each group's standard errors, the intercept's first, and their degrees of freedom. They are
    NaN for a group that cannot give them, as with a single cluster."""
    kinds, schema = split.levels.recipe.kinds, split.levels.schema
    settings = settings._replace(n_jobs=1)
    sums = source.reduce(
        kinds,
        lambda records: {g: batch.accumulate(False, 1) for g, batch in split(records)},
        partial(_merged, lambda a, b: a.merged(b)),
    )
    readers = {}
    for g, own in sums.items():
        with suppress(ValueError):
            solution = _core.solve(own, settings.fit_intercept, 0.0, False, 1)
            estimator = partial(inference_of, Fit(own, schema, settings, solution))
            estimator()
            readers[g] = ScoreReader(estimator, settings, choice)

    def sum_scores(records: Records) -> dict[int, Any]:
        scores = {}
        for g, batch in split(records):
            with suppress(KeyError, ValueError):  # `finish` refuses a group that lacks some rows.
                scores[g] = readers[g].sum_scores(batch)
        return scores

    errors = np.full((len(split.keys[0]), schema.features + settings.fit_intercept), np.nan)
    df = np.full(len(errors), np.nan)
    for g, parts in source.reduce(kinds, sum_scores, partial(_merged, merged_scores)).items():
        inference = readers[g].estimator()
        with suppress(ValueError):
            (covariance,) = total_scores(parts).sums.finish(inference, 1)
            errors[g] = inference.summary(0, covariance, 1)["std_err"]
            df[g] = inference.df(covariance)
    return errors, df
