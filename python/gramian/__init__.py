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
from gramian._regressor import Regressor
from gramian._regressor_cv import RegressorCV
from gramian._tables.ols import ols

__version__ = _core.version

__all__ = [
    "AccuracyWarning",
    "CollinearWarning",
    "GramianWarning",
    "GridWarning",
    "NotFittedError",
    "Regressor",
    "RegressorCV",
    "ols",
    "show_config",
]
