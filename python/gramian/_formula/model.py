"""A fitted formula."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from gramian._errors import printable_errors, warn
from gramian._fitting import storage
from gramian._fitting.migrations import pickled_as
from gramian._fitting.state import Fit, state_of
from gramian._formula import rereading, saving
from gramian._formula.derived import NoMatchError, derived
from gramian._formula.estimate import Estimate, summary_of
from gramian._formula.merging import aligned
from gramian._formula.recipe import Recipe
from gramian._formula.spellings import ERROR_KEYWORDS, check_keywords
from gramian._formula.sums import Sums, sum_source
from gramian._inference.choice import Errors
from gramian._inference.diagnostics import Diagnostics, residuals
from gramian._inference.factoring import checked_level, coefficient_names
from gramian._inference.habits import ON_FORMULA, hinting
from gramian._inference.names import ByName
from gramian._inference.publishing import Publishable
from gramian._inference.summary import Summary
from gramian._models import base
from gramian._readers.opening import open_source
from gramian._readers.source import Source

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gramian._report.explain import Explanation


@hinting(ON_FORMULA)
class FormulaModel(base.Model, Publishable):
    """What `gramian.ols` returns. It prints as its summary.

    Methods that take data take all that `ols` does, and its keywords for CSV files. Without data
    they read the fitted rows again, and refuse them if they have changed.
    """

    def __init__(self, estimate: Estimate, source: Source | None = None) -> None:
        self._estimate = estimate
        self._source = source.afresh() if source is not None and source.repeatable else None

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def __reduce__(self) -> tuple[Any, ...]:
        estimate = self._estimate.whole
        state = state_of(estimate.fit) | {"formula": saving.describe(estimate)}
        return pickled_as("FormulaModel", state)

    @property
    def formula(self) -> str:
        return self._estimate.sums.levels.recipe.formula.text

    @property
    def levels(self) -> dict[str, list[str]]:
        """The levels of each categorical factor, the base first."""
        return {name: list(levels) for name, levels in self._estimate.sums.levels.ordered.items()}

    @property
    def params(self) -> dict[str, float]:
        """The coefficients by name, however a formula may spell it."""
        fit = self._estimate.fit
        values = [*fit.solution.intercept[: fit.settings.fit_intercept], *fit.solution.coef[0]]
        return ByName(zip(coefficient_names(fit), map(float, values), strict=True))

    @printable_errors
    def summary(
        self,
        data: Any = None,
        *,
        cov: str | None = None,
        cluster: str | Sequence[str] | None = None,
        time: str | None = None,
        unit: str | None = None,
        lags: int | None = None,
        level: float = 0.95,
        **csv: Any,
    ) -> Summary:
        """The regression table, with the errors that `ols` was asked for. Others, named as
        for `ols`, take a pass over the fitted rows and leave the model as it is."""
        check_keywords(csv, ERROR_KEYWORDS)
        estimate, level, request = (
            self._estimate,
            checked_level(level),
            (cov, cluster, time, unit, lags),
        )
        if any(part is not None for part in request):
            choice = rereading.choice_from(estimate.errors.choice, *request)
            if choice.option:
                with self._rows(data, csv, "summary", fitted=True) as rows:
                    return summary_of(rereading.with_errors(estimate, *rows, choice), level)
            estimate = replace(estimate.whole, errors=Errors()).reported()
        if data is not None or csv:
            with self._rows(data, csv, "summary", fitted=True) as rows:
                rereading.check_rows(estimate, *rows)
        return summary_of(estimate, level)

    def explain(self) -> Explanation:
        """The normal equation, step by step. It has `xtx`, `xty`, `xtx_inv` and `theta`."""
        self._estimate.check_least_squares("explain")
        if self._estimate.effects:
            raise ValueError(
                "absorbed effects have no columns in the normal equation; to see its steps, write"
                " them as terms, as in y ~ x + C(firm)"
            )
        from gramian._report.explain import Explanation

        fit, offsets = self._fitted(), self._estimate.sums.levels.recipe.formula.offsets
        summed = " - ".join([*fit.schema.response_names(), *(each.name for each in offsets)])
        schema = fit.schema._replace(target_names=(summed,))
        return Explanation(Fit(fit.sums, schema, fit.settings, fit.solution))

    def effects(self) -> dict[str, Any]:
        """For each absorbed effect, a pandas frame of each `level` and its `value`."""
        estimate = self._estimate
        if estimate.effects is None:
            raise ValueError("this model has no absorbed effects; write them as in y ~ x | firm")
        return estimate.effects.frames(estimate.fit.solution.coef[0])

    @printable_errors
    def predict(self, data: Any = None, **csv: Any) -> Any:
        """One prediction for each row, NaN where it has a missing value. Lazy for a Dask frame.

        Without data, the fitted values, with NaN for each row that the fit left out."""
        estimate = self._estimate
        if data is not None:
            return base.predict(estimate.fit, estimate.rows(self._open(data, csv)))
        return base.predict(
            estimate.fit, estimate.rows(*self._checked(data, csv, "predict"), own_y=True)
        )

    @printable_errors
    def residuals(self, data: Any = None, **csv: Any) -> Any:
        """The response less its prediction, NaN for each row that a fit would leave out."""
        estimate = self._estimate
        return residuals(estimate.fit, estimate.rows(*self._checked(data, csv, "residuals")))

    @printable_errors
    def predict_interval(
        self, data: Any = None, level: float = 0.95, kind: str = "prediction", **csv: Any
    ) -> Any:
        """Rows × 2, from the model's own errors: for a new observation, or with "confidence" for
        its mean. A row's weight comes from its data, or else is the mean weight."""
        estimate = self._estimate
        estimate.check_intervals()
        if data is None:
            rows = estimate.rows(*self._checked(data, csv, "predict_interval"), own_y=True)
        else:
            rows = estimate.rows(self._open(data, csv), weighted=kind == "prediction")
        return base.predict_interval(estimate.fit, rows, level, kind, estimate.errors.covariances)

    @printable_errors
    def score(self, data: Any = None, **csv: Any) -> float:
        """R² of the predictions, as scikit-learn defines it: of the fitted rows, or of others."""
        estimate = self._estimate
        return base.score(
            estimate.fit, estimate.rows(*self._checked(data, csv, "score"), own_y=True)
        )

    @printable_errors
    def diagnostics(self, data: Any = None, **csv: Any) -> Diagnostics:
        """The influence of each fitted row, the VIFs, and tests of the residuals."""
        self._estimate.check_least_squares("diagnostics")
        with self._rows(data, csv, "diagnostics", fitted=True) as rows:
            return base.diagnostics(self._fitted(), self._estimate.rows(*rows, leverage=True))

    @printable_errors
    def plot(
        self, data: Any = None, *, terms: str | Sequence[str] | None = None, **csv: Any
    ) -> Figure:
        """As `Regressor.plot`, of the fitted rows unless others are given. One variable
        gets its curve. With `terms` and no data, only their coefficients."""
        from gramian._formula.plotting import plot

        alone = terms is not None and data is None
        return plot(self._estimate, None if alone else self._checked(data, csv, "plot"), terms)

    @printable_errors
    def partial_fit(self, data: Any, *, progress: bool | None = None, **csv: Any) -> FormulaModel:
        """Adds rows, which may bring new levels. Centres and knots stay as they were learned."""
        estimate = self._estimate.whole
        estimate.check_extensible()
        recipe = estimate.sums.levels.recipe.without_keys()
        source = open_source(data, csv, progress, estimate.fit.settings.threads)
        source = derived(source, recipe.formula.variables, recipe.where, recipe.weights)
        try:
            return self._extend(sum_source(recipe, source))
        except NoMatchError:
            warn(f"no rows were added: {recipe.where} holds in none")
            return self

    @printable_errors
    def merge(self, other: FormulaModel, *, allow_repeats: bool = False) -> FormulaModel:
        """Adds the rows of another fit of the same formula, whatever levels it saw.

        A model whose rows are here already is refused, unless `allow_repeats`.
        """
        if not isinstance(other, FormulaModel):
            raise TypeError(f"can only merge another formula model, not a {type(other).__name__}")
        ours, theirs = self._estimate.whole, other._estimate.whole
        ours.check_extensible()
        theirs.check_extensible()
        theirs.fit.check_weight_kind(ours.fit.settings)
        return self._extend(aligned(theirs.sums, ours.sums.levels.recipe), theirs, allow_repeats)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the formula, its levels and the sums, not the rows, for `gramian.load`."""
        estimate = self._estimate.whole
        storage.write(path, estimate.fit, saving.describe(estimate))

    def _extend(
        self, sums: Sums, other: Estimate | None = None, allow_repeats: bool = False
    ) -> FormulaModel:
        """Adds the sums of new rows, or of the `other` model."""
        with base.merging:
            earlier = self._estimate.whole
            fit = earlier.fit
            origins = fit.origins_with(other.fit, allow_repeats) if other else fit.origins
            parts = [earlier, other or earlier]
            robust = [part.errors.choice.cov for part in parts if part.errors.covariances]
            if robust:
                warn("robust errors need all rows at once, so this model now has classical ones")
            lost = next(filter(None, [*robust, *(part.lost_errors for part in parts)]), None)
            merged = Estimate.of(earlier.sums.merged(sums), fit.settings, origins)
            self._estimate = replace(merged.whole, lost_errors=lost).reported()
            self._source = None
        return self

    def _fitted(self) -> Fit:
        return self._estimate.fit

    @contextmanager
    def _rows(
        self, data: Any, csv: dict[str, Any], method: str, fitted: bool = False
    ) -> Iterator[tuple[Source, Recipe]]:
        """Rows with their response. If they must be the `fitted` ones, with its keys too."""
        estimate = self._estimate.whole if fitted or data is None else self._estimate
        source, recipe = self._open(data, csv, method, fitted), estimate.sums.levels.recipe
        if data is None:
            with rereading.blaming_a_change():
                yield source, recipe
        else:
            recipe, own = recipe.without_keys(), self._estimate.errors.choice
            if fitted and own.keys and all(source.offers(k, list(recipe.kinds)) for k in own.keys):
                recipe = rereading.with_keys(recipe, source, own)
            yield source, recipe

    def _checked(self, data: Any, csv: dict[str, Any], method: str) -> tuple[Source, Recipe]:
        """For a pass that would not itself notice that the model's own rows have changed."""
        with self._rows(data, csv, method) as rows:
            if data is None:
                rereading.check_rows(self._estimate, *rows)
            return rows

    def _open(
        self, data: Any, csv: dict[str, Any], method: str = "predict", fitted: bool = False
    ) -> Source:
        """The data, or without any the fitted rows. If it must hold those, `where` applies."""
        if data is not None:
            recipe = self._estimate.sums.levels.recipe
            source = open_source(data, csv, threads=self._fitted().settings.threads)
            where, clusters = (
                (recipe.where, self._estimate.errors.choice.cluster) if fitted else (None, ())
            )
            return derived(source, list(recipe.predictors), where, recipe.weights, clusters)
        if csv:
            raise TypeError(f"{method}() got an unexpected keyword argument {next(iter(csv))!r}")
        if self._source is None:
            raise ValueError(
                "this model was loaded, extended or read from a stream, so it cannot read its rows"
                f" again; pass them as {method}(data)"
            )
        return self._source.afresh()
