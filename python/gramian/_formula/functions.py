"""What the functions and operators of an expression do to whole columns.

A condition is 1 where it holds, 0 where it does not, and NaN where a missing value leaves it open.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from gramian._data.label_table import union
from gramian._data.labels import Labels, labels_of, recoded, to_text


class Function(NamedTuple):
    apply: Callable[..., Any]
    logical: bool = False
    """Whether it gives a condition."""
    skips_gaps: bool = False
    """Whether it can have a value in a row where an argument is missing."""
    compares_levels: bool = False
    """Whether it also takes two columns of text or categories."""
    takes_levels: bool = False
    """Whether it is given text and categories as they are."""


def rounded_like(column: Any, constant: Any) -> Any:
    """A constant rounded as its column was, so that a float32 0.1 equals 0.1."""
    return np.asarray(constant, column.dtype if column.dtype.kind == "f" else np.float64)


def _condition(test: np.ufunc, *columns: Any) -> Any:
    """R's logic of three values: NA > 0 and NA & TRUE are open, but NA & FALSE is false."""
    column = max(map(np.asarray, columns), key=np.ndim)
    columns = tuple(c if np.ndim(c) else rounded_like(column, c) for c in columns)
    result = np.asarray(test(*columns), np.float64)
    if not (unknown := reduce(np.logical_or, map(np.isnan, columns))).any():
        return result
    if test in (np.logical_and, np.logical_or):  # NaN counted as true; now try it as false.
        unknown &= result != test(*map(np.nan_to_num, columns))
    return np.where(unknown, np.nan, result)


def is_missing(column: Any) -> Any:
    """For each row. That of a matrix is missing if any of its values is."""
    if isinstance(column, Labels):
        return column.codes < 0
    gaps = np.isnan(column)
    return gaps.any(axis=1) if gaps.ndim == 2 else gaps


def _choose(condition: Any, *branches: Any) -> Any:
    """R's ifelse. If either branch is text, so is the result."""
    if isinstance(condition, Labels):
        raise ValueError("ifelse takes a condition first, as in ifelse(g == 'a', 1, 0)")
    if not any(isinstance(branch, Labels) for branch in branches):
        return np.where(np.isnan(condition), np.nan, np.where(condition, *branches))
    labels = [b if isinstance(b, Labels) else labels_of(np.atleast_1d(b)) for b in branches]
    values, places = union([to_text(own.values) for own in labels])
    yes, no = (recoded(own.codes, new) for own, new in zip(labels, places, strict=True))
    return Labels(np.where(np.isnan(condition), -1, np.where(condition, yes, no)), values)


IFELSE = Function(_choose, skips_gaps=True, takes_levels=True)
IDENTITY = Function(np.positive)
AS_NUMBER = Function(np.asarray)

TESTS: dict[tuple[str, int], np.ufunc] = {
    ("==", 2): np.equal,
    ("!=", 2): np.not_equal,
    ("<", 2): np.less,
    ("<=", 2): np.less_equal,
    (">", 2): np.greater,
    (">=", 2): np.greater_equal,
    ("&", 2): np.logical_and,
    ("|", 2): np.logical_or,
    ("!", 1): np.logical_not,
    ("~", 1): np.logical_not,
}
_ARITHMETIC: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "//": np.floor_divide,
    "%/%": np.floor_divide,
    "%": np.mod,
    "%%": np.mod,
    "**": np.power,
}
_FROM_NUMPY = (
    *("log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "square", "power", "abs", "sign"),
    *("floor", "ceil", "sin", "cos", "tan", "tanh", "arcsinh", "minimum", "maximum"),
)

# By name or symbol, and number of arguments.
FUNCTIONS: dict[tuple[str, int], Function] = {
    ("I", 1): IDENTITY,
    ("+", 1): IDENTITY,
    ("as.numeric", 1): AS_NUMBER,
    ("ifelse", 3): IFELSE,
    ("where", 3): IFELSE,
    ("is.na", 1): Function(is_missing, True, True, takes_levels=True),
    ("asinh", 1): Function(np.arcsinh),
    ("ceiling", 1): Function(np.ceil),
    ("-", 1): Function(np.negative),
    **{(name, getattr(np, name).nin): Function(getattr(np, name)) for name in _FROM_NUMPY},
    **{(symbol, 2): Function(ufunc) for symbol, ufunc in _ARITHMETIC.items()},
    **{
        key: Function(partial(_condition, test), True, key[0] in "&|", key[0] in ("==", "!="))
        for key, test in TESTS.items()
    },
}
