"""Least squares by the normal equation: one pass, any size, more accurate than QR."""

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
    "fit_groups",
    "fit_rolling",
    "load",
    "ols",
    "show_config",
]
