"""`gramian.load`, which gives back whichever kind of model was saved."""

from __future__ import annotations

import os
from typing import Any

from gramian._formula import require_tables
from gramian._models.regressor import Regressor


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `save` wrote. It can go on with more rows. Loading runs no stored code."""
    from gramian._fitting.storage import read

    saved = read(path)
    if saved.formula is not None:
        require_tables()
        from gramian._formula.model import FormulaModel
        from gramian._formula.saving import restore

        try:
            return FormulaModel(restore(saved.fit, saved.formula))
        except (ValueError, TypeError, LookupError) as error:
            raise ValueError(f"{os.fspath(path)} holds a damaged formula: {error}") from error
    model = Regressor(**saved.fit.settings._asdict())
    model._fit = saved.fit
    return model
