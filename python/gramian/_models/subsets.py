"""Fits of some of a model's features, from its sums alone."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from gramian import _core
from gramian._data.design import Array
from gramian._data.pairing import check_in_order
from gramian._data.schema import Schema
from gramian._errors import listed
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


def selected(fit: Fit, features: Any) -> Fit:
    """Not yet solved. It holds the same rows, and so has the same origins."""
    schema, numbers = fit.schema, _numbers(fit.schema, features)
    names, labels = (
        each and tuple(each[j] for j in numbers) for each in (schema.names, schema.labels)
    )
    schema = schema._replace(features=len(numbers), names=names, labels=labels)
    return Fit(fit.sums.select(numbers), schema, fit.settings, origins=fit.origins)


def _numbers(schema: Schema, features: Any) -> list[int]:
    count = schema.features
    if isinstance(features, slice):
        if isinstance(features.start, str) or isinstance(features.stop, str):
            raise ValueError("a slice of features takes numbers; pass names in a list")
        return list(range(count)[features])
    one = isinstance(features, str | bytes) or not isinstance(features, Iterable)
    given = [features] if one else list(features)
    if isinstance(features, set | frozenset):
        raise ValueError("a set of features has no order; pass a list, such as sorted(features)")
    if given and all(isinstance(item, bool | np.bool_) for item in given):
        if len(given) != count:
            raise ValueError(
                f"a mask must have one entry for each of {count} features, not {len(given)}"
            )
        check_in_order("the mask", features, schema.names)
        return [j for j in range(count) if given[j]]
    named = any(isinstance(item, str) for item in given)
    places = {name: j for j, name in enumerate(schema.feature_names())} if named else {}
    numbers: dict[int, None] = {}
    for item in given:
        if isinstance(item, str) and item in places:
            number = places[item]
        elif (
            isinstance(item, int | np.integer)
            and not isinstance(item, bool)
            and -count <= item < count
        ):
            number = int(item) % count
        else:
            raise ValueError(
                f"there is no feature {item!r:.60}; pass numbers below {count}, "
                f"or names among {listed(schema.feature_names())}"
            )
        if number in numbers:
            raise ValueError(f"feature {item!r:.60} is selected twice")
        numbers[number] = None
    return list(numbers)
