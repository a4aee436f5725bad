"""Everything that a formula model knows, as one value that never changes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from gramian._data.batches import Batch, Batches
from gramian._data.design import Design
from gramian._data.schema import Schema
from gramian._fitting.settings import Settings
from gramian._fitting.state import Fit
from gramian._formula.effects import Effects
from gramian._formula.levels import Levels
from gramian._formula.recipe import Evaluated, Recipe
from gramian._formula.sums import Sums
from gramian._formula.two_stage import check_errors, second_stage
from gramian._inference.choice import ErrorChoice, Errors
from gramian._inference.covariances import errors_of
from gramian._inference.instruments import Instrumented
from gramian._inference.summary import Summary
from gramian._readers.records import Records
from gramian._readers.source import Source

_Absorb = Callable[[Batch, Evaluated], Batch]


@dataclass(frozen=True)
class Estimate:
    sums: Sums
    fit: Fit
    """Of the same rows, without the base levels' columns."""
    errors: Errors = field(default_factory=Errors)
    lost_errors: str | None = None
    """The `cov_type` that the model, or one merged into it, had before it gained rows."""
    effects: Effects | None = None
    first_stage: tuple[Estimate, Instrumented] | None = None
    """If this is a second stage, the estimate that has the instruments too, and its stages."""

    @property
    def whole(self) -> Estimate:
        """What is merged and saved."""
        return self.first_stage[0] if self.first_stage else self

    def reported(self) -> Estimate:
        """What results come from, given a whole estimate."""
        if not self.sums.levels.recipe.formula.instruments:
            return self
        sums, fit, effects, stages = second_stage(self.sums, self.fit, self.effects)
        errors = self.errors._replace(covariances=self.errors.covariances[:1])
        return replace(
            self, sums=sums, fit=fit, errors=errors, effects=effects, first_stage=(self, stages)
        )

    def solved(self) -> Estimate:
        """The same, with a warning of any aliased columns."""
        estimate = self.reported()
        estimate.fit.solve()
        return estimate

    @staticmethod
    def of(sums: Sums, settings: Settings, origins: tuple[str, ...] = ()) -> Estimate:
        sums.check_rows()
        sums = sums.without_aliased_bases(settings)
        fit = Fit(sums.columns(sums.levels.fitted), sums.levels.schema, settings, origins=origins)
        return Estimate(sums, fit).solved()

    def check_extensible(self) -> None:
        if self.effects:
            raise ValueError(
                "a model with absorbed effects cannot take more rows, which would change the"
                " effects of all earlier ones; fit all the rows at once, as from a list of files"
            )

    def check_intervals(self) -> None:
        if self.effects:
            raise ValueError(
                "absorbed effects have no standard errors, so predictions have no intervals; write"
                " the effects as terms, as in y ~ x + C(firm)"
            )

    def check_least_squares(self, method: str) -> None:
        if self.first_stage:
            raise ValueError(f"{method} is for least squares, and this model has instruments")

    def with_errors(
        self, source: Source, recipe: Recipe, choice: ErrorChoice, rows: Batches | None = None
    ) -> Estimate:
        """From another pass over the fitted rows, which are read unless `rows` has them. The keys
        of `recipe` are those of the choice."""
        whole = self.whole
        check_errors(recipe.formula, choice)
        fit = whole.fit
        if whole.effects and choice.cluster:
            fit = whole.effects.clustered(fit, recipe, source, choice.cluster)
        leverage = choice.cov in ("HC2", "HC3")
        rows = rows or whole.rows(source, recipe, leverage=leverage, clusters=choice.cluster)
        if self.first_stage:
            stages = self.first_stage[1]
            errors = (stages if fit is whole.fit else replace(stages, fit=fit)).errors(rows, choice)
            own = errors._replace(covariances=errors.covariances[:1])
            return replace(self, errors=own, first_stage=(replace(whole, errors=errors), stages))
        return replace(self, errors=errors_of(fit, rows, choice))

    def rows(
        self,
        source: Source,
        recipe: Recipe | None = None,
        weighted: bool = False,
        *,
        leverage: bool = False,
        own_y: bool = False,
        clusters: Sequence[str] = (),
    ) -> Batches:
        """Any later pass: the source's rows in the fitted columns, with the keys of `recipe` as
        their labels. Without one they are rows to predict, and need no response; if
        `weighted`, they take their precision from the column of weights where they have it.

        Absorbed effects are taken off X and y. Rows to predict, and those that keep their `own_y`,
        have y's effects as their offset. The effects' `leverage` takes a pass of its own. Where the
        keys are `clusters` that are all effects, those effects' codes are the labels."""
        levels = self.sums.levels
        kinds = levels.recipe.predictors if recipe is None else recipe.kinds
        mean_weight, name = None, levels.recipe.weights
        weighted &= self.fit.settings.weight_kind == "precision"
        if weighted and name is not None and source.offers(name, list(kinds)):
            kinds = {**kinds, name: levels.recipe.kinds[name]}
            mean_weight = self.fit.sums.weight / self.fit.sums.rows
        scan = source.scan(kinds, every_row=recipe is None)
        places = list(map(self.effects.place_of, clusters)) if self.effects else []
        shared = [k for k in places if k is not None and None not in places]
        absorb = self._absorbing(source, None if own_y else recipe, leverage, shared)
        convert = partial(_batch, levels, self.fit.schema, recipe, mean_weight, absorb, own_y)
        batches = Batches(scan.engine, scan.converted(convert).read)
        batches.shares_keys = bool(shared)
        return batches

    def _absorbing(
        self, source: Source, recipe: Recipe | None, leverage: bool, clusters: Sequence[int]
    ) -> _Absorb | None:
        if (effects := self.effects) is None:
            return None
        if recipe is None:
            return partial(effects.to_predict, threads=source.threads)
        frequency = self.fit.settings.weight_kind == "frequency"
        table = effects.leverage(recipe, source, frequency) if leverage else None
        return partial(effects.within, threads=source.threads, leverage=table, clusters=clusters)


