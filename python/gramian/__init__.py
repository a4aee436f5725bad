"""Least squares by the normal equation: one pass, any size, more accurate than QR."""

from typing import TYPE_CHECKING

from gramian import _core
from gramian._config import show_config
from gramian._errors import (
    AccuracyWarning,
    CollinearWarning,
    GramianWarning,
    GridWarning,
    NotFittedError,
)
from gramian._groups import GroupFits, fit_groups
from gramian._loading import load
from gramian._regressor import Regressor
from gramian._regressor_cv import RegressorCV
from gramian._rolling import RollingFits, fit_rolling
from gramian._tables.ols import ols

if TYPE_CHECKING:
    from gramian._summary import Summary
else:

    def __getattr__(name: str) -> type:
        """`Summary` is imported when first needed, as all inference is."""
        if name != "Summary":
            raise AttributeError(f"module 'gramian' has no attribute {name!r}")
        from gramian._summary import Summary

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
