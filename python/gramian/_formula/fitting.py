"""The passes of a formula fit, and the checks between them."""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from dataclasses import replace

from gramian._data.clusters import stable_keys
from gramian._data.design import Design
from gramian._errors import listed
from gramian._formula.estimate import Estimate
from gramian._formula.recipe import Recipe
from gramian._formula.sums import Levels, Sums
from gramian._inference.covariances import RobustSums
from gramian._inference.factoring import inference_of
from gramian._readers.records import Records
from gramian._readers.source import Source

# With fewer rows, a level for each is more likely a toy example than an identifier.
_MIN_IDENTIFIER_ROWS = 10


def check_bare_levels(levels: Levels, rows: int, source: Source) -> None:
    """Refuse a text column that is an identifier or, in a file, spells one level in two ways."""
    for name, (factor, seen) in levels.seen.items():
        if factor.wrapped:
            continue
        if len(seen) == rows >= _MIN_IDENTIFIER_ROWS:
            raise ValueError(
                f"{name} has a different value in every row, so it looks like an identifier;"
                f" leave it out, as in '. - {name}', or write C({name})"
            )
        spellings = defaultdict(list)
        for level in sorted(seen) if source.has_text_files else ():
            key = unicodedata.normalize("NFKC", level).casefold().strip(".\0")
            spellings[key].append(level)
        if alike := next((group for group in spellings.values() if len(group) > 1), None):
            raise ValueError(
                f"{name} has the levels {listed(alike)}, which look like one spelled in several"
                f" ways; correct them, or write C({name}) to keep them apart"
            )


def sum_source(recipe: Recipe, source: Source) -> Sums:
    threads = source.threads
    return source.reduce(
        recipe.kinds, lambda batch: Sums.of(recipe, recipe.rows(batch), threads), Sums.merged
    )


def with_robust_errors(estimate: Estimate, source: Source, cov: str) -> Estimate:
    """The second pass. The recipe's keys are the clusters."""
    recipe = estimate.sums.levels.recipe
    inference_of(estimate.fit)  # Factored once here, rather than by each thread.
    shared = estimate.for_workers() if source.has_workers else estimate

    def of_batch(batch: Records) -> RobustSums:
        rows = recipe.rows(batch)
        assert rows.y is not None
        weights = None if rows.weights is None else Design([rows.weights])
        clusters = [stable_keys(c.names, c.codes) for c in map(batch.labels, recipe.keys)]
        sums = RobustSums(cov, len(clusters))
        return sums.add(shared.fit, shared.design(rows), Design([rows.y]), weights, clusters)

    (covariance,) = source.reduce(recipe.kinds, of_batch, RobustSums.merge).finish(estimate.fit)
    return replace(estimate, cov_type=cov, covariance=covariance)
