"""What every fitted linear model offers, however it was fitted."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gramian import _core
from gramian._data.design import Array, Design, Floats
from gramian._data.inputs import Batch, is_dask, read_batch, read_features, read_weights
from gramian._fitting.score import Score
from gramian._fitting.state import Fit
from gramian._models.estimator import Estimator, not_fitted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gramian._inference.diagnostics import Diagnostics
    from gramian._report.explain import Explanation


class LinearModel(Estimator):
    """A subclass's `fit` sets `_fit`; all results are read from there."""

    _fit: Fit | None = None

    def predict(self, X: Any) -> Any:
        """One prediction a row, lazy if X is. With `missing="drop"`, an incomplete row gets NaN."""
        fit = self._fit or self._fitted()
        schema, settings = fit.schema, fit.settings
        if schema.names is None:
            solution, drop = fit.solved or fit.solve(), settings.missing == "drop"
            try:
                plain = _core.predict_plain(solution, X, schema.flat, drop, settings.threads)
            except _core.BadValue as error:
                raise schema.reword(error) from None
            if plain is not None:
                return plain
        if is_dask(X):
            return self._lazily(self._for_workers().predict, X)
        predicted = fit.predict(self._read_features(X))
        return predicted[:, 0] if schema.flat else predicted

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions for X, as scikit-learn defines it."""
        if not is_dask(X):
            return self._score(X, y, sample_weight).r_squared()
        from gramian._engines.dask import reduce_partitions

        task = self._for_workers()._score
        return reduce_partitions(
            task, Score.merged, X, y=y, sample_weight=sample_weight
        ).r_squared()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the sums and the solution, not the rows, for `gramian.load`. It is atomic."""
        from gramian._fitting.storage import write

        write(path, self._fitted())

    def summary(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        cov: str = "classical",
        cluster: Any = None,
        level: float = 0.95,
    ) -> Any:
        """The regression table, a `Summary`; a list of them for several targets.

        Classical errors need no data. `cov="HC0"` to `"HC3"`, and `cluster` with one or two columns
        of labels, read the fitted rows again.
        """
        from gramian._inference.covariances import summarise_partitions, summarise_rows

        summarise = summarise_partitions if is_dask(X) else summarise_rows
        return summarise(self._fitted(), X, y, sample_weight, cov, cluster, level)

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "prediction", *, sample_weight: Any = None
    ) -> Any:
        """Rows × 2, or rows × targets × 2: for a new observation, or with "confidence" its mean.

        `sample_weight` is the precision of each new observation, 1 unless given.
        """
        from gramian._inference.diagnostics import intervals

        if is_dask(X) and np.ndim(sample_weight) == 0:
            options = {"level": level, "kind": kind, "sample_weight": sample_weight}
            return self._lazily(partial(self._for_workers().predict_interval, **options), X)
        x = self._read_features(X)
        weights = read_weights(sample_weight, {"X": X}, x.rows)
        return intervals(self._fitted(), x, level, kind, weights)

    def diagnostics(self, X: Any, y: Any, sample_weight: Any = None) -> Diagnostics:
        """Leverage, studentised residuals and Cook's distance of the fitted rows, and the VIFs."""
        from gramian._inference.diagnostics import diagnose

        return diagnose(self._fitted(), self._read_batch(X, y, sample_weight))

    def explain(self) -> Explanation:
        """The normal equation, step by step. It has `xtx`, `xty`, `xtx_inv` and `theta`."""
        from gramian._report.explain import Explanation

        return Explanation(self._fitted())

    def plot(self, X: Any, y: Any, sample_weight: Any = None, *, target: int | str = 0) -> Figure:
        """For one feature, these rows with the line and its bands. For more, actual against fitted,
        residuals, their Q-Q plot and the coefficients. `target` numbers or names a column of y."""
        from gramian._report.plot import draw

        return draw(self._fitted(), self._read_batch(X, y, sample_weight), target)

    @property
    def coef_(self) -> Floats:
        """One a feature; targets × features if y had two dimensions."""
        fit = self._fitted()
        coef = fit.solution.coef
        return coef[0] if fit.schema.flat else coef

    @property
    def intercept_(self) -> Any:
        """A number; one a target if y had two dimensions."""
        fit = self._fitted()
        intercept = fit.solution.intercept
        return intercept[0] if fit.schema.flat else intercept

    @property
    def rank_(self) -> int:
        """The number of independent features; the intercept is not counted."""
        return self._fitted().solution.rank

    @property
    def aliased_(self) -> Array:
        """The indexes of the features that earlier ones explain."""
        return self._fitted().solution.aliased

    @property
    def condition_(self) -> float:
        """The estimated condition of the independent features, centred and scaled."""
        return self._fitted().solution.condition

    @property
    def n_features_in_(self) -> int:
        return self._fitted().schema.features

    @property
    def feature_names_in_(self) -> Array:
        names = self._fitted().schema.names
        if names is None:
            raise AttributeError("feature_names_in_ exists only if X had named columns")
        return np.array(names, dtype=object)

    @property
    def n_samples_seen_(self) -> int:
        """The rows fitted: neither dropped nor of weight 0."""
        return self._fitted().sums.rows

    @property
    def n_samples_dropped_(self) -> int:
        """The rows skipped under `missing="drop"`."""
        return self._fitted().sums.dropped

    def __sklearn_is_fitted__(self) -> bool:
        return self._fit is not None

    def _fitted(self) -> Fit:
        if self._fit is None:
            raise not_fitted(f"this {type(self).__name__} is not fitted yet; call fit first")
        return self._fit

    def _for_workers(self) -> LinearModel:
        """A model for Dask's tasks, which later changes to this one do not reach."""
        model = copy.copy(self)
        model._fit = self._fitted().for_workers()
        return model

    def _lazily(self, method: Callable[[Any], Floats], X: Any) -> Any:
        """The Dask array of a method's results. Wrong columns are refused now, on no rows."""
        from gramian._engines.dask import map_rows, no_rows

        return map_rows(method, X, method(no_rows(X)).shape[1:])

    def _score(self, X: Any, y: Any, sample_weight: Any) -> Score:
        return Score.of(self._fitted(), self._read_batch(X, y, sample_weight))

    def _read_features(self, X: Any) -> Design:
        """X, refused unless it has the fitted columns."""
        schema, x = self._fitted().schema, read_features(X)
        schema.check_features(x, type(self).__name__)
        return x

    def _read_batch(self, X: Any, y: Any, sample_weight: Any) -> Batch:
        """Rows, refused unless they have the fitted columns and as many targets."""
        schema, batch = self._fitted().schema, read_batch(X, y, sample_weight)
        schema.check_compared(batch.schema, type(self).__name__)
        return batch
