"""Stand-ins for the modules and classes that pickles of gramian 0.1 name."""

from __future__ import annotations

from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from gramian._data.schema import Schema
from gramian._fitting.migrations import Stored, maker_of
from gramian._fitting.settings import Settings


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
    return maker_of("Summary")(
        old["_fit"], old["_target"], old["level"], old["_covariance"], old["cov_type"], remarks
    )


def _fits(kind: str, old: Stored, *more: Any) -> object:
    schema, settings = Schema(*old["_layout"]), Settings(*old["_settings"])
    return maker_of(kind)(old["_arrays"], schema, settings, *more)


def _formula_model(state: Stored, formula: Stored) -> object:
    return maker_of("FormulaModel")(state | {"formula": formula})


_OLD_NAMES: dict[str, dict[str, str | Callable[..., object]]] = {
    "_fit": {"fit_of": "Fit"},
    "_regressor": {"Regressor": "Regressor"},
    "_regressor_cv": {"RegressorCV": "RegressorCV"},
    "_search": {"Search": "Search"},
    "_sklearn": {"NotFittedError": "NotFittedError"},
    "_summary": {"Summary": _rebuilt(_summary), "Summaries": "Summaries", "FTest": "FTest"},
    "_diagnostics": {"Diagnostics": "Diagnostics"},
    "_explain": {"Explanation": _rebuilt(lambda old: maker_of("Explanation")(old["_fit"]))},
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


class _Loader:
    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for name, found in _OLD_NAMES[module.__name__.partition(".")[2]].items():
            setattr(module, name, maker_of(found) if isinstance(found, str) else found)


def old_module(name: str) -> ModuleSpec | None:
    loader: Any = _Loader()
    old = name.partition(".")[2] in _OLD_NAMES
    return ModuleSpec(name, loader, is_package=True) if old else None
