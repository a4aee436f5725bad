"""What a formula model adds to a saved fit. docs/format.md describes it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from gramian import _core
from gramian._fitting.state import Fit
from gramian._formula.estimate import Estimate
from gramian._formula.parse import parse
from gramian._formula.recipe import Recipe
from gramian._formula.sums import Levels, Ordering, Sums


def describe(estimate: Estimate) -> dict[str, Any]:
    """As JSON values and arrays. Users' names are never keys, which the container reserves."""
    levels, covariance = estimate.sums.levels, estimate.covariance
    recipe = levels.recipe.without_keys()
    return {
        "text": recipe.formula.text,
        "dot": recipe.formula.dot,
        "kinds": list(recipe.kinds.items()),
        "weights": recipe.weights,
        "learned": list(recipe.learned.items()),
        "cells": levels.cells,
        "orderings": [
            {"factor": name, **order._asdict(), "declared": sorted(order.declared)}
            for name, order in levels.orderings.items()
        ],
        "sums": estimate.sums.accumulator.state(),
        "cov_type": estimate.cov_type,
        "covariance": None if covariance is None else covariance.state(),
    }


def restore(fit: Fit, described: Mapping[str, Any]) -> Estimate:
    """The formula is parsed afresh, so it can hold only what any formula may."""
    formula = parse(described["text"], tuple(described["dot"]))
    recipe = Recipe(
        formula, dict(described["kinds"]), described["weights"], dict(described["learned"])
    )
    orderings = {
        o["factor"]: Ordering(frozenset(map(tuple, o["declared"])), o["numeric"], o["real"])
        for o in described["orderings"]
    }
    levels = Levels(recipe, [list(map(tuple, cells)) for cells in described["cells"]], orderings)
    sums = Sums(levels, _core.Accumulator.from_state(described["sums"]))
    if levels.schema != fit.schema or len(levels.keys) != sums.accumulator.features:
        raise ValueError("its formula and its sums disagree on the columns")
    state = described["covariance"]
    covariance = None if state is None else _core.Covariance.from_state(tuple(state))
    return Estimate(sums, fit, described["cov_type"], covariance)
