"""Functions that learn from a whole column before they apply to a row: centring, polynomials and
splines. They learn in passes over batches, so files and frames give the same answer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, asdict, dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from formulaic.transforms import basis_spline

from gramian._data.design import Floats

Reduce: TypeAlias = Callable[[Callable[[Floats], Any], Callable[[Any, Any], Any]], Any]
"""One pass over a column's finite values: how to summarise a batch, how to merge summaries."""

_MAX_DEGREE = 20
_MAX_SPLINE_COLUMNS = 200
# Knots are exact quantiles, so the column is held in memory; from files, at most this much of it.
_MAX_SPLINE_VALUES = 4_000_000


class Transform(ABC):
    is_wide = True
    """Whether it gives a matrix."""
    needs_pass = True

    @abstractmethod
    def learn(self, reduce: Reduce, *, in_memory: bool) -> Any:
        """What `apply` needs to know of the column, as lists and numbers."""

    @abstractmethod
    def apply(self, x: Floats, state: Any) -> Floats: ...

    def suffixes(self, state: Any) -> list[str]:
        """What each column adds to the term's name."""
        return [""]


def _monic(x: Floats, means: Sequence[float], norms: Sequence[float]) -> list[Floats]:
    """Orthogonal polynomials of degree 0 to `len(means)`, by the three-term recurrence."""
    columns = [np.ones_like(x)]
    for k, mean in enumerate(means):
        column = (x - mean) * columns[k]
        columns.append(column - norms[k] / norms[k - 1] * columns[k - 1] if k else column)
    return columns


def _moments(means: Sequence[float], norms: Sequence[float], x: Floats) -> Floats:
    squares = _monic(x, means, norms)[-1] ** 2
    return np.array([squares.sum(), (x * squares).sum()])


def _learn_recurrence(reduce: Reduce, degree: int) -> dict[str, list[float]]:
    means: list[float] = []
    norms: list[float] = []
    for k in range(degree + 1):
        norm, moment = reduce(partial(_moments, tuple(means), tuple(norms)), np.add)
        # A polynomial that vanishes on the data leaves only rounding, far below its predecessor.
        floor = (
            1e-28 * norms[-1] * (means[0] ** 2 + (norms[1] / norms[0] if k > 1 else 0)) if k else 0
        )
        if not floor < norm < np.inf:
            raise ValueError(f"it needs more than {k} distinct finite value{'s' * (k != 1)}")
        norms.append(float(norm))
        means.append(float(moment / norm))
    return {"means": means, "norms": norms}


@dataclass(frozen=True)
class Center(Transform):
    is_wide = False

    def learn(self, reduce: Reduce, *, in_memory: bool) -> Any:
        return _learn_recurrence(reduce, 0)

    def apply(self, x: Floats, state: Any) -> Floats:
        return x - float(state["means"][0])


@dataclass(frozen=True)
class Scale(Transform):
    is_wide = False
    ddof: float = 1

    def learn(self, reduce: Reduce, *, in_memory: bool) -> Any:
        return _learn_recurrence(reduce, 1)

    def apply(self, x: Floats, state: Any) -> Floats:
        count, squares = state["norms"]
        return (x - float(state["means"][0])) / float(np.sqrt(squares / (count - self.ddof)))


@dataclass(frozen=True)
class Poly(Transform):
    degree: int = 1
    raw: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.degree, int) or not 1 <= self.degree <= _MAX_DEGREE:
            raise TypeError(f"takes a degree from 1 to {_MAX_DEGREE}")
        object.__setattr__(self, "needs_pass", not self.raw)

    def learn(self, reduce: Reduce, *, in_memory: bool) -> Any:
        return {} if self.raw else _learn_recurrence(reduce, self.degree)

    def apply(self, x: Floats, state: Any) -> Floats:
        if self.raw:
            return np.array([x**power for power in range(1, self.degree + 1)]).T
        columns = _monic(x, state["means"][:-1], state["norms"])
        return np.asarray(np.array(columns[1:]).T / np.sqrt(state["norms"][1:]))

    def suffixes(self, state: Any) -> list[str]:
        return [f"[{k + (not self.raw)}]" for k in range(self.degree)]


def _gather(limit: float, first: list[Floats], second: list[Floats]) -> list[Floats]:
    if sum(map(len, first + second)) > limit:
        raise ValueError(
            f"placing its knots would hold over {limit:,} values in memory;"
            " give knots, lower_bound and upper_bound"
        )
    return first + second


@dataclass(frozen=True)
class BSpline(Transform):
    df: int | None = None
    knots: Sequence[float] | None = None
    degree: int = 3
    _: KW_ONLY
    lower_bound: float | None = None
    upper_bound: float | None = None
    extrapolation: str = "raise"

    def __post_init__(self) -> None:
        sizes = (self.df or 0, self.degree)
        if not all(isinstance(size, int) and 0 <= size <= _MAX_SPLINE_COLUMNS for size in sizes):
            raise TypeError(f"takes whole numbers up to {_MAX_SPLINE_COLUMNS} as df and degree")
        fixed = None not in (self.lower_bound, self.upper_bound) and self.df is None
        object.__setattr__(self, "needs_pass", not fixed)

    def _columns(self, x: Floats, state: Any) -> dict[int, Floats]:
        return dict(basis_spline(x, **asdict(self), _state=state))

    def learn(self, reduce: Reduce, *, in_memory: bool) -> Any:
        x = np.array([self.lower_bound, self.upper_bound], float)
        if self.needs_pass:
            limit = np.inf if in_memory else _MAX_SPLINE_VALUES
            x = np.concatenate(reduce(lambda values: [values], partial(_gather, limit)))
            lower = x.min() if self.lower_bound is None else self.lower_bound
            upper = x.max() if self.upper_bound is None else self.upper_bound
            # These few quantiles lead formulaic to the knots of all values, and cost little.
            intervals = max((self.df or 0) - self.degree, 0) + 1
            x = np.quantile(x[(x >= lower) & (x <= upper)], np.linspace(0, 1, intervals + 1))
        state: dict[str, Any] = {}
        self._columns(x, state)
        return state

    def apply(self, x: Floats, state: Any) -> Floats:
        finite = np.isfinite(x)
        columns = self._columns(np.where(finite, x, state["lower_bound"]), dict(state))
        return np.where(finite, np.array(list(columns.values())), np.nan).T

    def suffixes(self, state: Any) -> list[str]:
        return [f"[{k}]" for k in self._columns(np.array([state["lower_bound"]]), dict(state))]


TRANSFORMS: dict[str, type[Transform]] = {
    "center": Center,
    "scale": Scale,
    "poly": Poly,
    "bs": BSpline,
}
