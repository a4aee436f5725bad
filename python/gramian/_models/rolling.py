"""One regression for each window of consecutive rows."""

from __future__ import annotations

import math
import sys
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

import numpy as np

from gramian import _core
from gramian._data.batches import Batch
from gramian._data.design import Array
from gramian._data.inputs import check_beside, read_batch
from gramian._data.labels import combinations
from gramian._data.schema import Schema
from gramian._errors import require
from gramian._fitting.migrations import restorable
from gramian._fitting.settings import Settings
from gramian._models.groups import read_keys, refuse_keyless
from gramian._models.many import Fits, fit_options, many_settings

_LONGEST = 2**63 - 1


@restorable
class RollingFits(Fits):
    """One fit for each row: that of the window which ends there.

    `prediction` holds each row's prediction by the window before it, which has not seen that row.
    With `by`, that is the window of the previous row with the same key.
    """

    _unit = "windows"

    def __init__(self, arrays: dict[str, Array], schema: Schema, settings: Settings) -> None:
        super().__init__(arrays, schema, settings)
        self.prediction = self._by_target("prediction")

    def _identifiers(self) -> list[tuple[str, Array]]:
        return [("row", np.arange(len(self)))]


def fit_rolling(
    X: Any,
    y: Any,
    window: Any = None,
    sample_weight: Any = None,
    *,
    halflife: Any = None,
    by: Any = None,
    times: Any = None,
    min_rows: int | None = None,
    fit_intercept: bool = True,
    collinear: str = "min_norm",
    missing: str = "raise",
    weight_kind: str = "precision",
    n_jobs: int | None = None,
) -> RollingFits:
    """Fits the window that ends at each row, as a `Regressor` would fit its rows alone.

    Parameters
    ----------
    window : a number of rows; None for all rows so far; or a span of `times`, which is a number
        in their unit, a timedelta, or text such as "30D" for pandas to read.
    halflife : the age at which a row's weight is halved: in rows, or like a window's span.
    by : one key a row, or several columns of them. A window then holds only rows of its last row's
        key. The keys may be interleaved, and the results keep the order of the rows.
    times : one a row, never falling within a key: numbers or dates. By default, the dates in X's
        pandas index.
    min_rows : fits every window that has this many rows, and no other. By default the results are
        NaN until the window is full.
    """
    settings = many_settings(fit_intercept, collinear, missing, weight_kind, n_jobs)
    batch = read_batch(X, y, sample_weight)
    inputs = {"X": X, "y": y, "sample_weight": sample_weight}
    if times is not None:
        if isinstance(times, str):
            raise ValueError(f"times must hold one time a row, not a column's name ({times!r})")
        check_beside(inputs, batch.x.rows, "times", times)
    series = _read_series(by, batch, inputs, settings)
    window_times = _times_for("window", window, X, times)
    windows = _read_windows(window, window_times, series)
    if halflife is not None:
        _set_halflife(windows, halflife, _times_for("halflife", halflife, X, times))
    if min_rows is not None:
        windows.min_rows = _count("min_rows", min_rows)
        if window_times is None and window is not None and min_rows > window:
            raise ValueError(f"min_rows is {min_rows}, but the window has only {window} rows")
    options, drop, threads = fit_options(settings), settings.drop, settings.threads
    arrays = batch.schema.call(
        _core.fit_rolling, batch.x, batch.y, windows, batch.weights, drop, options, threads
    )
    fits = RollingFits(arrays, batch.schema, settings)
    fits._report_lost_digits(batch)
    return fits


def _count(name: str, value: Any) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1:
        raise ValueError(f"{name} must be a whole number of rows, 1 or more, not {value!r}")
    return min(int(value), _LONGEST)


def _read_series(by: Any, batch: Batch, inputs: dict[str, Any], settings: Settings) -> _core.Series:
    if by is None:
        return _core.Series(None, 1)
    labels, cells = combinations(read_keys(by, "by", batch.x.rows, inputs)[1])
    if not settings.drop:
        refuse_keyless(labels, "by", batch)
    return _core.Series(labels, len(cells[0]))


