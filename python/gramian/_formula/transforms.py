"""Functions that learn from a whole column before they apply to a row: centring, polynomials and
splines. They learn in passes over batches, so files and frames give the same answer."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from gramian._data.design import Floats
from gramian._data.labels import Labels
from gramian._errors import listed
from gramian._formula.functions import rounded_like

Reduce: TypeAlias = Callable[[Callable[[Floats], Any], Callable[[Any, Any], Any]], Any]
"""One pass over a column's finite values: how to summarise a batch, how to merge summaries."""

_MAX_DEGREE = 20
_MAX_SPLINE_COLUMNS = 200
# Knots are exact quantiles, so the column is held in memory; from files, at most this much of it.
_MAX_SPLINE_VALUES = 4_000_000
_MAX_INTERVALS = 1000
_EXTRAPOLATIONS = ("raise", "extend", "clip", "zero", "na")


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
class Standardize(Transform):
    """As R's: (x - center) / scale. True stands for the mean, and for the root mean square of
    x - center, which about the mean is the standard deviation."""

    is_wide = False
    center: bool | float = True
    scale: bool | float = True
    _: KW_ONLY
    ddof: float = 1

    def __post_init__(self) -> None:
        if not all(isinstance(n, int | float) for n in (self.center, self.scale, self.ddof)):
            raise TypeError("takes TRUE, FALSE or a number as center and scale")
        object.__setattr__(self, "needs_pass", self.center is True or self.scale is True)

    def learn(self, reduce: Reduce, *, in_memory: bool) -> Any:
        if self.center is True:
            return _learn_recurrence(reduce, int(self.scale is True))
        if self.scale is not True:
            return {}
        sums = reduce(lambda x: np.array([len(x), np.square(x - self.center).sum()]), np.add)
        return {"norms": sums.tolist()}

    def apply(self, x: Floats, state: Any) -> Floats:
        centered = x - float(state["means"][0] if self.center is True else self.center)
        if self.scale is False:
            return centered
        with np.errstate(all="ignore"):  # What is not finite is refused by its row.
            if self.scale is not True:
                return centered / self.scale
            count, squares = state["norms"]
            return centered / float(np.sqrt(np.divide(squares, count - self.ddof)))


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


def _b_splines(x: Floats, knots: Sequence[float], degree: int, *, extend: bool) -> Floats:
    """The recurrence of Cox and de Boor, from the indicators of the intervals between knots t:

        B[i, d] = w[i] B[i, d-1] + (1 - w[i+1]) B[i+1, d-1],  w[i] = (x - t[i]) / (t[i+d] - t[i])

    To `extend` is to let the outer polynomials run on beyond the bounds. The first spline is left
    out, since all of them sum to 1, as the intercept does."""
    edges = list(knots)
    edges[: degree + 1] = [-np.inf if extend else knots[0]] * (degree + 1)
    edges[-degree - 1 :] = [np.inf if extend else np.nextafter(knots[-1], np.inf)] * (degree + 1)
    columns: list[Any] = [(x >= a) & (x < b) if a != b else 0 for a, b in itertools.pairwise(edges)]
    for d in range(1, degree + 1):
        ramps = ((x - a) / (b - a) if b != a else 0 for a, b in zip(knots, knots[d:], strict=False))
        pairs = zip(itertools.pairwise(ramps), itertools.pairwise(columns), strict=True)
        columns = [
            (up * left if np.ndim(left) else 0) + ((1 - down) * right if np.ndim(right) else 0)
            for (up, down), (left, right) in pairs
        ]
    return np.array([np.broadcast_to(column, x.shape) for column in columns[1:]], np.float64).T


