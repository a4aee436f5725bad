"""`gramian.load`, which gives back whichever kind of model was saved."""

from __future__ import annotations

import os
from typing import Any

from gramian._regressor import Regressor


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `save` wrote. It can go on with more rows. Loading runs no stored code."""
    from gramian._storage import read

    saved = read(path)
    model = Regressor(**saved.fit.settings._asdict())
    model._fit = saved.fit
    return model
