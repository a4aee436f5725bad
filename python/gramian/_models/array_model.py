"""A model whose rows come as X and y."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from gramian import _core
from gramian._data.batches import Batches
from gramian._data.inputs import read_batch
from gramian._engines import require_in_memory
from gramian._fitting.passes import known_rows, new_rows
from gramian._fitting.state import Fit
from gramian._inference.habits import ON_ARRAYS, hinting
from gramian._inference.publishing import Publishable
from gramian._models import base
from gramian._models.estimator import Estimator, not_fitted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gramian._inference.diagnostics import Diagnostics
    from gramian._inference.moments import Moments
    from gramian._models.subsets import SubsetFits

# A model with more coefficients prints as its parameters, since its table would be long and slow.
_MAX_PRINTED = 500


@hinting(ON_ARRAYS)
class ArrayModel(base.Model, Publishable, Estimator):
    """A subclass's `fit` sets `_fit`; all results are read from there."""

    _fit: Fit | None = None

    def predict(self, X: Any) -> Any:
        """One prediction a row, lazy if X is. With `missing="drop"`, an incomplete row gets NaN."""
        fit = self._fit or self._fitted()
        schema, settings = fit.schema, fit.settings
        if schema.names is None:
            solution, drop = fit.solved or fit.solve(), settings.missing == "drop"
            plain = _core.predict_plain(solution, X, schema.flat, drop, settings.threads)
            if plain is not None:
                return plain
        return base.predict(fit, new_rows(schema, type(self).__name__, X))

    def residuals(self, X: Any, y: Any) -> Any:
        """y less the predictions, as an array of y's shape. An incomplete row gets NaN."""
        from gramian._inference.diagnostics import residuals

        return residuals(self._fitted(), self._rows(X, y, None), lazily=False)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions for X, as scikit-learn defines it."""
        return base.score(self._fitted(), self._rows(X, y, sample_weight))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the sums and the solution, not the rows, for `gramian.load`. It is atomic."""
        from gramian._fitting.storage import write

        write(path, self._fitted())

    def moments(self) -> Moments:
        """The features' `mean`, `covariance` and `correlation`, from the sums alone."""
        from gramian._inference.moments import moments_of

        return moments_of(self._fitted())

    def subsets(self, max_features: int | None = None) -> SubsetFits:
        """The fit of every subset of the features, or of at most so many, from the sums alone."""
        from gramian._models.subsets import fit_subsets

        return fit_subsets(self._fitted(), max_features)

    def summary(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        cov: str = "classical",
        cluster: Any = None,
        lags: int | None = None,
        level: float = 0.95,
    ) -> Any:
        """The regression table, a `Summary`; a list of them for several targets.

        Classical errors need no data. `cov="HC0"` to `"HC3"`, and `cluster` with one or two columns
        of labels, read the fitted rows again. So does `cov="HAC"`, Newey–West with `lags`, for
        which the rows are consecutive periods.
        """
        from gramian._inference.choice import ErrorChoice
        from gramian._inference.covariances import errors_of
        from gramian._inference.factoring import checked_level, penalty_of
        from gramian._inference.summary import summarise

        fit, level = self._fitted(), checked_level(level)
        choice = ErrorChoice.of_arrays(cov, cluster is not None, lags)
        if X is None:
            if choice.option:
                raise ValueError(
                    f"{choice.cov} errors read the fitted rows again; call summary(X, y, ...)"
                )
            if y is not None or sample_weight is not None:
                raise ValueError(
                    "summary takes y and sample_weight only beside X, as the rows that were "
                    "fitted; to weight the fit, pass sample_weight to fit"
                )
            return summarise(fit, level)
        rows = self._rows(X, y, sample_weight, cluster)
        if choice.option:
            return summarise(fit, level, errors_of(fit, rows, choice), cluster)
        if not penalty_of(fit.settings):
            errors_of(fit, rows, ErrorChoice("HC0"))  # Given rows must be the fitted ones.
        return summarise(fit, level)

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "prediction", *, sample_weight: Any = None
    ) -> Any:
        """Rows × 2, or rows × targets × 2: for a new observation, or with "confidence" its mean.

        `sample_weight` is the precision of each new observation; by default, the mean weight.
        """
        fit = self._fitted()
        rows = new_rows(fit.schema, type(self).__name__, X, sample_weight)
        return base.predict_interval(fit, rows, level, kind)

    def diagnostics(self, X: Any, y: Any, sample_weight: Any = None) -> Diagnostics:
        """The influence of each fitted row, the VIFs, and tests of the residuals."""
        require_in_memory(X, "X")
        return base.diagnostics(self._fitted(), self._rows(X, y, sample_weight))

    def plot(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        target: int | str = 0,
        terms: str | Sequence[str] | None = None,
    ) -> Figure:
        """For one feature, these rows with the line and its bands. For more, actual against fitted,
        residuals, their Q-Q plot and the coefficients; without rows, only those. `terms` names the
        coefficients to show, and `target` numbers or names a column of y."""
        from gramian._report.plot import draw

        fit, batch = self._fitted(), None
        if X is not None or y is not None or sample_weight is not None:
            batch = read_batch(X, y, sample_weight)
            fit.schema.check_compared(batch.schema, type(self).__name__)
        return draw(fit, batch, target, terms)

    def __str__(self) -> str:
        """Once fitted, the table. `repr` stays the parameters, as scikit-learn expects."""
        return repr(self._printed() or self)

    def _repr_html_(self) -> str | None:
        summary = self._printed()
        return summary._repr_html_() if summary else None

    def _printed(self) -> Any:
        with suppress(ValueError):  # It is not fitted, or cannot be solved yet.
            schema = self._fitted().schema
            if schema.features * schema.targets <= _MAX_PRINTED:
                return self.summary()
        return None

    def __sklearn_is_fitted__(self) -> bool:
        return self._fit is not None

    def _fitted(self) -> Fit:
        if self._fit is None:
            raise not_fitted(f"this {type(self).__name__} is not fitted yet; call fit first")
        return self._fit

    def _rows(self, X: Any, y: Any, sample_weight: Any, cluster: Any = None) -> Batches:
        return known_rows(self._fitted().schema, type(self).__name__, X, y, sample_weight, cluster)
