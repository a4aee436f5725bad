"""What a fit says of single rows: intervals for new ones, and the influence of the fitted ones."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gramian import _core
from gramian._data.design import Design, Floats, blocks
from gramian._data.inputs import Batch
from gramian._fitting.settings import choice
from gramian._fitting.state import Fit
from gramian._inference.factoring import inference_of, t_multiplier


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


def diagnose(fit: Fit, batch: Batch) -> Diagnostics:
    inference, settings, schema = inference_of(fit), fit.settings, fit.schema
    influence = _core.Influence()
    for first_row, (x, y, weights, _) in batch.blocks():
        try:
            influence.add(inference, x, y, weights, settings.drop, settings.threads)
        except _core.BadValue as error:
            raise schema.reword(error, first_row) from None
    leverage, *by_target = influence.take(inference)
    shape = (-1,) if schema.flat else (-1, schema.targets)
    shaped = (values.reshape(shape) for values in by_target)
    return Diagnostics._make([leverage, *shaped, inference.variance_inflation()])


def intervals(
    fit: Fit, x: Design, level: float, kind: str, weights: Design | None = None
) -> Floats:
    inference, settings = inference_of(fit), fit.settings
    prediction = choice("kind", kind, ("prediction", "confidence")) == "prediction"
    multiplier = t_multiplier(level, inference.df_resid)
    pieces = []
    for rows in blocks(x, weights):
        own = None if weights is None else weights[rows]
        try:
            pieces.append(
                _core.predict_interval(
                    inference, x[rows], own, settings.drop, settings.threads, prediction, multiplier
                )
            )
        except _core.BadValue as error:
            raise fit.schema.reword(error, rows.start) from None
    ends = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
    return ends[:, 0] if fit.schema.flat else ends
