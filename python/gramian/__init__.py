"""Least squares by the normal equation: one pass, any size, more accurate than QR."""

import sys
from typing import TYPE_CHECKING

from gramian import _core, _formula
from gramian._errors import (
    AccuracyWarning,
    CollinearWarning,
    GramianWarning,
    GridWarning,
    NotFittedError,
)
from gramian._fitting.migrations import _restore as _restore
from gramian._formula.ols import ols
from gramian._loading import load
from gramian._models.groups import GroupFits, fit_groups
from gramian._models.regressor import Regressor
from gramian._models.regressor_cv import RegressorCV
from gramian._models.rolling import RollingFits, fit_rolling
from gramian._report.config import show_config

__version__ = _core.version

__all__ = [
    "AccuracyWarning",
    "CollinearWarning",
    "FormulaModel",
    "GramianWarning",
    "GridWarning",
    "GroupFits",
    "NotFittedError",
    "Regressor",
    "RegressorCV",
    "RollingFits",
    "Summary",
    "fit_groups",
    "fit_rolling",
    "load",
    "ols",
    "show_config",
]

if TYPE_CHECKING:
    from gramian._formula.model import FormulaModel
    from gramian._inference.summary import Summary
else:
    # `from gramian import *` must work without the "tables" extra, so the list is made on demand.
    _PUBLIC = globals().pop("__all__")

    def __getattr__(name: str) -> object:
        """Inference and formulas are imported when first needed."""
        if name == "__all__":
            return [public for public in _PUBLIC if hasattr(sys.modules[__name__], public)]
        if name == "Summary":
            from gramian._inference.summary import Summary

            return Summary
        if name == "FormulaModel":
            try:
                _formula.require_tables()
            except ImportError as error:
                raise AttributeError(f"gramian.FormulaModel: {error}") from error
            from gramian._formula.model import FormulaModel

            return FormulaModel
        raise AttributeError(f"module 'gramian' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *_PUBLIC})