@dataclass(frozen=True)
class BSpline(Transform):
    df: int | None = None
    knots: Sequence[float] | float | None = None
    degree: int = 3
    _: KW_ONLY
    lower_bound: float | None = None
    upper_bound: float | None = None
    extrapolation: str = "raise"

    def __post_init__(self) -> None:
        sizes = (self.df or 0, self.degree, np.size(self.knots or ()))
        if not all(isinstance(size, int) and 0 <= size <= _MAX_SPLINE_COLUMNS for size in sizes):
            raise TypeError(f"takes df, a degree and a number of knots up to {_MAX_SPLINE_COLUMNS}")
        if self.df is not None and (self.knots is not None or 0 < self.df < self.degree):
            raise TypeError("takes either knots, or a df no less than its degree")
        if self.extrapolation not in _EXTRAPOLATIONS:
            raise TypeError(f"takes one of {listed(_EXTRAPOLATIONS)} as extrapolation")
        fixed = None not in (self.lower_bound, self.upper_bound) and self.df is None
        object.__setattr__(self, "needs_pass", not fixed)

    def learn(self, reduce: Reduce, *, in_memory: bool) -> Any:
        x = np.array([self.lower_bound, self.upper_bound], float)
        if self.needs_pass:
            limit = np.inf if in_memory else _MAX_SPLINE_VALUES
            x = np.concatenate(reduce(lambda values: [values], partial(_gather, limit)))
        lower = float(x.min(initial=np.inf) if self.lower_bound is None else self.lower_bound)
        upper = float(x.max(initial=-np.inf) if self.upper_bound is None else self.upper_bound)
        if not (lower < upper and len(x := x[(x >= lower) & (x <= upper)])):
            raise ValueError("it needs values between two different bounds")
        inner = np.sort(np.array(() if self.knots is None else self.knots, float).ravel())
        if self.df:
            inner = np.quantile(x, np.linspace(0, 1, self.df - self.degree + 2))[1:-1]
            # Ties can put quantiles on a bound. As in R, they move 1/8 of the way to the next.
            for bound, end in (lower, 0), (upper, -1):
                if len(others := inner[inner != bound]):
                    inner[inner == bound] += (others[end] - bound) / 8
        if ((inner < lower) | (inner > upper)).any():
            raise ValueError(
                f"its knots must lie from {lower:g} to {upper:g}; give lower_bound or upper_bound"
            )
        knots = np.pad([lower, *inner, upper], self.degree, "edge").tolist()
        return {"lower_bound": lower, "upper_bound": upper, "knots": knots}

    def apply(self, x: Floats, state: Any) -> Floats:
        lower, upper, mode = state["lower_bound"], state["upper_bound"], self.extrapolation
        defined = np.isfinite(x)
        x = np.where(defined, x, lower)
        outside = (x < lower) | (x > upper)
        if mode == "raise" and outside.any():
            raise ValueError(
                f"{x[outside][0]:g} lies beyond its bounds, {lower:g} and {upper:g};"
                " fit with wider bounds, or with extrapolation='extend'"
            )
        x = np.clip(x, lower, upper) if mode == "clip" else x
        columns = _b_splines(x, state["knots"], self.degree, extend=mode == "extend")
        columns[~defined | outside if mode == "na" else ~defined] = np.nan
        return columns

    def suffixes(self, state: Any) -> list[str]:
        return [f"[{k}]" for k in range(1, len(state["knots"]) - self.degree - 1)]


@dataclass(frozen=True)
class Cut(Transform):
    """R's cut: the number of each value's interval, or -1 if it is in none."""

    is_wide = False
    breaks: int | tuple[float, ...]
    labels: tuple[object, ...] | None = None
    include_lowest: bool = False
    right: bool = True
    dig_lab: int = 3

    def __post_init__(self) -> None:
        breaks = self.breaks
        if isinstance(breaks, tuple) and all(isinstance(b, int | float) for b in breaks):
            count = len(breaks) - 1 if len(set(breaks)) == len(breaks) else 0
        else:
            count = breaks if isinstance(breaks, int) and breaks > 1 else 0
        if not 0 < count <= _MAX_INTERVALS or self.dig_lab not in range(1, 18):
            raise TypeError(f"takes 2 to {_MAX_INTERVALS} intervals, or a list of distinct breaks")
        given = list(map(Labels.name, self.labels)) if isinstance(self.labels, tuple) else []
        if self.labels is not None and not len(given) == len(set(given)) == count:
            raise TypeError(f"takes {count} distinct labels, one for each interval")
        object.__setattr__(self, "needs_pass", isinstance(breaks, int))

    def learn(self, reduce: Reduce, *, in_memory: bool) -> Any:
        """Equal intervals, whose outer ends lie a thousandth of the range beyond the values."""
        if not isinstance(self.breaks, int):
            return {}
        ends = reduce(lambda x: [x.min(initial=np.inf), (-x).min(initial=np.inf)], np.minimum)
        least, most = ends[0], -ends[1]
        if not least < most:
            raise ValueError("it needs more than 1 distinct finite value")
        inner, margin = np.linspace(least, most, self.breaks + 1)[1:-1], (most - least) / 1000
        return {"breaks": np.r_[least - margin, inner, most + margin].tolist()}

    def _breaks(self, state: Any) -> list[float]:
        return sorted(state["breaks"] if isinstance(self.breaks, int) else self.breaks)

    def apply(self, x: Floats, state: Any) -> Floats:
        breaks = rounded_like(x, self._breaks(state))
        codes = np.searchsorted(breaks, x, "left" if self.right else "right") - 1.0
        codes[codes == len(breaks) - 1] = -1
        if self.include_lowest:
            codes[x == breaks[0 if self.right else -1]] = 0 if self.right else len(breaks) - 2
        return np.asarray(codes, np.float64)

    def levels(self, state: Any) -> list[str]:
        """Breaks are written with as many digits as tell them apart."""
        if isinstance(self.labels, tuple):
            return list(map(Labels.name, self.labels))
        for digits in range(self.dig_lab, 18):
            ends = [f"{end:.{digits}g}".replace("inf", "Inf") for end in self._breaks(state)]
            if len(set(ends)) == len(ends):
                break
        left, right = "(]" if self.right else "[)"
        names = [f"{left}{a},{b}{right}" for a, b in itertools.pairwise(ends)]
        if self.include_lowest:
            closed = 0 if self.right else -1
            names[closed] = f"[{names[closed][1:-1]}]"
        return names


TRANSFORMS: dict[str, Callable[..., Transform]] = {
    "center": lambda: Standardize(scale=False),
    "scale": Standardize,
    "poly": Poly,
    "bs": BSpline,
    "cut": Cut,
}
