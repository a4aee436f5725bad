"""Which standard errors a user asked for, and what a second pass made of that."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple

from gramian import _core
from gramian._fitting.settings import choice

BY_ROW = ("HC0", "HC1", "HC2", "HC3")
SERIAL = {"HAC": "Newey–West", "DK": "Driscoll–Kraay"}
_COVS = ("classical", *BY_ROW, "cluster", *SERIAL)
_OTHER_NAMES = {
    **dict.fromkeys(("robust", "hetero"), "HC1"),
    **dict.fromkeys(("nonrobust", "iid", "unadjusted"), "classical"),
    **dict.fromkeys(("nw", "newey-west", "newey_west", "hac-panel"), "HAC"),
    **dict.fromkeys(("driscoll-kraay", "driscoll_kraay", "hac-groupsum"), "DK"),
}


def cov_named(cov: object) -> object:
    """A kind of errors in any letter case, as gramian writes it."""
    if not isinstance(cov, str) or cov in _COVS:
        return cov
    folded = str(cov).lower()
    if folded in _OTHER_NAMES:
        raise ValueError(f'cov must be spelled "{_OTHER_NAMES[folded]}", not {cov!r}')
    return next((name for name in _COVS if name.lower() == folded), cov)


def column_names(option: str, value: object, most: int | None = None) -> tuple[str, ...]:
    names = () if value is None else value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"{option} takes the name of a column of the data, not its values")
    if most is not None and len(names) > most:
        raise ValueError(f"{option} takes at most {most} of the data's columns, not {len(names)}")
    return tuple(dict.fromkeys(map(str, names)))


def column_name(option: str, value: object) -> str | None:
    return next(iter(column_names(option, value, 1)), None)


class ErrorChoice(NamedTuple):
    cov: str = "classical"
    """Or "HC0" to "HC3", "cluster", "HAC" or "DK"."""
    cluster: tuple[str, ...] = ()
    """This, `time` and `unit` name columns. Arrays may have no names."""
    time: str | None = None
    unit: str | None = None
    lags: int | None = None

    @staticmethod
    def of_arrays(cov: object, clustered: bool, lags: object = None) -> ErrorChoice:
        """Where the rows are the periods, in order."""
        if cov == "DK":
            raise ValueError('cov="DK" needs each row\'s time; use ols(..., cov="DK", time=)')
        return _checked(cov, clustered, lags)

    @staticmethod
    def of(cov: object, cluster: object, time: object, unit: object, lags: object) -> ErrorChoice:
        """Where the data has named columns."""
        names = column_names("cluster", cluster, 2)
        cov, _, _, _, lags = _checked(cov, bool(names), lags)
        time, unit = column_name("time", time), column_name("unit", unit)
        if cov in SERIAL and time is None:
            raise ValueError(f'cov="{cov}" needs the column of whole numbers or dates, as time=')
        if cov not in SERIAL and (time is not None or unit is not None):
            raise ValueError('time and unit are for serial errors; pass cov="HAC" or cov="DK"')
        if cov == "DK" and unit is not None:
            raise ValueError('cov="DK" sums over all units in each period; leave out unit')
        if unit is not None and unit == time:
            raise ValueError(f"time and unit both name {time!r}; for one series, leave out unit")
        return ErrorChoice(cov, names, time, unit, lags)

    @property
    def keys(self) -> tuple[str, ...]:
        """The columns that the second pass takes as its batches' labels, in order."""
        return self.cluster + tuple(name for name in (self.time, self.unit) if name is not None)

    @property
    def is_series(self) -> bool:
        """Whether these are Newey–West errors of one series, which are quickest from one batch."""
        return self.cov == "HAC" and self.unit is None

    @property
    def option(self) -> str:
        """What asked for a second pass; empty if nothing did."""
        return {"classical": "", "cluster": "cluster"}.get(self.cov, f"cov={self.cov!r}")


def _checked(cov: object, clustered: bool, lags: object) -> ErrorChoice:
    cov = choice("cov", cov_named(cov), _COVS)
    if clustered and cov in SERIAL:
        raise ValueError(f'errors are clustered or serial; leave out cluster or cov="{cov}"')
    if clustered and cov in ("HC0", "HC2", "HC3"):
        raise ValueError(f'clustered errors have a correction of their own; leave out cov="{cov}"')
    if cov == "cluster" and not clustered:
        raise ValueError('cov="cluster" needs the labels, as cluster=')
    if lags is None:
        return ErrorChoice("cluster" if clustered else cov)
    if cov not in SERIAL:
        raise ValueError('lags is for serial errors; pass cov="HAC"')
    if (
        isinstance(lags, bool)
        or not isinstance(lags, Integral)
        or not 0 <= int(lags) <= _core.max_lags
    ):
        raise ValueError(f"lags must be a whole number from 0 to {_core.max_lags:,}, not {lags!r}")
    return ErrorChoice(cov, lags=int(lags))


class Errors(NamedTuple):
    """Without arguments, the classical ones."""

    choice: ErrorChoice = ErrorChoice()
    """Its `lags` are those that were used."""
    covariances: Sequence[_core.Covariance] = ()
    """One a target; none if they are classical."""
    remarks: tuple[str, ...] = ()
    """For the summary."""
