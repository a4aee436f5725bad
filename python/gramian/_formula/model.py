"""A fitted formula."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from gramian._data.batches import Batches
from gramian._errors import printable_errors, warn
from gramian._fitting import storage
from gramian._fitting.migrations import pickled_as
from gramian._fitting.state import Fit, state_of
from gramian._formula import saving
from gramian._formula.estimate import Estimate, summary_of
from gramian._formula.merging import aligned
from gramian._formula.sums import Sums, sum_source
from gramian._inference.summary import Summary
from gramian._models import base
from gramian._readers.opening import open_source
from gramian._readers.source import Source

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gramian._inference.diagnostics import Diagnostics


class FormulaModel(base.Model):
    """What `gramian.ols` returns. Methods that take data take all that `ols` does, and its
    keywords for CSV files."""

    def __init__(self, estimate: Estimate, source: Source | None = None) -> None:
        self._estimate = estimate
        self._source = source if source is not None and source.repeatable else None

    def __repr__(self) -> str:
        return f"<FormulaModel {self.formula!r} of {self._estimate.fit.sums.rows:,} rows>"

    def __reduce__(self) -> tuple[Any, ...]:
        estimate = self._estimate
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
        """The coefficients by name."""
        fit = self._estimate.fit
        first = (
            {"Intercept": float(fit.solution.intercept[0])} if fit.settings.fit_intercept else {}
        )
        return first | dict(
            zip(fit.schema.feature_names(), fit.solution.coef[0].tolist(), strict=True)
        )

    def summary(self, *, level: float = 0.95) -> Summary:
        """The regression table, with the errors that `ols` was asked for."""
        return summary_of(self._estimate, level)

    def effects(self) -> dict[str, Any]:
        """For each absorbed effect, a pandas frame of each `level` and its `value`."""
        estimate = self._estimate
        if estimate.effects is None:
            raise ValueError("this model has no absorbed effects; write them as in y ~ x | firm")
        return estimate.effects.frames(estimate.fit.solution.coef[0])

    @printable_errors
    def predict(self, data: Any, **csv: Any) -> Any:
        """One prediction for each row, NaN where it has a missing value. Lazy for a Dask frame."""
        estimate = self._estimate
        return base.predict(estimate.fit, estimate.rows(self._open(data, csv)))

    @printable_errors
    def predict_interval(
        self, data: Any, level: float = 0.95, kind: str = "prediction", **csv: Any
    ) -> Any:
        """Rows × 2, from the model's own errors: for a new observation, or with "confidence" for
        its mean. A row's weight comes from its data, or else is the mean weight."""
        estimate = self._estimate
        estimate.check_intervals()
        rows = estimate.rows(self._open(data, csv), weighted=kind == "prediction")
        return base.predict_interval(estimate.fit, rows, level, kind, estimate.errors.covariances)

    @printable_errors
    def score(self, data: Any = None, **csv: Any) -> float:
        """R² of the predictions, as scikit-learn defines it: of the fitted rows, or of others."""
        return base.score(*self._known_rows(data, csv, "score", own_y=True))

    @printable_errors
    def diagnostics(self, data: Any = None, **csv: Any) -> Diagnostics:
        """Leverage, studentised residuals and Cook's distance of the fitted rows, and the VIFs."""
        return base.diagnostics(*self._known_rows(data, csv, "diagnostics", leverage=True))

    @printable_errors
    def plot(self, data: Any = None, **csv: Any) -> Figure:
        """As `Regressor.plot`, of the fitted rows unless others are given."""
        from gramian._formula.plotting import plot

        return plot(self._estimate, self._open(data, csv, "plot"))

    @printable_errors
    def partial_fit(self, data: Any, *, progress: bool | None = None, **csv: Any) -> FormulaModel:
        """Adds rows, which may bring new levels. Centres and knots stay as they were learned."""
        estimate = self._estimate
        estimate.check_extensible()
        source = open_source(data, csv, progress, estimate.fit.settings.threads)
        return self._extend(sum_source(estimate.sums.levels.recipe.without_keys(), source))

    @printable_errors
    def merge(self, other: FormulaModel, *, allow_repeats: bool = False) -> FormulaModel:
        """Adds the rows of another fit of the same formula, whatever levels it saw.

        A model whose rows are here already is refused, unless `allow_repeats`.
        """
        if not isinstance(other, FormulaModel):
            raise TypeError(f"can only merge another formula model, not a {type(other).__name__}")
        ours, theirs = self._estimate, other._estimate
        ours.check_extensible()
        theirs.check_extensible()
        theirs.fit.check_weight_kind(ours.fit.settings)
        return self._extend(aligned(theirs.sums, ours.sums.levels.recipe), theirs, allow_repeats)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the formula, its levels and the sums, not the rows, for `gramian.load`."""
        estimate = self._estimate
        storage.write(path, estimate.fit, saving.describe(estimate))

    def _extend(
        self, sums: Sums, other: Estimate | None = None, allow_repeats: bool = False
    ) -> FormulaModel:
        """Adds the sums of new rows, or of the `other` model."""
        with base.merging:
            earlier, fit = self._estimate, self._estimate.fit
            origins = fit.origins_with(other.fit, allow_repeats) if other else fit.origins
            parts = [earlier, other or earlier]
            robust = [part.errors.choice.cov for part in parts if part.errors.covariances]
            if robust:
                warn("robust errors need all rows at once, so this model now has classical ones")
            lost = next(filter(None, [*robust, *(part.lost_errors for part in parts)]), None)
            merged = Estimate.of(earlier.sums.merged(sums), fit.settings, origins)
            self._estimate = replace(merged, lost_errors=lost)
            self._source = None
        return self

    def _fitted(self) -> Fit:
        return self._estimate.fit

    def _known_rows(
        self, data: Any, csv: dict[str, Any], method: str, **wanted: bool
    ) -> tuple[Fit, Batches]:
        estimate = self._estimate
        recipe = estimate.sums.levels.recipe
        recipe = recipe if data is None else recipe.without_keys()
        return estimate.fit, estimate.rows(self._open(data, csv, method), recipe, **wanted)

    def _open(self, data: Any, csv: dict[str, Any], method: str = "predict") -> Source:
        """The data, or without any the fitted rows."""
        if data is not None:
            return open_source(data, csv, threads=self._fitted().settings.threads)
        if self._source is None:
            raise ValueError(
                "this model was loaded, extended or read from a stream, so it cannot read its rows"
                f" again; pass them as {method}(data)"
            )
        return self._source
