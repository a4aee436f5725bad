"""Fitting a formula to its data's columns, before any sums are taken."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gramian._data.design import Floats
from gramian._data.labels import Labels
from gramian._formula.coding import name_of
from gramian._formula.expression import (
    Apply,
    Compare,
    Expand,
    Node,
    Variable,
    evaluate,
    evaluate_numbers,
    kind_of_node,
    variables_of,
)
from gramian._formula.levels import find_levels
from gramian._formula.parse import Formula, other_columns, parse, variables
from gramian._formula.recipe import Recipe
from gramian._formula.spellings import check_columns
from gramian._formula.times import TimeColumn
from gramian._readers.records import Kind, Records, find_column
from gramian._readers.source import Source


def _reduce_argument(
    source: Source,
    kinds: Mapping[str, Kind],
    node: Expand,
    learned: Mapping[str, Any],
    summarise: Callable[[Floats], Any],
    merge: Callable[[Any, Any], Any],
) -> Any:
    def of_records(records: Records) -> Any:
        x = evaluate_numbers(node.arguments[0], records, learned)
        return summarise(x[np.isfinite(x)])

    return source.reduce(kinds, of_records, merge)


def _own_order(node: Compare, kinds: Mapping[str, Kind], source: Source) -> list[str] | None:
    """The order that a column's type gives its levels, where that is not the order of their text.
    It is kept, since the rows to predict may hold the levels as plain text."""
    if not source.repeatable:
        return []
    for records in source.batches(kinds):
        labels = evaluate(node.arguments[0], records, {})
        assert isinstance(labels, Labels)
        if names := labels.names:
            return names if labels.ordered and names != sorted(names) else None
    return None


def _learn(
    formula: Formula, kinds: Mapping[str, Kind], zones: Mapping[str, str], source: Source
) -> dict[str, Any]:
    """What comparisons need to know of their columns' types, and the passes that centring,
    polynomials and splines need."""
    learned: dict[str, Any] = {}
    for node in formula.nodes:
        if isinstance(node, Compare):
            if kind_of_node(node.arguments[0], kinds) != "label":
                learned[node.key] = next(filter(None, map(zones.get, variables_of(node))), None)
            elif node.symbol in ("<", "<=", ">", ">="):
                learned[node.key] = _own_order(node, kinds, source)
        elif isinstance(node, Expand) and node.key not in learned:
            if node.transform.needs_pass:
                source.check_repeatable(node.key)
            one_pass = partial(_reduce_argument, source, kinds, node, dict(learned))
            try:
                learned[node.key] = node.transform.learn(one_pass, in_memory=source.in_memory)
            except (ValueError, TypeError) as error:
                raise ValueError(f"{node.key}: {error}") from error
    return learned


def _check_names(recipe: Recipe) -> None:
    """Refuse a column whose own name is, or may be, that of another coefficient."""
    formula = recipe.formula
    bare = [f.name for f in formula.factors if isinstance(f.node, Variable)]
    taken = {name_of(term) for term in formula.terms if len(term) > 1}
    taken |= {"Intercept"} if formula.intercept else set()
    expanded = {
        f.name for f in formula.factors if recipe.is_categorical(f) or isinstance(f.node, Expand)
    }
    for name in bare:
        if name not in expanded and (name in taken or name.rpartition("[")[0] in expanded):
            raise ValueError(
                f"the column {name!r} has the name of another coefficient; write Q({name!r}) in"
                " its place, or rename it"
            )


def _used_as_numbers(formula: Formula) -> list[str]:
    """The columns that are the response or the argument of a function of numbers."""
    nodes = [formula.response.node]
    for node in formula.nodes:
        if isinstance(node, Apply | Expand) or (
            isinstance(node, Compare) and not any(isinstance(v, str) for v in node.values)
        ):
            nodes += node.arguments
    return [node.name for node in nodes if isinstance(node, Variable)]


def _read_as_values(node: Node) -> list[str]:
    """A node's columns, but for one that it only compares with numbers too long for a double."""
    match node:
        case Variable(name):
            return [name]
        case float():
            return []
        case Compare(arguments=(Variable(),), needs_every_digit=True):
            return []
    return [name for argument in node.arguments for name in _read_as_values(argument)]


def plan(
    text: str, source: Source, weights: str | None, keys: tuple[str, ...], time: str | None = None
) -> Recipe:
    """`keys` are the columns that group the rows, and `time` is one of them."""
    weighing = [] if weights is None else [weights]
    named = [*variables(text), *weighing, *keys]
    header = source.header(named)
    check_columns(named, header)
    formula = parse(text, other_columns(text, header, [*weighing, *keys]))
    response = formula.response
    if response.wrapped or (isinstance(response.node, Expand) and response.node.transform.is_wide):
        raise ValueError(
            f"the response must be one column of numbers, which {response.name} is not"
        )
    # A column that stands only in C(), as a key or beside a long identifier is read as labels.
    valued = [
        name
        for factor in formula.every_factor
        if not (factor.wrapped and isinstance(factor.node, Variable))
        for name in _read_as_values(factor.node)
    ]
    kinds: dict[str, Kind] = dict.fromkeys([*formula.variables, *weighing, *keys], "label")
    kinds |= source.kinds(list(dict.fromkeys([*valued, *weighing])))
    for name in named:
        find_column(name, header, source.name)
    if labelled := [n for n in (*_used_as_numbers(formula), *weighing) if kinds[n] == "label"]:
        kinds |= dict.fromkeys(source.coded(labelled), "number")
    clock = None if time is None else TimeColumn.of(time, source)
    if clock and clock.name not in [*formula.variables, *weighing]:
        kinds[clock.name] = clock.kind
    dates = [name for name in formula.variables if kinds[name] == "date"]
    zones = source.zones(dates) if dates else {}
    learned = _learn(formula, kinds, zones, source)
    recipe = Recipe(formula, kinds, weights, learned, keys, zones=zones, time=clock)
    _check_names(recipe)
    if centred := [factor for factor in formula.factors if factor.sums_to_zero]:
        source.check_repeatable(centred[0].name)
        recipe = replace(recipe, learned=learned | find_levels(recipe, source, centred))
    return recipe
