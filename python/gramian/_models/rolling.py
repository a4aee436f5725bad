"""One regression for each window of consecutive rows."""

from __future__ import annotations

import math
import sys
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

import numpy as np

from gramian import _core
from gramian._data.design import Array
from gramian._data.inputs import check_beside, read_batch
from gramian._data.schema import Schema
from gramian._errors import require
from gramian._fitting.migrations import restorable
from gramian._fitting.settings import Settings
from gramian._models.many import Fits, fit_options, many_settings

_LONGEST = 2**63 - 1


@restorable
class RollingFits(Fits):
    """One fit for each row: that of the window which ends there.

    `prediction` holds each row's prediction by the window before it, which has not seen that row.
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
    window: Any,
    sample_weight: Any = None,
    *,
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
    times : one a row, never falling: numbers or dates. By default, the dates in X's pandas index.
    min_rows : fits every window that has this many rows, and no other. By default the results are
        NaN until the window is full.
    """
    settings = many_settings(fit_intercept, collinear, missing, weight_kind, n_jobs)
    batch = read_batch(X, y, sample_weight)
    if times is not None:
        if isinstance(times, str):
            raise ValueError(f"times must hold one time a row, not a column's name ({times!r})")
        inputs = {"X": X, "y": y, "sample_weight": sample_weight}
        check_beside(inputs, batch.x.rows, "times", times)
    elif isinstance(window, str | timedelta | np.timedelta64):
        times = _index_times(X, window)
    windows = _read_windows(window, times)
    if min_rows is not None:
        windows.min_rows = _count("min_rows", min_rows)
        if times is None and window is not None and min_rows > window:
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


def _index_times(X: Any, window: Any) -> Any:
    pandas, index = sys.modules.get("pandas"), getattr(X, "index", None)
    if pandas is None or not isinstance(index, pandas.DatetimeIndex | pandas.TimedeltaIndex):
        raise ValueError(
            f"a window of {window!r} needs times=, or an X whose pandas index holds dates; "
            "pass a whole number for a window of rows, or None for an expanding one"
        )
    return index


def _read_windows(window: Any, times: Any) -> _core.Windows:
    if window is None:
        return _core.Windows.expanding()
    if times is None:
        return _core.Windows.of_rows(_count("window", window))
    values = _read_times(times)
    if values.dtype.kind in "mM":
        if np.isnat(values).any():
            raise ValueError(f"times[{np.isnat(values).argmax()}] is missing")
        return _core.Windows.of_ticks(values.astype(np.int64), _ticks(window, values.dtype))
    if isinstance(window, np.timedelta64) or not isinstance(window, Real) or not float(window) > 0:
        raise ValueError(f"times are numbers, so window must be a positive one, not {window!r}")
    if np.can_cast(values.dtype, np.int64):
        span: Any = min(window, _LONGEST)
        return _core.Windows.of_ticks(np.ascontiguousarray(values, np.int64), math.ceil(span))
    return _core.Windows.of_time(np.ascontiguousarray(values, np.float64), float(window))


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


def _ticks(window: Any, dtype: np.dtype[Any]) -> int:
    """A duration in the unit of `dtype`, rounded up, which holds the same rows."""
    if isinstance(window, str):
        if window.strip().isdigit():
            raise ValueError(f'the window "{window}" needs a unit, as in "{window}D"')
        window = require("pandas", "tables").Timedelta(window)
    if not isinstance(window, timedelta | np.timedelta64):
        raise ValueError(
            f'times are dates, so window must be a duration such as "30D", not {window!r}; '
            "leave out times for a window of rows"
        )
    span = np.timedelta64(window.to_numpy() if hasattr(window, "to_numpy") else window)
    if np.datetime_data(span.dtype)[0] in ("Y", "M", "generic") or not span > np.timedelta64(0):
        raise ValueError(f"window must be a positive duration of fixed length, not {window!r}")
    unit, count = np.datetime_data(dtype)
    return -int(-span // np.timedelta64(count, unit))  # type: ignore[call-overload]
