"""From a file or a pickle to whichever kind of model was stored."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec
from typing import Any

from gramian._fitting.migrations import Stored, upgraded
from gramian._fitting.state import fit_of
from gramian._formula import require_tables
from gramian._models.regressor import Regressor


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `save` wrote. It can go on with more rows. Loading runs no stored code."""
    from gramian._fitting.storage import read

    return read(path, model_of)


def model_of(state: Stored) -> Any:
    """The model that a file or a pickle describes."""
    state = upgraded(state)
    fit = fit_of(state)
    if state["formula"] is None:
        model = Regressor(**fit.settings._asdict())
        model._fit = fit
        return model
    require_tables()
    from gramian._formula.model import FormulaModel
    from gramian._formula.saving import restore

    try:
        return FormulaModel(restore(fit, state["formula"]))
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise ValueError(f"it holds a damaged formula: {error}") from error


class _OldModules:
    """Lets `pickle` import the modules of gramian 0.1. Python asks it only after all else."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if not name.startswith("gramian."):
            return None
        from gramian._fitting.old_pickles import old_module

        return old_module(name)


sys.meta_path.append(_OldModules())
