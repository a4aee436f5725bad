"""Least squares by the normal equation: one pass, any size, more accurate than QR."""

import sys
from importlib import import_module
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
from gramian._models.regressor import Regressor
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
    "SubsetFits",
    "Summary",
    "compare",
    "fit_groups",
    "fit_rolling",
    "load",
    "ols",
    "show_config",
]

# The modules of the names that are imported when first needed.
_LAZY = {
    "FormulaModel": "_formula.model",
    "GroupFits": "_models.groups",
    "RegressorCV": "_models.regressor_cv",
    "RollingFits": "_models.rolling",
    "SubsetFits": "_models.subsets",
    "Summary": "_inference.summary",
    "compare": "_report.compare",
    "fit_groups": "_models.groups",
    "fit_rolling": "_models.rolling",
}

if TYPE_CHECKING:
    from gramian._formula.model import FormulaModel
    from gramian._inference.summary import Summary
    from gramian._models.groups import GroupFits, fit_groups
    from gramian._models.regressor_cv import RegressorCV
    from gramian._models.rolling import RollingFits, fit_rolling
    from gramian._models.subsets import SubsetFits
    from gramian._report.compare import compare
else:
    # `from gramian import *` must work without the "tables" extra, so the list is made on demand.
    _PUBLIC = globals().pop("__all__")

    def __getattr__(name: str) -> object:
        if name == "__all__":
            return [public for public in _PUBLIC if hasattr(sys.modules[__name__], public)]
        if name not in _LAZY:
            raise AttributeError(f"module 'gramian' has no attribute {name!r}")
        if name == "FormulaModel":
            try:
                _formula.require_tables()
            except ImportError as error:
                raise AttributeError(f"gramian.FormulaModel: {error}") from error
        globals()[name] = getattr(import_module(f"gramian.{_LAZY[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_PUBLIC})
