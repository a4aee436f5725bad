"""Whether two formula models describe the same columns."""

from __future__ import annotations

from dataclasses import replace

from gramian._errors import listed
from gramian._formula.recipe import Recipe
from gramian._formula.sums import Sums


def _terms(recipe: Recipe) -> set[str]:
    formula = recipe.formula
    names = {":".join(factor.name for factor in term) for term in formula.terms}
    return names | {"Intercept"} if formula.intercept else names


def _difference(ours: Recipe, theirs: Recipe) -> str | None:
    responses = ours.formula.response.name, theirs.formula.response.name
    if responses[0] != responses[1]:
        return f"one explains {responses[0]} and the other {responses[1]}"
    if terms := _terms(ours) ^ _terms(theirs):
        return f"only one of them has {listed(sorted(terms))}"
    if {block.names for block in ours.blocks} != {block.names for block in theirs.blocks}:
        return "their interactions are coded differently; write the terms in the same order"
    if ours.weights != theirs.weights:
        return f"one has weights={ours.weights!r} and the other weights={theirs.weights!r}"
    for name in ours.formula.variables:
        if ours.kinds[name] != theirs.kinds[name]:
            return (
                f"{name!r} holds {ours.kinds[name]}s in one and {theirs.kinds[name]}s in the other"
            )
    for key, state in ours.learned.items():
        if theirs.learned[key] != state:
            return (
                f"{key} was learned from different rows in each; add rows with partial_fit, or"
                " write the term with fixed numbers"
            )
    return None


def aligned(sums: Sums, recipe: Recipe) -> Sums:
    """Another model's sums with their terms in the order of `recipe`, or an error that says how
    the two differ."""
    levels = sums.levels
    if difference := _difference(recipe, levels.recipe):
        raise ValueError(f"cannot merge these models: {difference}")
    cells = dict(zip((block.names for block in levels.recipe.blocks), levels.cells, strict=True))
    moved = replace(levels, recipe=recipe, cells=[cells[block.names] for block in recipe.blocks])
    return Sums(moved, sums.accumulator.select(levels.positions(recipe, moved.cells)))
