"""The passes of a formula fit, and the checks between them."""

from __future__ import annotations

import unicodedata
from collections import defaultdict

from gramian._errors import listed
from gramian._settings import Settings
from gramian._tables.model import FormulaModel
from gramian._tables.recipe import plan
from gramian._tables.source import Source
from gramian._tables.sums import Levels, Sums

# With fewer rows, a level for each is more likely a toy example than an identifier.
_MIN_IDENTIFIER_ROWS = 10


def _check_bare_levels(levels: Levels, rows: int, source: Source) -> None:
    """Refuse a text column that is an identifier or, in a file, spells one level in two ways."""
    for name, (factor, seen) in levels.seen.items():
        if factor.wrapped:
            continue
        if len(seen) == rows >= _MIN_IDENTIFIER_ROWS:
            raise ValueError(
                f"{name} has a different value in every row, so it looks like an identifier;"
                f" leave it out, as in '. - {name}'"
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


def fit_formula(
    formula: str, source: Source, settings: Settings, weights: str | None
) -> FormulaModel:
    recipe = plan(formula, source, weights, [])
    for node in recipe.expansions:
        if node.basis.needs_pass:
            source.check_repeatable(node.key)
    recipe = recipe.learn(source)
    settings = settings._replace(fit_intercept=recipe.formula.intercept)
    sums = source.reduce(
        recipe.kinds,
        lambda batch: Sums.of(recipe, recipe.rows(batch), settings.threads),
        Sums.merged,
    )
    _check_bare_levels(sums.levels, sums.accumulator.rows, source)
    return FormulaModel(sums, settings)
