"""Least squares by the normal equation: one pass, any size, more accurate than QR."""

from typing import TYPE_CHECKING

from gramian import _core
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

if TYPE_CHECKING:
    from gramian._inference.summary import Summary
else:

    def __getattr__(name: str) -> type:
        """`Summary` is imported when first needed, as all inference is."""
        if name != "Summary":
            raise AttributeError(f"module 'gramian' has no attribute {name!r}")
        from gramian._inference.summary import Summary

        return Summary


__version__ = _core.version

__all__ = [
    "AccuracyWarning",
    "CollinearWarning",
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
