"""Warnings, and errors worded in the user's own terms."""

from __future__ import annotations

import importlib
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from types import FrameType, ModuleType
from typing import ParamSpec, TypeVar

from gramian._text import printable

_P = ParamSpec("_P")
_T = TypeVar("_T")

# Longer lists of columns are cut short in messages.
_MAX_LISTED = 10


class GramianWarning(UserWarning):
    """The base of gramian's warnings."""


class CollinearWarning(GramianWarning):
    """Some columns depend on others, so the coefficients are not unique."""


class AccuracyWarning(GramianWarning):
    """Fewer than 8 digits of the coefficients can be expected."""


class GridWarning(GramianWarning):
    """The best penalty is at the edge of its grid, so a better one may lie beyond."""


class NotFittedError(ValueError, AttributeError):
    """A result was read before any rows were given."""


class BadRow(ValueError):
    """Its message counts rows within a partition, so an engine that has several adds which."""


def warn(message: str, category: type[Warning] = GramianWarning) -> None:
    """Warns at the first line outside this package."""
    package = os.path.dirname(__file__) + os.sep
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(printable(message), category, stacklevel=level)


def printable_errors(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """For functions that read a table, whose names and values may end up in any message."""

    @wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        try:
            return function(*args, **kwargs)
        except (ValueError, TypeError) as error:
            if len(error.args) == 1 and isinstance(message := error.args[0], str):
                error.args = ("\n".join(map(printable, message.split("\n"))),)
            raise

    return call


def listed(names: Sequence[str]) -> str:
    shown = printable(", ".join(f'"{name}"' for name in names[:_MAX_LISTED]))
    return shown if len(names) <= _MAX_LISTED else f"{shown} and {len(names) - _MAX_LISTED} more"


def require(module: str, extra: str) -> ModuleType:
    """Imports an optional dependency, or names the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f'this needs {error.name}, from the "{extra}" extra; '
            f'in gramian\'s source folder, run: pip install ".[{extra}]"'
        ) from error
