"""What a fit says of single rows: intervals for new ones, and the influence of the fitted ones."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gramian import _core
from gramian._data.batches import Batch, Batches
from gramian._data.design import Floats
from gramian._engines.engine import Pass, end_to_end
from gramian._fitting.migrations import restorable
from gramian._fitting.settings import choice
from gramian._fitting.state import Fit
from gramian._inference.factoring import inference_of, t_multiplier
from gramian._inference.residual_tests import ResidualTests


@restorable
class Diagnostics(NamedTuple):
    """One value a row, NaN for rows left out of the fit. Those that depend on y have its shape."""

    leverage: Floats
    residuals: Floats
    standardized: Floats
    """Residuals over their standard errors: internally studentised."""
    studentized: Floats
    """The same, with sigma from the other rows alone: externally studentised."""
    cooks_distance: Floats
    vif: Floats
    """One a feature: its variance inflation factor."""
    breusch_pagan: Any = None
    """Tests that the variance does not depend on the features. Like the next two, it is a list if
    there are several targets."""
    durbin_watson: Any = None
    """About 2 if a residual is uncorrelated with that of the row before."""
    jarque_bera: Any = None
    """Tests that the residuals have the skewness and kurtosis of a normal distribution."""


def residuals(fit: Fit, rows: Batches, lazily: bool = True) -> Any:
    """An engine maps one input lazily, such as a frame, but not X beside y."""
    shape = fit.schema.target_shape
    of_batch = partial(_residuals, fit.for_pass(rows), shape)
    if lazily:
        return Pass(rows.engine.naming("residual"), rows.read).map(of_batch, shape)
    return end_to_end(Pass.reduce(rows, lambda batch: [of_batch(batch)], operator.add), shape)


def _residuals(fit: Fit, shape: tuple[int, ...], batch: Batch) -> Floats:
    predicted = batch.by_row(fit.predict, shape)
    return np.subtract(batch.y.to_numpy().reshape(predicted.shape), predicted, out=predicted)


def diagnose(fit: Fit, rows: Batches) -> Diagnostics:
    inference, settings, schema = inference_of(fit), fit.settings, fit.schema
    influence, tests = _core.Influence(), ResidualTests(fit)

    def add(batch: Batch) -> None:
        drop, threads = settings.drop, settings.threads
        influence.add(inference, batch.x, batch.y, batch.weights, drop, threads, batch.leverage)
        tests.add(batch, partial(_residuals, fit, (schema.targets,)))

    for batch in rows:
        batch.apply(add)
    leverage, *by_target = influence.take(inference)
    shaped = (values.reshape(-1, *schema.target_shape) for values in by_target)
    found = tests.finish(by_target[0].reshape(len(leverage), -1))
    each = found[0] if len(found) == 1 else map(list, zip(*found, strict=True))
    return Diagnostics._make([leverage, *shaped, inference.variance_inflation(), *each])


def intervals(
    fit: Fit, level: float, kind: str, covariances: Sequence[_core.Covariance] = ()
) -> Callable[[Batch], Floats]:
    """The function that gives a batch's intervals, as rows × targets × 2. They are classical
    unless there is a covariance for each target."""
    prediction = choice("kind", kind, ("prediction", "confidence")) == "prediction"
    df = inference_of(fit).df(covariances[0] if covariances else _core.Covariance())
    request = prediction, t_multiplier(level, df), list(covariances)
    drop, threads = fit.settings.drop, fit.settings.threads
    # An Inference cannot be pickled, so a worker makes its own from the fit.
    return lambda batch: _core.predict_interval(
        inference_of(fit), batch.x, batch.weights, drop, threads, *request
    )
