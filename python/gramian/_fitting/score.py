"""R² of a model's predictions."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gramian import _core
from gramian._data.batches import Batch
from gramian._data.design import Design, Floats
from gramian._errors import warn
from gramian._fitting.state import Fit


class Score(NamedTuple):
    """The sums of y alone, and each target's weighted sum of squared errors."""

    sums: _core.Accumulator
    residual: Floats

    @staticmethod
    def of(fit: Fit, batch: Batch) -> Score:
        weights = np.ones(1) if batch.weights is None else batch.weights.to_numpy()[:, 0]
        present = np.flatnonzero(weights != 0)
        if len(present) < len(weights):
            batch, weights = batch.take(present), weights[present]
        predicted = batch.by_row(fit.predict, (fit.schema.targets,))
        # An incomplete row of X is NaN in every prediction, so one of them drops it from the sums.
        sums = batch._replace(x=Design([predicted[:, :1]])).accumulate(
            fit.settings.drop, fit.settings.threads, whole=True
        )
        errors = np.subtract(batch.y.to_numpy(), predicted, out=predicted)
        weights = np.broadcast_to(weights, len(errors))
        if sums.dropped:
            complete = ~(np.isnan(errors).any(axis=1) | np.isnan(weights))
            errors, weights = errors[complete], weights[complete]
        return Score(sums.select([]), np.einsum("i,ij,ij->j", weights, errors, errors))

    def merged(self, other: Score) -> Score:
        return Score(self.sums.merged(other.sums), self.residual + other.residual)

    def r_squared(self) -> float:
        """About y's mean and averaged over the targets, as in scikit-learn for a constant y too."""
        if self.sums.rows < 2:
            warn("R² is not defined for fewer than two rows", UserWarning)
            return float("nan")
        pairs = zip(self.residual, _core.solve(self.sums).tss, strict=True)
        each = [_core.r_squared(rss, tss) if tss else float(rss == 0) for rss, tss in pairs]
        return sum(each) / len(each)
