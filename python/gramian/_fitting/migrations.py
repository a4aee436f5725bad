"""How stored models, in files and pickles of this or an earlier version, become today's objects.

A pickle names the code that rebuilds it. Today's name only `gramian._restore`, so modules can move.
"""

from __future__ import annotations

import copyreg
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias, TypeVar

from gramian import _core
from gramian._data.schema import Schema
from gramian._fitting.settings import Settings

Stored: TypeAlias = dict[str, Any]
"""An object as plain values and arrays, as a file or a pickle holds it."""
_Class = TypeVar("_Class", bound=type)

_UPGRADES: dict[int, Callable[[Stored], Stored]] = {
    1: dict,  # Its sums hold the products of targets, which `Accumulator.from_state` drops.
}
"""For each earlier format version, what turns a model's state into that of the next one."""

VERSION = 1 + len(_UPGRADES)

_PLACES = {
    "ChiSquareTest": "_inference.hypotheses:ChiSquareTest",
    "Covariance": "_core:Covariance.from_state",
    "Diagnostics": "_inference.diagnostics:Diagnostics",
    "Explanation": "_report.explain:Explanation",
    "Fit": "_fitting.state:fit_of",
    "FormulaModel": "_loading:model_of",
    "FTest": "_inference.summary:FTest",
    "GroupFits": "_models.groups:GroupFits",
    "Moments": "_inference.moments:Moments",
    "NotFittedError": "_models.sklearn:NotFittedError",
    "Regressor": "_models.regressor:Regressor",
    "RegressorCV": "_models.regressor_cv:RegressorCV",
    "RollingFits": "_models.rolling:RollingFits",
    "Schema": "_data.schema:Schema",
    "Search": "_fitting.search:Search",
    "Settings": "_fitting.settings:Settings",
    "SubsetFits": "_models.subsets:SubsetFits",
    "Summaries": "_inference.summary:Summaries",
    "Summary": "_inference.summary:Summary",
}
"""What makes each kind of object, imported when first needed. Pickles hold the keys: keep them."""


class NewerFormat(ValueError):
    """The state was written by a later gramian."""


def check_version(version: int, what: str) -> None:
    if version > VERSION:
        raise NewerFormat(
            f"{what} has format version {version}, and gramian {_core.version} reads "
            f"version {VERSION}; upgrade gramian to load it"
        )


def upgraded(state: Stored) -> Stored:
    """A model's state, of any version, in today's format."""
    check_version(state["version"], "this model")
    for version in range(state["version"], VERSION):
        state = _UPGRADES[version](state) | {"version": version + 1}
    return state


@cache
def maker_of(kind: str) -> Any:
    from pkgutil import resolve_name

    return resolve_name(f"gramian.{_PLACES[kind]}")


def _restore(kind: str, version: int, *arguments: Any) -> Any:
    """What a pickle calls. Without arguments it gets a blank object, and sets its attributes."""
    check_version(version, "this pickle")
    maker = maker_of(kind)
    return maker(*arguments) if arguments else maker.__new__(maker)


_restore.__module__ = "gramian"


def pickled_as(kind: str, *arguments: Any) -> tuple[Any, ...]:
    """What `__reduce__` returns for an object that `_PLACES[kind]` makes from these arguments."""
    return _restore, (kind, VERSION, *arguments)


def restorable(cls: _Class) -> _Class:
    """Pickles a class of `_PLACES`, though not users' subclasses, without naming its module."""

    def reduce(self: Any) -> tuple[Any, ...]:
        if isinstance(self, tuple):
            return pickled_as(cls.__name__, *self)
        if isinstance(self, list):
            return pickled_as(cls.__name__, list(self))
        return *pickled_as(cls.__name__), getattr(self, "pickled", vars(self))

    copyreg.pickle(cls, reduce)
    return cls


restorable(Schema)
restorable(Settings)
copyreg.pickle(_core.Covariance, lambda c: pickled_as("Covariance", c.state()))
