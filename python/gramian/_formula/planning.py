"""Fitting a formula to its data's columns, before any sums are taken."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from gramian._data.design import Floats
from gramian._formula.expression import Expand, Variable, evaluate_numbers
from gramian._formula.parse import Formula, other_columns, parse, variables
from gramian._formula.recipe import Recipe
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
    def of_batch(batch: Records) -> Any:
        x = evaluate_numbers(node.argument, batch, learned)
        return summarise(x[np.isfinite(x)])

    return source.reduce(kinds, of_batch, merge)


def _learn(formula: Formula, kinds: Mapping[str, Kind], source: Source) -> dict[str, Any]:
    """Make the passes that centring, polynomials and splines need."""
    for node in formula.expansions:
        if node.transform.needs_pass:
            source.check_repeatable(node.key)
    learned: dict[str, Any] = {}
    for node in formula.expansions:
        one_pass = partial(_reduce_argument, source, kinds, node, dict(learned))
        try:
            learned[node.key] = node.transform.learn(one_pass, in_memory=source.in_memory)
        except (ValueError, TypeError) as error:
            raise ValueError(f"{node.key}: {error}") from error
    return learned


def plan(text: str, source: Source, weights: str | None, keys: tuple[str, ...]) -> Recipe:
    """`keys` are the columns that group the rows."""
    weighing = [] if weights is None else [weights]
    named = [*variables(text), *weighing, *keys]
    header = source.header(named)
    formula = parse(text, other_columns(text, header, [*weighing, *keys]))
    response = formula.response
    if response.wrapped or (isinstance(response.node, Expand) and response.node.transform.is_wide):
        raise ValueError(
            f"the response must be one column of numbers, which {response.name} is not"
        )
    # A column that stands only in C(), or only as a key, is read as labels whatever it holds.
    valued = [
        name
        for factor in [formula.response, *formula.factors]
        if not (factor.wrapped and isinstance(factor.node, Variable))
        for name in factor.variables
    ]
    kinds: dict[str, Kind] = dict.fromkeys([*formula.variables, *weighing, *keys], "label")
    kinds |= source.kinds(list(dict.fromkeys([*valued, *weighing])))
    for name in named:
        find_column(name, header, source.name)
    return Recipe(formula, kinds, weights, _learn(formula, kinds, source), keys)
