"""Reading a model's own rows again: checking that they have not changed, and with other keys."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from gramian._errors import listed
from gramian._formula.derived import derived
from gramian._formula.estimate import Estimate
from gramian._formula.recipe import Recipe
from gramian._formula.sums import sum_source
from gramian._formula.times import TimeColumn
from gramian._inference.choice import SERIAL, ErrorChoice
from gramian._inference.factoring import penalty_of
from gramian._readers.held import held
from gramian._readers.records import Kind, Records, find_column
from gramian._readers.source import Source

# How the core's refusal of a second pass begins.
_OTHER_ROWS = "these are not the rows that were fitted"


@dataclass(frozen=True)
class _Relabelled(Recipe):
    read: Any = None

    def labels(self, records: Records) -> tuple[Any, ...]:
        return tuple(self.read(records))


def relabelled(recipe: Recipe, read: Callable[[Records], Any]) -> Recipe:
    """It keeps the same rows, but its batches have these labels."""
    return _Relabelled(**{f.name: getattr(recipe, f.name) for f in fields(Recipe)}, read=read)


@contextmanager
def blaming_a_change() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if str(error).startswith(_OTHER_ROWS):
            raise ValueError(f"{error}. The data has changed since the fit; fit it again") from None
        raise


def check_rows(estimate: Estimate, source: Source, recipe: Recipe) -> None:
    """Refuses other rows than the fitted ones. It takes a pass."""
    if not penalty_of(estimate.fit.settings):
        estimate.with_errors(source, relabelled(recipe, lambda _: ()), ErrorChoice("HC0"))
        return
    # A penalised fit has no second pass, but the same rows give the same sums to the last bit.
    then, now = estimate.sums, sum_source(recipe, source)
    states = then.accumulator.state(), now.accumulator.state()
    if not all(np.array_equal(*(state[name] for state in states)) for name in ("shift", "high")):
        raise ValueError(f"{_OTHER_ROWS}: their sums differ")
    if then.levels.cells != now.levels.cells:
        raise ValueError(f"{_OTHER_ROWS}: their levels differ")


def choice_from(
    own: ErrorChoice, cov: Any, cluster: Any, time: Any, unit: Any, lags: Any
) -> ErrorChoice:
    """Columns that the request needs and does not name are those of the `own` errors."""
    if cov is None:
        cov = own.cov if cluster is None and own.cov in SERIAL else "classical"
    if str(cov).upper() in SERIAL and time is None:
        time, unit = own.time, unit or (own.unit if str(cov).upper() == "HAC" else None)
    if str(cov).lower() == "cluster" and cluster is None:
        cluster = own.cluster
    return ErrorChoice.of(cov, cluster, time, unit, lags)


def with_keys(recipe: Recipe, source: Source, choice: ErrorChoice) -> Recipe:
    keys, time = choice.keys, choice.time
    header = source.header([*recipe.kinds, *keys])
    for name in keys:
        find_column(name, header, source.name)
    clock = None if time is None else TimeColumn.of(time, source)
    added: dict[str, Kind] = {
        name: clock.kind if clock and name == time else "label" for name in keys
    }
    return replace(recipe, kinds={**added, **recipe.kinds}, keys=keys, time=clock)


def with_errors(
    estimate: Estimate, source: Source, recipe: Recipe, choice: ErrorChoice
) -> Estimate:
    """Rows that the fit dropped for a gap in one of the recipe's keys stay out."""
    if penalty := penalty_of(estimate.fit.settings):
        raise ValueError(
            f"a fit with {penalty} has no standard errors, so it cannot take {choice.option}"
        )
    if estimate.effects:
        source.check_repeatable(choice.option)
    source = derived(source, list(recipe.kinds), clusters=choice.cluster)
    keyed = with_keys(recipe, source, choice)
    both = replace(keyed, keys=tuple(dict.fromkeys([*keyed.keys, *recipe.keys])))
    if choice.is_series and not estimate.effects:
        source = held(source, both.kinds, whole=True)
    try:
        found = estimate.with_errors(source, relabelled(both, keyed.labels), choice)
    except ValueError as error:
        new_keys = set(both.keys) - set(recipe.keys)
        if not (str(error).startswith(_OTHER_ROWS) and new_keys and source.repeatable):
            raise
        check_rows(estimate, source, recipe)
        raise ValueError(
            f"some fitted rows have no value of {listed(choice.keys)}; pass it to ols, which leaves"
            " those rows out of the fit"
        ) from None
    return replace(found, lost_errors=None)
