"""The fit of some of a fit's features, from its sums alone."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from gramian._data.pairing import check_in_order
from gramian._data.schema import Schema
from gramian._errors import listed
from gramian._fitting.state import Fit


def selected(fit: Fit, features: Any) -> Fit:
    """Not yet solved. It holds the same rows, and so has the same origins."""
    schema, numbers = fit.schema, _numbers(fit.schema, features)
    names = schema.names and tuple(schema.names[j] for j in numbers)
    labels = schema.labels and tuple(schema.labels[j] for j in numbers)
    schema = Schema(len(numbers), schema.targets, schema.flat, names, schema.target_names, labels)
    return Fit(fit.sums.select(numbers), schema, fit.settings, origins=fit.origins)


def _numbers(schema: Schema, features: Any) -> list[int]:
    count = schema.features
    if type(features) in (list, tuple) and set(map(type, features)) == {int}:
        distinct = set(features)
        if len(distinct) == len(features) and min(distinct) >= 0 and max(distinct) < count:
            return list(features)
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
