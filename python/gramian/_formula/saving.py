"""What a formula model adds to a saved fit. docs/format.md describes it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, get_args

import numpy as np

from gramian import _core
from gramian._fitting.state import Fit
from gramian._formula.estimate import Estimate, summary_of
from gramian._formula.expression import GRAMMAR
from gramian._formula.levels import Levels, Ordering
from gramian._formula.migration import parse_version_1
from gramian._formula.parse import parse
from gramian._formula.recipe import Recipe
from gramian._formula.saved_effects import describe_effects, restore_effects
from gramian._formula.sums import Sums
from gramian._inference.choice import SERIAL, ErrorChoice, Errors
from gramian._readers.records import Kind


def describe(estimate: Estimate) -> dict[str, Any]:
    """As JSON values and arrays. Users' names are never keys, which the container reserves."""
    levels, (choice, covariances, remarks) = estimate.sums.levels, estimate.errors
    recipe = levels.recipe.without_keys()
    return {
        "text": recipe.formula.text,
        "grammar": recipe.formula.grammar,
        "dot": recipe.formula.dot,
        "kinds": list(recipe.kinds.items()),
        "weights": recipe.weights,
        "where": recipe.where,
        "learned": list(recipe.learned.items()),
        "zones": list(recipe.zones.items()),
        "bases": list(recipe.bases.items()),
        "cells": levels.cells,
        "contrasted": sorted(levels.contrasted),
        "spellings": [[*key, plain] for key, plain in levels.spellings.items()],
        "orderings": [
            {"factor": name, **order._asdict(), "declared": sorted(order.declared)}
            for name, order in levels.orderings.items()
        ],
        "sums": estimate.sums.accumulator.state(),
        "skipped": estimate.sums.skipped,
        "cov_type": choice.cov,
        "covariance": covariances[0].state() if covariances else None,
        "first_stages": [covariance.state() for covariance in covariances[1:]],
        "cluster_names": choice.cluster,
        "serial": [choice.time, choice.unit, choice.lags],
        "remarks": remarks,
        "lost_errors": estimate.lost_errors,
        "effects": estimate.effects and describe_effects(estimate.effects),
    }


def restore(fit: Fit, described: Mapping[str, Any]) -> Estimate:
    """The formula is parsed afresh, so it can hold only what any formula may."""
    text, dot, grammar = described["text"], tuple(described["dot"]), described.get("grammar", 1)
    if grammar not in (1, GRAMMAR.version):
        raise ValueError(f"it has version {grammar} of the grammar; upgrade gramian")
    intercept = fit.settings.fit_intercept
    formula = parse_version_1(text, dot, intercept) if grammar == 1 else parse(text, dot)
    recipe = Recipe(
        formula,
        dict(described["kinds"]),
        described["weights"],
        dict(described["learned"]),
        bases=dict(described.get("bases", ())),
        zones=dict(described.get("zones", ())),
        where=described.get("where"),
    )
    orderings = {
        o["factor"]: Ordering(frozenset(map(tuple, o["declared"])), o["numeric"], o["real"])
        for o in described["orderings"]
    }
    cells = [list(map(tuple, block)) for block in described["cells"]]
    contrasted = frozenset(map(tuple, described.get("contrasted", ())))
    spellings = {(name, level): str(plain) for name, level, plain in described.get("spellings", ())}
    levels = Levels(recipe, cells, orderings, contrasted, spellings)
    accumulator = _core.Accumulator.from_state(described["sums"])
    sums = Sums(levels, accumulator, int(described.get("skipped", 0)))
    effects = None
    if formula.effects or fit.absorbed:
        effects = restore_effects(formula, fit, described["effects"])
    estimate = Estimate(sums, fit, _errors(described), described.get("lost_errors"), effects)
    _check_recipe(recipe)
    _check_agreement(estimate)
    return estimate.reported()


def _errors(described: Mapping[str, Any]) -> Errors:
    names = tuple(map(str, described.get("cluster_names", ())))
    choice = ErrorChoice(described["cov_type"], names, *described.get("serial", ()))
    states = [] if described["covariance"] is None else [tuple(described["covariance"])]
    states += map(tuple, described.get("first_stages", ()))
    if bool(states) != bool(choice.option) or (choice.lags is None) == (choice.cov in SERIAL):
        raise ValueError(f"its covariance is not that of {choice.cov!r} errors")
    if not all(np.isfinite(part).all() for state in states for part in state):
        raise ValueError("its covariance is not finite")
    remarks = tuple(map(str, described.get("remarks", ())))
    return Errors(choice, list(map(_core.Covariance.from_state, states)), remarks)


def _check_recipe(recipe: Recipe) -> None:
    for name in filter(None, [*recipe.formula.variables, recipe.weights]):
        if recipe.kinds.get(name) not in get_args(Kind):
            raise ValueError(f"it does not say what the column {name!r} holds")
    for node in recipe.formula.expansions:
        learned = recipe.learned[node.key]
        json.dumps(learned, allow_nan=False)  # It refuses any number that is not finite.
        typical = learned.get("means") or [learned.get("lower_bound", 0.0)]
        with np.errstate(all="ignore"):
            value = node.transform.apply(np.array(typical[:1]), learned)
        if not np.isfinite(value).all() or value.size != len(node.transform.suffixes(learned)):
            raise ValueError(f"what {node.key} learned cannot be applied")


def _check_agreement(estimate: Estimate) -> None:
    fit, levels, sums = estimate.fit, estimate.sums.levels, estimate.sums.accumulator
    keys = levels.keys
    if levels.schema != fit.schema or not len(keys) == len(set(keys)) == sums.features:
        raise ValueError("its formula and its sums disagree on the columns")
    if levels.recipe.formula.fits_intercept != fit.settings.fit_intercept:
        raise ValueError("its formula and its fit disagree on the intercept")
    if (sums.rows, sums.targets) != (fit.sums.rows, fit.sums.targets):
        raise ValueError("its two sets of sums are of different rows")
    if estimate.errors.covariances:
        summary_of(estimate.reported(), 0.95)  # The core refuses a covariance of another size.
