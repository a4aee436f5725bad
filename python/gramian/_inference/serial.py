"""The times of Newey–West and Driscoll–Kraay errors, as the summary and errors word them."""

from __future__ import annotations

import numpy as np

from gramian import _core
from gramian._data.design import Array
from gramian._data.label_table import to_numpy
from gramian._data.labels import Labels, Values
from gramian._inference.choice import ErrorChoice

DAY = 86_400_000_000
"""Dates reach the core in microseconds, or in nanoseconds if they came so."""
_NANOSECONDS = np.dtype("datetime64[ns]")

_STEPS = {"week": 7 * DAY, "day": DAY, "hour": DAY // 24, "minute": 60_000_000, "second": 1_000_000}


def day_of(times: Array | None) -> int:
    """The length of a day in these times; 0 unless they are dates."""
    if times is None or times.dtype.kind != "M":
        return 0
    return DAY * 1000 if times.dtype == _NANOSECONDS else DAY


def _length_of(period: float) -> str:
    """A time span, in the longest unit that it is a whole number of."""
    for name, step in {"month": _core.days_per_month * DAY, **_STEPS}.items():
        if (count := round(period / step)) and abs(period / step - count) < 1e-12 * count:
            return f"{count:,} {name}{'s' * (count > 1)}"
    return f"{period / _STEPS['second']:g} seconds"


def describe_periods(choice: ErrorChoice, day: int, count: int, length: float, gaps: float) -> str:
    """What a lag is, and where the lags came from if they were not given."""
    lag = f"{_length_of(length / (day // DAY)) if day else f'{length:,.0f}'} in {choice.time}"
    text = f"A lag is {'one row' if choice.time is None else lag}. There are {count:,} periods"
    text += f", and {gaps:,.0f} more in gaps." if gaps else "."
    return text + f" The default lags are ⌊{count}^¼⌋; choose others with lags=." * (
        choice.lags is None
    )


def repeated_time(choice: ErrorChoice, day: int, units: list[Values], time: int, unit: int) -> str:
    moment: object = time
    if day:
        whole, rest = divmod(time, day // DAY)
        moment = np.datetime64(time, "ns") if rest else np.datetime64(whole, "us").item()
    when = f"{choice.time} = {Labels.name(moment)}"
    if not units:
        return (
            f"two rows have {when}, but a series has one row a period;"
            ' for a panel pass unit=, or cov="DK"'
        )
    return (
        f"{choice.unit} = {Labels.name(to_numpy(units[0])[unit])} has two rows with {when},"
        ' but a unit has one row a period; remove one, or pass cov="DK" without unit'
    )
