"""What a fit says of single rows: intervals for new ones, and the influence of the fitted ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gramian import _core
from gramian._data.batches import Batch, Batches
from gramian._data.design import Floats
from gramian._fitting.migrations import restorable
from gramian._fitting.settings import choice
from gramian._fitting.state import Fit
from gramian._inference.factoring import inference_of, t_multiplier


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


def diagnose(fit: Fit, rows: Batches) -> Diagnostics:
    inference, settings, schema = inference_of(fit), fit.settings, fit.schema
    influence = _core.Influence()
    for batch in rows:
        batch.apply(
            lambda b: influence.add(
                inference, b.x, b.y, b.weights, settings.drop, settings.threads, b.leverage
            )
        )
    leverage, *by_target = influence.take(inference)
    shaped = (values.reshape(-1, *schema.target_shape) for values in by_target)
    return Diagnostics._make([leverage, *shaped, inference.variance_inflation()])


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
