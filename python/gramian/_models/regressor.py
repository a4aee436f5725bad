"""Least squares, ridge and lasso from one streaming pass."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np

from gramian._data.pairing import check_in_order
from gramian._fitting.migrations import restorable
from gramian._fitting.passes import sum_rows
from gramian._fitting.selection import selected
from gramian._fitting.settings import Settings, checked
from gramian._fitting.state import Fit
from gramian._models.array_model import ArrayModel
from gramian._models.base import merging
from gramian._models.estimator import penalty_name


@restorable
class Regressor(ArrayModel):
    """Linear regression by the normal equation.

    Minimises RSS + alpha·‖β‖² + 2·Σw·l1·‖β‖₁. The intercept is never penalised.

    Parameters
    ----------
    fit_intercept : whether to fit a constant term.
    alpha : the ridge penalty, as in scikit-learn's `Ridge`: a number, or one for each target.
    l1 : the lasso penalty, as `alpha` in scikit-learn's `Lasso`.
    positive : whether to keep the coefficients from being negative.
    collinear : for dependent columns, "min_norm" gives the solution of least norm and "drop" gives
        the later ones 0; both warn. "raise" refuses them.
    missing : for NaN, nulls and masked cells, "raise" names the cell and "drop" skips its row.
    weight_kind : with "precision", degrees of freedom count rows; with "frequency", a weight
        repeats its row. A row of weight 0 is always absent.
    n_jobs : threads. None and -1 mean all that the process may use. It never changes a result.
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        alpha: Any = 0.0,
        l1: float = 0.0,
        positive: bool = False,
        collinear: str = "min_norm",
        missing: str = "raise",
        weight_kind: str = "precision",
        n_jobs: int | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.alpha = alpha
        self.l1 = l1
        self.positive = positive
        self.collinear = collinear
        self.missing = missing
        self.weight_kind = weight_kind
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Regressor:
        """Fits these rows, forgetting earlier ones. A call that fails changes nothing."""
        fit = sum_rows(X, y, sample_weight, self._settings(), whole=True)
        check_in_order("alpha", self.alpha, fit.schema.target_names)
        fit.solve()
        self._fit = fit
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Regressor:
        """Adds rows; the solve waits until a result is read. Threads may share a model."""
        batch = sum_rows(X, y, sample_weight, self._settings(), self._fit)
        check_in_order("alpha", self.alpha, batch.schema.target_names)
        with merging:
            fit = self._fit
            if fit is not None and batch.schema is not fit.schema:
                fit.schema.check_rows(batch.schema, type(self).__name__)
            self._fit = batch if fit is None else fit.extended(batch)
        return self

    def merge(self, other: ArrayModel, *, allow_repeats: bool = False) -> Regressor:
        """Adds the rows that `other` has seen. This model's parameters apply to them all.

        A model whose rows are here already is refused, unless `allow_repeats`.
        """
        if not isinstance(other, ArrayModel):
            raise TypeError(f"can only merge another Regressor, not a {type(other).__name__}")
        settings, theirs = self._settings(), other._fit
        if theirs is None:
            return self
        theirs.check_weight_kind(settings)
        check_in_order("alpha", self.alpha, theirs.schema.target_names)
        rows = Fit(theirs.sums, theirs.schema, settings, None, (), theirs.origins)
        with merging:
            fit = self._fit
            if fit is not None:
                if rows.schema is not fit.schema:
                    fit.schema.check_mergeable(rows.schema)
                rows = fit.extended(rows, fit.origins_with(rows, allow_repeats))
            self._fit = rows
        return self

    def select(self, features: Any) -> Regressor:
        """A new model of these features and the same rows and parameters, from the sums alone.

        `features` are numbers or names in any order, a boolean mask or a slice.
        """
        fit = selected(self._fitted(), features)
        model = Regressor()
        vars(model).update(zip(Settings._fields, fit.settings, strict=True))
        model._fit = fit
        return model

    def decay(self, factor: float) -> Regressor:
        """Multiplies the weights of all rows so far by `factor`, which is above 0 and at most 1."""
        if not isinstance(factor, Real) or isinstance(factor, bool) or not 0 < float(factor) <= 1:
            raise ValueError(f"factor must be a number above 0 and at most 1, not {factor!r}")
        with merging:
            if (fit := self._fit) is not None:
                sums = fit.sums.decayed(float(factor))
                self._fit = Fit(sums, fit.schema, fit.settings, None, fit.warned, fit.origins)
        return self

    @property
    def penalty(self) -> str | None:
        """The kind of penalty in scikit-learn's words, by which `SelectFromModel` knows a lasso."""
        return penalty_name(ridge=bool(np.any(self.alpha)), lasso=self.l1 != 0)

    def set_partial_fit_request(self, **aliases: bool | str | None) -> Regressor:
        """Asks scikit-learn's metadata routing for `partial_fit`'s `sample_weight`."""
        return self._request("partial_fit", aliases)

    def _settings(self) -> Settings:
        return checked(
            self.fit_intercept,
            self.alpha,
            self.l1,
            self.positive,
            self.collinear,
            self.missing,
            self.weight_kind,
            self.n_jobs,
        )
