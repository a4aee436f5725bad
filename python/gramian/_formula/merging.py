"""Whether two formula models describe the same columns."""

from __future__ import annotations

from dataclasses import replace

from gramian._errors import listed
from gramian._formula.coding import name_of
from gramian._formula.expression import Compare, Expand
from gramian._formula.levels import Levels
from gramian._formula.recipe import Recipe
from gramian._formula.sums import Sums


def _terms(recipe: Recipe) -> set[str]:
    formula = recipe.formula
    names = {*map(name_of, formula.terms), *(offset.name for offset in formula.offsets)}
    names |= {f"{name_of(term)} as instrumented" for term in formula.instrumented}
    names |= {f"{name_of(term)} as an instrument" for term in formula.instruments}
    return names | {"Intercept"} if formula.intercept else names


def _codings(recipe: Recipe) -> dict[tuple[str, ...], tuple[bool, ...]]:
    return {subterm.names: subterm.reduced for subterm in recipe.subterms}


def _known(recipe: Recipe, node: Compare) -> object:
    return recipe.learned.get(node.key) or None


def _difference(ours: Recipe, theirs: Recipe) -> str | None:
    responses = ours.formula.response.name, theirs.formula.response.name
    if responses[0] != responses[1]:
        return f"one explains {responses[0]} and the other {responses[1]}"
    if terms := _terms(ours) ^ _terms(theirs):
        return f"only one of them has {listed(sorted(terms))}"
    if _codings(ours).keys() != _codings(theirs).keys():
        return "their interactions are coded differently; write the terms in the same order"
    if ours.weights != theirs.weights:
        return f"one has weights={ours.weights!r} and the other weights={theirs.weights!r}"
    for name in ours.formula.variables:
        if ours.kinds[name] != theirs.kinds[name]:
            return (
                f"{name!r} holds {ours.kinds[name]}s in one and {theirs.kinds[name]}s in the other"
            )
    transforms = {node.key: node.transform for node in theirs.formula.expansions}
    for node in ours.formula.nodes:
        if isinstance(node, Expand) and node.transform != transforms[node.key]:
            return f"{node.key} meant something else in the version that saved one of them"
        if isinstance(node, Expand) and ours.learned[node.key] != theirs.learned[node.key]:
            return (
                f"{node.key} was learned from different rows in each; add rows with partial_fit, or"
                " write the term with fixed numbers"
            )
        if isinstance(node, Compare) and _known(ours, node) != _known(theirs, node):
            return f"{node.key} has another time zone or order of levels in each; use partial_fit"
    for factor in ours.formula.factors:
        if factor.sums_to_zero and ours.learned[factor.name] != theirs.learned[factor.name]:
            return f"{factor.name} has other levels in each; fit all the rows at once"
    if ours.bases != theirs.bases or (ours.bases and _codings(ours) != _codings(theirs)):
        return "one is too wide to change its base levels; add rows with partial_fit"
    return None


def aligned(sums: Sums, recipe: Recipe) -> Sums:
    """Another model's sums with their terms in the order of `recipe`, or an error that says how
    the two differ."""
    levels = sums.levels
    if difference := _difference(recipe, levels.recipe):
        raise ValueError(f"cannot merge these models: {difference}")
    cells = dict(
        zip((subterm.names for subterm in levels.recipe.subterms), levels.cells, strict=True)
    )
    ordered = [cells[subterm.names] for subterm in recipe.subterms]
    moved = Levels(
        replace(recipe, where=levels.recipe.where),
        ordered,
        levels.orderings,
        spellings=levels.spellings,
    )
    return Sums(
        moved, sums.accumulator.select(levels.positions(recipe, moved.summed)), sums.skipped
    )
