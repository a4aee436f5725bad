"""Rows are paired by position, so inputs that label their rows must label them alike."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from itertools import combinations
from typing import Any


def is_xarray(data: Any) -> bool:
    return isinstance(data, getattr(sys.modules.get("xarray"), "DataArray", ()))


def check_paired(inputs: Mapping[str, Any]) -> None:
    """Refuses pandas and xarray inputs, named by their roles, whose rows' labels differ."""
    pandas = sys.modules.get("pandas")  # xarray imports it too.
    if pandas is None:
        return
    kinds = (pandas.DataFrame, pandas.Series, getattr(sys.modules.get("xarray"), "DataArray", ()))
    labelled = [role for role, data in inputs.items() if isinstance(data, kinds)]
    for first, second in combinations(labelled, 2):
        a, b = inputs[first], inputs[second]
        if is_xarray(a) or is_xarray(b):
            if difference := _difference(a, b):
                raise ValueError(
                    f"{first} and {second} have different coordinates: {difference}; put the rows "
                    f"first and in one order, or pair them by position with {second}.to_numpy()"
                )
        elif not a.index.equals(b.index):
            raise ValueError(
                f"{first} and {second} have different pandas indexes; pair them by label with "
                f"{second}.loc[{first}.index], or by position with {second}.to_numpy()"
            )


def check_in_order(role: str, values: Any, columns: tuple[str, ...] | None) -> None:
    """Refuses a pandas series, with a value for each column, whose labels name them otherwise."""
    pandas = sys.modules.get("pandas")
    if columns and pandas and isinstance(values, pandas.Series):
        labels = tuple(values.index)
        if labels != columns and not set(labels).isdisjoint(columns):
            raise ValueError(
                f"{role} is labelled by other columns, or in another order; pair it by label with "
                ".loc[columns], or by position with .to_numpy()"
            )


def _difference(a: Any, b: Any) -> str | None:
    """How the rows of two inputs differ. The rows of a DataArray are its first dimension."""
    if is_xarray(a) and is_xarray(b):
        if a.dims[0] in b.dims[1:] or b.dims[0] in a.dims[1:]:
            return f"their dimensions are {a.dims} and {b.dims}"
        for name in a.coords:
            along_rows = name in b.coords and a[name].dims == b[name].dims == a.dims[:1]
            if along_rows and not a[name].variable.equals(b[name].variable):
                return f"they disagree on {name!r}"
    ours, theirs = (d.indexes.get(d.dims[0]) if is_xarray(d) else d.index for d in (a, b))
    differ = ours is not None and theirs is not None and not ours.equals(theirs)
    return "their rows have other labels" if differ else None