def _times_for(name: str, span: Any, X: Any, times: Any) -> Array | None:
    """The times that a window or a half-life is a span of; None if it counts rows."""
    if times is None and isinstance(span, str | timedelta | np.timedelta64):
        pandas, times = sys.modules.get("pandas"), getattr(X, "index", None)
        if pandas is None or not isinstance(times, pandas.DatetimeIndex | pandas.TimedeltaIndex):
            raise ValueError(
                f"a {name} of {span!r} needs times=, or an X whose pandas index holds dates; "
                f"pass a whole number for a {name} of rows"
                + ", or None for an expanding one"
                * (name == "window")
            )
    if times is None or span is None:
        return None
    values = _read_times(times)
    if values.dtype.kind in "mM":
        if np.isnat(values).any():
            raise ValueError(f"times[{np.isnat(values).argmax()}] is missing")
        return values
    if not _is_positive(span):
        raise ValueError(f"times are numbers, so {name} must be a positive one, not {span!r}")
    return np.ascontiguousarray(values, np.int64 if np.can_cast(values.dtype, np.int64) else float)


def _is_positive(span: Any) -> bool:
    return isinstance(span, Real) and not isinstance(span, np.timedelta64) and float(span) > 0


def _read_windows(window: Any, times: Array | None, series: _core.Series) -> _core.Windows:
    if window is None:
        return _core.Windows.expanding(series)
    if times is None:
        return _core.Windows.of_rows(_count("window", window), series)
    if times.dtype.kind == "f":
        return _core.Windows.of_time(times, float(window), series)
    # Rounded up to whole ticks, a span holds the same rows.
    if times.dtype.kind == "i":
        return _core.Windows.of_ticks(times, math.ceil(min(window, _LONGEST)), series)
    ticks = -int(-_duration("window", window) // _tick(times))
    return _core.Windows.of_ticks(times.astype(np.int64), ticks, series)


def _set_halflife(windows: _core.Windows, halflife: Any, times: Array | None) -> None:
    if times is None:
        if not _is_positive(halflife) or isinstance(halflife, bool):
            raise ValueError(f"halflife must be a positive number of rows, not {halflife!r}")
        windows.set_halflife(float(halflife))
    elif times.dtype.kind in "mM":
        windows.set_halflife(_duration("halflife", halflife) / _tick(times), times.astype(np.int64))
    else:
        windows.set_halflife(float(halflife), times)


def _read_times(times: Any) -> Array:
    dtype = getattr(times, "dtype", None)
    # pandas gives zoned times as objects, unless asked for UTC.
    zoned = getattr(dtype, "tz", None) is not None
    values = np.asarray(times, f"datetime64[{times.dtype.unit}]" if zoned else None)
    if np.ma.is_masked(times):
        raise ValueError(f"times[{np.ma.getmaskarray(times).argmax()}] is missing")
    if values.dtype == object and len(values) and hasattr(values.flat[0], "isoformat"):
        return _read_times(require("pandas", "tables").to_datetime(values, utc=True))
    if values.ndim != 1 or values.dtype.kind not in "iufmM":
        raise ValueError(
            f"times must be one column of numbers or dates, not {values.dtype}{list(values.shape)}"
        )
    if values.dtype.kind == "M" and np.datetime_data(values.dtype)[0] in "YM":
        return values.astype("datetime64[D]")
    return values


def _tick(times: Array) -> Any:
    unit, count = np.datetime_data(times.dtype)
    return np.timedelta64(count, unit)  # type: ignore[call-overload]


def _duration(name: str, span: Any) -> Any:
    if isinstance(span, str):
        if span.strip().isdigit():
            raise ValueError(f'the {name} "{span}" needs a unit, as in "{span}D"')
        span = require("pandas", "tables").Timedelta(span)
    if not isinstance(span, timedelta | np.timedelta64):
        raise ValueError(
            f'times are dates, so {name} must be a duration such as "30D", not {span!r}; '
            f"leave out times for a {name} of rows"
        )
    exact = np.timedelta64(span.to_numpy() if hasattr(span, "to_numpy") else span)
    if np.datetime_data(exact.dtype)[0] in ("Y", "M", "generic") or not exact > np.timedelta64(0):
        raise ValueError(f"{name} must be a positive duration of fixed length, not {span!r}")
    return exact
