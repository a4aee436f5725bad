"""An estimator's parameters, checked."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from gramian import _core


class Settings(NamedTuple):
    """Regressor's parameters. Make them with `checked`."""

    fit_intercept: bool = True
    alpha: float | tuple[float, ...] = 0.0
    l1: float = 0.0
    positive: bool = False
    collinear: str = "min_norm"
    missing: str = "raise"
    weight_kind: str = "precision"
    n_jobs: int | None = None

    @property
    def drop(self) -> bool:
        return self.missing == "drop"

    @property
    def threads(self) -> int:
        """As the core counts them: 0 is all. As in joblib, an `n_jobs` of -2 is all but one."""
        jobs = self.n_jobs
        if jobs is None or jobs == -1:
            return 0
        return jobs if jobs > 0 else max(1, _core.default_threads() + 1 + jobs)

    def for_targets(self, targets: int) -> Settings:
        """Refuses penalties that are not one a target. Equal ones become a single number."""
        if not isinstance(self.alpha, tuple):
            return self
        if len(self.alpha) not in (1, targets):
            raise ValueError(
                f"alpha must be one penalty, or one for each target ({targets}), "
                f"but it has {len(self.alpha)}"
            )
        return self._replace(alpha=self.alpha[0]) if len(set(self.alpha)) == 1 else self

    def alpha_of(self, target: int) -> float:
        return self.alpha[target] if isinstance(self.alpha, tuple) else self.alpha

    def for_workers(self) -> Settings:
        """Every core runs a task, so each takes one thread unless `n_jobs` counts more."""
        return self._replace(n_jobs=max(self.n_jobs or 1, 1))


def checked(*parameters: Any) -> Settings:
    """Settings from parameters in the order of its fields, or an error that names the bad one."""
    try:
        return _checked(*parameters)
    except TypeError:  # An unhashable value, which the checks themselves will name.
        return _checked.__wrapped__(*parameters)


@lru_cache(maxsize=64, typed=True)
def _checked(*parameters: Any) -> Settings:
    given = Settings(*parameters)
    jobs = given.n_jobs
    if jobs is not None and (not isinstance(jobs, Integral) or jobs == 0):
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {jobs!r}")
    return Settings(
        flag("fit_intercept", given.fit_intercept),
        _ridge(given.alpha),
        _penalty("l1", given.l1),
        flag("positive", given.positive),
        choice("collinear", given.collinear, ("min_norm", "drop", "raise")),
        choice("missing", given.missing, ("raise", "drop")),
        choice("weight_kind", given.weight_kind, ("precision", "frequency")),
        None if jobs is None else int(jobs),
    )


def choice(name: str, value: object, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return str(value)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _ridge(value: Any) -> float | tuple[float, ...]:
    if isinstance(value, Real | str) or not isinstance(value, Iterable):
        return _penalty("alpha", value)
    values = np.asanyarray(value, dtype=object).tolist()  # A masked entry becomes None.
    if not isinstance(values, list):
        return _penalty("alpha", values)
    return tuple(_penalty("each alpha", one) for one in values)


def _penalty(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number, 0 or more, not {value!r}")
    return float(value)
