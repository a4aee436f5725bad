"""`gramian.load`, which gives back whichever kind of model was saved."""

from __future__ import annotations

import os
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