def _batch(
    levels: Levels,
    schema: Schema,
    recipe: Recipe | None,
    mean_weight: float | None,
    absorb: _Absorb | None,
    own_y: bool,
    records: Records,
) -> Batch:
    rows = (recipe or levels.recipe).rows(records, fitting=recipe is not None)
    levels.check_seen(rows)
    weights = rows.weights
    if mean_weight is not None:
        given = levels.recipe.weights_of(records)
        weights = np.where(np.isnan(given), mean_weight, given)
    batch = Batch(
        rows.design(levels.recipe.subterms, levels.fitted),
        Design([] if rows.y is None else [rows.y], rows=records.rows),
        None if weights is None else Design([weights]),
        schema,
        recipe.labels(records) if recipe else (),
        records.place.start,
        None if rows.used.all() else ~rows.used,
    )
    batch = batch if absorb is None else absorb(batch, rows)
    if rows.offset is None or not (recipe is None or own_y):
        return batch
    offset = rows.offset if batch.offset is None else rows.offset + batch.offset
    y = batch.y if rows.y is None else Design([rows.y + rows.offset])
    return batch._replace(y=y, offset=offset)


def summary_of(estimate: Estimate, level: float) -> Summary:
    """It also states the unit of dates, and names the factors that never vary."""
    levels, errors = estimate.sums.levels, estimate.errors
    dates, factors = levels.recipe.dates, levels.ordered
    remarks = [f"{name} counts days (dates count from 1970-01-01)." for name in dates]
    remarks += [f"{n} is {v[0]!r} in every row." for n, v in factors.items() if len(v) == 1]
    if where := levels.recipe.where:
        remarks.append(f"Only the rows where {where}.")
    if offsets := [offset.name for offset in levels.recipe.formula.offsets]:
        remarks.append(f"R² and F are of the response less {' and '.join(offsets)}.")
    if skipped := estimate.sums.skipped:
        remarks.append(f"Skipped {skipped:,} line{'s' * (skipped > 1)} of notes or totals.")
    if lost := estimate.lost_errors:
        remarks.append(
            f"The {'clustered' if lost == 'cluster' else lost} errors were lost when rows were "
            "added or merged, so these are classical. Fit all the rows at once to get them."
        )
    tests = None
    if estimate.first_stage:
        whole, stages = estimate.first_stage
        tests = stages.tests(whole.errors)
        remarks += stages.remarks(errors.choice)
    return Summary(
        estimate.fit,
        0,
        level,
        next(iter(errors.covariances), None),
        errors.choice.cov,
        [*errors.remarks, *remarks],
        choice=errors.choice,
        weights_name=levels.recipe.weights,
        terms=levels.terms,
        instruments=tests,
        absorbed=estimate.effects.counts if estimate.effects else None,
        singletons=estimate.effects.singletons if estimate.effects else 0,
    )
