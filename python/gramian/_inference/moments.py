"""The features' means, covariances and correlations."""

from __future__ import annotations

from dataclasses import dataclass

from gramian import _core
from gramian._data.design import Floats
from gramian._fitting.migrations import restorable
from gramian._fitting.state import Fit


@restorable
@dataclass(eq=False)
class Moments:
    """Of the fitted rows, with their weights. `covariance` is as `np.cov` gives it, with `aweights`
    for precision weights and `fweights` for frequencies. A constant has a `correlation` of NaN."""

    names: tuple[str, ...]
    mean: Floats
    covariance: Floats
    correlation: Floats


def moments_of(fit: Fit) -> Moments:
    frequency, size = fit.settings.weight_kind == "frequency", fit.schema.features
    mean, *squares = fit.schema.call(_core.feature_moments, fit.sums, frequency)
    return Moments(fit.schema.feature_names(), mean, *(a.reshape(size, size) for a in squares))
