"""How what earlier versions stored, in files and pickles, becomes today's objects.

A pickle names the code that rebuilds it. Today's name only `gramian._restore` and public classes,
so modules can move freely. Classes are given here as text, and imported only when they are needed.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, ClassVar, TypeAlias

from gramian import _core

State: TypeAlias = dict[str, Any]

_UPGRADES: dict[int, Callable[[State], State]] = {}
"""For each earlier format version, what turns its state into that of the next one."""

VERSION = 1 + len(_UPGRADES)

_RESTORERS = {
    "fit": "gramian._fitting.state:fit_of",
    "formula": "gramian._formula.model:_unpickle",
}
"""What rebuilds each kind of object from its state. Pickles hold the keys: never change one."""


class NewerFormat(ValueError):
    """The state was written by a later gramian."""


def check_version(version: int, what: str) -> None:
    if version > VERSION:
        raise NewerFormat(
            f"{what} has format version {version}, and gramian {_core.version} reads "
            f"version {VERSION}; upgrade gramian to load it"
        )


def upgraded(state: State) -> State:
    """A model's state, of any version, in today's format."""
    check_version(state["version"], "this pickle")
    for version in range(state["version"], VERSION):
        state = _UPGRADES[version](state) | {"version": version + 1}
    return state


def _find(place: str) -> Any:
    from pkgutil import resolve_name

    return resolve_name(place)


def _restore(kind: str, *state: Any) -> Any:
    """What a pickle calls to rebuild an object."""
    if kind not in _RESTORERS:
        raise NewerFormat(f"this pickle holds a {kind} of a later gramian; upgrade to load it")
    return _find(_RESTORERS[kind])(*state)


_restore.__module__ = "gramian"


class _Fields(tuple[Any, ...]):
    """Stands in for a private class of 0.1, and only keeps its fields or attributes."""

    def __new__(cls, *fields: Any) -> _Fields:
        return super().__new__(cls, fields)


def _rebuilt(build: Callable[[State], object]) -> type:
    """Stands in for a class that 0.1 pickled by its attributes, and becomes what `build` makes."""

    class Rebuilt:
        def __setstate__(self, attributes: State) -> None:
            made: Any = build(attributes)
            self.__class__, self.__dict__ = type(made), vars(made)

    return Rebuilt


def _summary(old: State) -> object:
    remarks = []
    if "_levels" in old:  # It is of a formula.
        kinds, factors = old["_levels"].recipe.kinds, old["_levels"].ordered
        dates = [name for name, kind in kinds.items() if kind == "date"]
        dates = [name for name in dates if name not in old["_levels"].recipe.keys]
        remarks += [f"{name} counts days (dates count from 1970-01-01)." for name in dates]
        remarks += [f"{n} is {v[0]!r} in every row." for n, v in factors.items() if len(v) == 1]
    return _find("gramian:Summary")(
        old["_fit"], old["_target"], old["level"], old["_covariance"], old["cov_type"], remarks
    )


def _fits(name: str, old: State, *more: Any) -> object:
    schema = _find("gramian._data.schema:Schema")(*old["_layout"])
    settings = _find("gramian._fitting.settings:Settings")(*old["_settings"])
    return _find(f"gramian:{name}")(old["_arrays"], schema, settings, *more)


_OLD_NAMES: dict[str, dict[str, str | type]] = {
    "_fit": {"fit_of": _RESTORERS["fit"]},
    "_regressor": {"Regressor": "gramian:Regressor"},
    "_regressor_cv": {"RegressorCV": "gramian:RegressorCV"},
    "_search": {"Search": "gramian._fitting.search:Search"},
    "_summary": {
        "Summary": _rebuilt(_summary),
        "Summaries": "gramian._inference.summary:Summaries",
        "FTest": "gramian._inference.summary:FTest",
    },
    "_diagnostics": {"Diagnostics": "gramian._inference.diagnostics:Diagnostics"},
    "_explain": {
        "Explanation": _rebuilt(
            lambda old: _find("gramian._report.explain:Explanation")(old["_fit"])
        )
    },
    "_groups": {
        "GroupFits": _rebuilt(lambda old: _fits("GroupFits", old, old["keys"], old["key_names"]))
    },
    "_rolling": {"RollingFits": _rebuilt(lambda old: _fits("RollingFits", old))},
    "_layout": {"Layout": _Fields},
    "_settings": {"Settings": _Fields},
    "_tables": {},
    "_tables.model": {"_unpickle": _RESTORERS["formula"]},
    "_tables.estimate": {"FormulaSummary": _rebuilt(_summary)},
    "_tables.bases": dict.fromkeys(["BSpline", "Center", "Poly", "Scale"], _Fields),
    "_tables.expression": dict.fromkeys(["Apply", "Expand", "Factor", "Variable"], _Fields),
    "_tables.formula": dict.fromkeys(["Block", "Formula"], _Fields),
    "_tables.recipe": {"Recipe": _Fields},
    "_tables.sums": dict.fromkeys(["Levels", "Ordering"], _Fields),
}
"""The modules and names in pickles of gramian 0.1, and what takes the place of each."""


class _OldModules:
    """Lets `pickle` import the modules of `_OLD_NAMES`. Python asks it only after all else."""

    names: ClassVar = {f"gramian.{module}": names for module, names in _OLD_NAMES.items()}

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if name in self.names else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for name, found in self.names[module.__name__].items():
            setattr(module, name, _find(found) if isinstance(found, str) else found)


sys.meta_path.append(_OldModules())
