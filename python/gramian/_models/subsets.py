"""Fits of every subset of a model's features, from its sums alone."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

from gramian import _core
from gramian._data.design import Array
from gramian._data.schema import Schema
from gramian._fitting.migrations import restorable
from gramian._fitting.settings import Settings
from gramian._fitting.state import Fit
from gramian._models.many import Fits, fit_options


@restorable
class SubsetFits(Fits):
    """One fit for each subset of the features. `included` has a mask of them for each; the others
    have a coefficient of 0."""

    _unit = "subsets"

    def __init__(self, arrays: dict[str, Array], schema: Schema, settings: Settings) -> None:
        super().__init__(arrays, schema, settings)
        self.included = arrays["included"]
        arrays["aliased"] = ~self.included | arrays.get("aliased", False)  # Missing in a frame.

    def _identifiers(self) -> list[tuple[str, Array]]:
        return [("subset", np.arange(len(self)))]


def fit_subsets(fit: Fit, most: Any) -> SubsetFits:
    settings = fit.settings
    if np.any(settings.alpha) or settings.l1 or settings.positive:
        raise ValueError(
            "subsets fits plain least squares, and this model has a penalty or positive=True; "
            "call select for each subset, or Regressor().merge(model).subsets()"
        )
    if most is not None and (
        not isinstance(most, Integral) or isinstance(most, bool) or int(most) < 0
    ):
        raise ValueError(f"max_features must be None or a whole number, 0 or more, not {most!r}")
    most = fit.schema.features if most is None else min(int(most), fit.schema.features)
    arrays = _core.fit_subsets(fit.sums, most, fit_options(settings), settings.threads)
    fits = SubsetFits(arrays, fit.schema, settings)
    fits._report_lost_digits()
    return fits
