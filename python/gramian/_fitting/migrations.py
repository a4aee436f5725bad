"""How stored models, in files and pickles of this or an earlier version, become today's objects.

A pickle names the code that rebuilds it. Today's name only `gramian._restore`, so modules can move.
"""

from __future__ import annotations

import copyreg
import sys
from collections.abc import Callable
from functools import cache
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

from gramian import _core
from gramian._data.schema import Schema
from gramian._fitting.settings import Settings

Stored: TypeAlias = dict[str, Any]
"""An object as plain values and arrays, as a file or a pickle holds it."""
_Class = TypeVar("_Class", bound=type)

_UPGRADES: dict[int, Callable[[Stored], Stored]] = {}
"""For each earlier format version, what turns a model's state into that of the next one."""

VERSION = 1 + len(_UPGRADES)

_PLACES = {
    "Covariance": "_core:Covariance.from_state",
    "Diagnostics": "_inference.diagnostics:Diagnostics",
    "Explanation": "_report.explain:Explanation",
    "Fit": "_fitting.state:fit_of",
    "FormulaModel": "_loading:model_of",
    "FTest": "_inference.summary:FTest",
    "GroupFits": "_models.groups:GroupFits",
    "NotFittedError": "_models.sklearn:NotFittedError",
    "Regressor": "_models.regressor:Regressor",
    "RegressorCV": "_models.regressor_cv:RegressorCV",
    "RollingFits": "_models.rolling:RollingFits",
    "Schema": "_data.schema:Schema",
    "Search": "_fitting.search:Search",
    "Settings": "_fitting.settings:Settings",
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
def _maker(kind: str) -> Any:
    from pkgutil import resolve_name

    return resolve_name(f"gramian.{_PLACES[kind]}")


def _restore(kind: str, version: int, *arguments: Any) -> Any:
    """What a pickle calls. Without arguments it gets a blank object, and sets its attributes."""
    check_version(version, "this pickle")
    maker = _maker(kind)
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
        return *pickled_as(cls.__name__), vars(self)

    copyreg.pickle(cls, reduce)
    return cls


restorable(Schema)
restorable(Settings)
copyreg.pickle(_core.Covariance, lambda c: pickled_as("Covariance", c.state()))


class _Fields(tuple[Any, ...]):
    """Stands in for a private class of 0.1, and only keeps its fields or attributes."""

    def __new__(cls, *fields: Any) -> _Fields:
        return super().__new__(cls, fields)


def _rebuilt(build: Callable[[Stored], object]) -> type:
    """Stands in for a class that 0.1 pickled by its attributes, and becomes what `build` makes."""

    class Rebuilt:
        def __setstate__(self, attributes: Stored) -> None:
            made: Any = build(attributes)
            self.__class__, self.__dict__ = type(made), vars(made)

    return Rebuilt


def _summary(old: Stored) -> object:
    remarks = []
    if "_levels" in old:  # It is of a formula.
        recipe, factors = old["_levels"].recipe, old["_levels"].ordered
        dates = [n for n, kind in recipe.kinds.items() if kind == "date" and n not in recipe.keys]
        remarks += [f"{name} counts days (dates count from 1970-01-01)." for name in dates]
        remarks += [f"{n} is {v[0]!r} in every row." for n, v in factors.items() if len(v) == 1]
    return _maker("Summary")(
        old["_fit"], old["_target"], old["level"], old["_covariance"], old["cov_type"], remarks
    )


def _fits(kind: str, old: Stored, *more: Any) -> object:
    schema, settings = Schema(*old["_layout"]), Settings(*old["_settings"])
    return _maker(kind)(old["_arrays"], schema, settings, *more)


def _formula_model(state: Stored, formula: Stored) -> object:
    return _maker("FormulaModel")(state | {"formula": formula})


_OLD_NAMES: dict[str, dict[str, str | Callable[..., object]]] = {
    "_fit": {"fit_of": "Fit"},
    "_regressor": {"Regressor": "Regressor"},
    "_regressor_cv": {"RegressorCV": "RegressorCV"},
    "_search": {"Search": "Search"},
    "_sklearn": {"NotFittedError": "NotFittedError"},
    "_summary": {"Summary": _rebuilt(_summary), "Summaries": "Summaries", "FTest": "FTest"},
    "_diagnostics": {"Diagnostics": "Diagnostics"},
    "_explain": {"Explanation": _rebuilt(lambda old: _maker("Explanation")(old["_fit"]))},
    "_groups": {
        "GroupFits": _rebuilt(lambda old: _fits("GroupFits", old, old["keys"], old["key_names"]))
    },
    "_rolling": {"RollingFits": _rebuilt(lambda old: _fits("RollingFits", old))},
    "_layout": {"Layout": _Fields},
    "_settings": {"Settings": _Fields},
    "_tables": {},
    "_tables.model": {"_unpickle": _formula_model},
    "_tables.estimate": {"FormulaSummary": _rebuilt(_summary)},
    "_tables.bases": dict.fromkeys(["BSpline", "Center", "Poly", "Scale"], _Fields),
    "_tables.expression": dict.fromkeys(["Apply", "Expand", "Factor", "Variable"], _Fields),
    "_tables.formula": dict.fromkeys(["Block", "Formula"], _Fields),
    "_tables.recipe": {"Recipe": _Fields},
    "_tables.sums": dict.fromkeys(["Levels", "Ordering"], _Fields),
}
"""The modules and names in pickles of gramian 0.1, each with a key of `_PLACES` or a stand-in."""


class _OldModules:
    """Lets `pickle` import the modules of `_OLD_NAMES`. Python asks it only after all else."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        loader: Any = self
        package, _, module = name.partition(".")
        old = package == "gramian" and module in _OLD_NAMES
        return ModuleSpec(name, loader, is_package=True) if old else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for name, found in _OLD_NAMES[module.__name__.partition(".")[2]].items():
            setattr(module, name, _maker(found) if isinstance(found, str) else found)


sys.meta_path.append(_OldModules())
