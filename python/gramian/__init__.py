"""Least squares by the normal equation: one pass, any size, more accurate than QR."""

from gramian import _core
from gramian._config import show_config
from gramian._errors import AccuracyWarning, CollinearWarning, GramianWarning, NotFittedError
from gramian._regressor import Regressor
from gramian._tables.ols import ols

__version__ = _core.version

__all__ = [
    "AccuracyWarning",
    "CollinearWarning",
    "GramianWarning",
    "NotFittedError",
    "Regressor",
    "ols",
    "show_config",
]
