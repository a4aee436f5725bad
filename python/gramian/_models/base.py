"""What every fitted linear model offers, be it fitted to arrays or to a formula."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gramian import _core
from gramian._data.batches import Batches
from gramian._data.design import Array, Floats
from gramian._fitting.score import Score
from gramian._fitting.state import Fit

if TYPE_CHECKING:
    from gramian._inference.diagnostics import Diagnostics
    from gramian._report.explain import Explanation

# Held while finished sums are merged into a model, never while rows are read. Being shared by all
# models, it stays out of their pickles; being held across a fork, it is never stuck in the child.
merging = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=merging.acquire, after_in_parent=merging.release, after_in_child=merging.release
    )


class Model:
    """Results that need no rows are members. Those that do are the functions below, for which a
    subclass turns what its users pass into `Batches`."""

    def _fitted(self) -> Fit:
        raise NotImplementedError

    def explain(self) -> Explanation:
        """The normal equation, step by step. It has `xtx`, `xty`, `xtx_inv` and `theta`."""
        from gramian._report.explain import Explanation

        return Explanation(self._fitted())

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
        return self._fitted().counts.rows

    @property
    def n_samples_dropped_(self) -> int:
        """The rows skipped under `missing="drop"`."""
        return self._fitted().counts.dropped


def predict(fit: Fit, rows: Batches) -> Any:
    return rows.map(fit.for_pass(rows).predict, fit.schema.target_shape)


def predict_interval(
    fit: Fit, rows: Batches, level: float, kind: str, covariances: Sequence[_core.Covariance] = ()
) -> Any:
    from gramian._inference.diagnostics import intervals

    bounds = intervals(fit.for_pass(rows), level, kind, covariances)
    return rows.map(bounds, (*fit.schema.target_shape, 2))


def score(fit: Fit, rows: Batches) -> float:
    return rows.reduce(partial(Score.of, fit.for_pass(rows)), Score.merged).r_squared()


def diagnostics(fit: Fit, rows: Batches) -> Diagnostics:
    from gramian._inference.diagnostics import diagnose

    return diagnose(fit, rows)
