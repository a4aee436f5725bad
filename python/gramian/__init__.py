"""Least squares by the normal equation: one pass, any size, more accurate than QR."""

from gramian import _core
from gramian._config import show_config
from gramian._errors import AccuracyWarning, CollinearWarning, GramianWarning, NotFittedError
from gramian._regressor import Regressor

__version__ = _core.version

__all__ = [
    "AccuracyWarning",
    "CollinearWarning",
    "GramianWarning",
    "NotFittedError",
    "Regressor",
    "show_config",
]
