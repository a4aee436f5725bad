"""A formula with instruments. They are summed, absorbed, merged and saved as further columns of the
*whole* estimate. Results come from the second stage, an estimate that has no such columns."""

from __future__ import annotations

from dataclasses import replace

from gramian import _core
from gramian._fitting.state import Fit
from gramian._formula.coding import name_of
from gramian._formula.effects import Effects
from gramian._formula.levels import Levels
from gramian._formula.parse import Formula
from gramian._formula.sums import Sums
from gramian._inference.choice import ErrorChoice
from gramian._inference.instruments import Instrumented


def check_errors(formula: Formula, choice: ErrorChoice) -> None:
    if formula.instruments and choice.cov in ("HC2", "HC3"):
        raise ValueError(
            f'{choice.cov} rests on leverage, which instruments leave undefined; use cov="HC1"'
        )


def instrumented(levels: Levels, fit: Fit) -> Instrumented:
    """Of the whole estimate's levels and fit."""

    formula, terms = levels.recipe.formula, levels.terms
    sides = [set(map(name_of, side)) for side in (formula.instrumented, formula.instruments)]
    names = [name for name, term in zip(levels.names, terms, strict=True) if term in sides[0]]
    return Instrumented(fit, names, [term for term in terms if term in sides[1]])


def second_stage(
    sums: Sums, fit: Fit, effects: Effects | None
) -> tuple[Sums, Fit, Effects | None, Instrumented]:
    """These parts of the whole estimate without the instruments, and its stages."""
    levels = sums.levels
    stages = instrumented(levels, fit)
    second = stages.second_stage()
    if fit.solved is None:  # Passes share it, but instruments may well explain other columns.
        settings = fit.settings
        fit.solved = _core.solve(
            fit.sums, settings.fit_intercept, 0.0, False, settings.threads, absorbed=fit.absorbed
        )
    recipe = replace(levels.recipe, formula=levels.recipe.formula.second_stage)
    kept = len(recipe.subterms)
    contrasted = frozenset(place for place in levels.contrasted if place[0] < kept)
    levels = replace(levels, recipe=recipe, cells=levels.cells[:kept], contrasted=contrasted)
    if effects:
        columns = [*range(second.schema.features), -1]
        layers = [[table.take(columns, axis=1) for table in layer] for layer in effects.layers]
        effects = replace(effects, layers=layers)
    accumulator = sums.accumulator.select(list(range(len(levels.keys))))
    return Sums(levels, accumulator, sums.skipped), second, effects, stages
