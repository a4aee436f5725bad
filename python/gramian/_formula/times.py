"""The column that places rows in time, for serial errors."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gramian._core import no_cluster
from gramian._data.design import Array
from gramian._data.labels import Labels, is_text
from gramian._inference.serial import DAY
from gramian._readers.cells import Cells
from gramian._readers.options import ReadOptions
from gramian._readers.records import Kind, Records, to_numbers
from gramian._readers.source import Source


class TimeColumn(NamedTuple):
    name: str
    kind: Kind
    """That of labels for pandas' periods, which are read as their names."""
    options: ReadOptions
    """For its text, where the formula has the column read as labels."""

    @staticmethod
    def of(name: str, source: Source) -> TimeColumn:
        kind = source.kinds([name])[name]
        if kind == "label" and not source.coded([name]):
            return TimeColumn(name, kind, source.options)
        return TimeColumn(name, "date" if kind == "date" else "number", source.options)

    def read(self, records: Records) -> Array:
        """As int64, or as datetime64 in microseconds or nanoseconds. A missing time has the bits
        of NaT."""
        column = records.columns[self.name]
        if not isinstance(column, Labels):
            return self._exact(column, records.stored.get(self.name))
        if self.kind == "label":
            column = column.used()
            whole = self._periods(column.names)
        elif is_text(column.values):
            read = Cells(self.options).read(self.name, column.values, self.kind, records.place)
            whole = self._exact(np.asarray(read), column.values)
        else:
            whole = self._exact(to_numbers(column.values), column.values)
        return np.append(whole.view(np.int64), no_cluster)[column.codes].view(whole.dtype)

    def _periods(self, names: list[str]) -> Array:
        try:
            # A week is named by its first and last day, which pandas may misread as one time.
            ends = [name.rpartition("/")[2] for name in names]
            first = pd.Period(ends[0] if names else "1970")
            freq = first.freq if ends == names else f"W-{first.start_time.day_name()[:3].upper()}"
            periods = pd.PeriodIndex(ends, freq=freq)
            if list(periods.astype(str)) == names:
                return np.asarray(periods.asi8)
        except (ValueError, OverflowError):
            pass
        raise ValueError(
            f"the time {self.name!r} holds text or categories, which do not tell how far apart"
            " periods are; convert it to whole numbers, dates or pandas' periods"
        )

    def _exact(self, values: Array, stored: pa.Array | None) -> Array:
        """`values` are the `stored` ones as floats, which hold a date to a microsecond."""
        if stored is None:
            return self._whole(values)
        if (unit := getattr(stored.type, "unit", None)) in ("us", "ns") or stored.type == "int64":
            ticks = stored.view(pa.int64())
            ticks = ticks.fill_null(no_cluster) if ticks.null_count else ticks
            return np.asarray(ticks.to_numpy()).view(f"datetime64[{unit}]" if unit else np.int64)
        if self.kind == "date" and is_text(stored):
            text = stored.cast(pa.large_string())
            if pc.match_substring_regex(text, r":\d\d[.,]\d{7}").true_count:
                return _to_nanoseconds(values, text)
        return self._whole(values)

    def _whole(self, values: Array) -> Array:
        if values.dtype.kind == "f" and np.isfinite(large := values[np.abs(values) >= 2**53]).any():
            raise ValueError(
                f"the time {self.name!r} holds {large[0]:g}, whose last digits are rounded;"
                " subtract the first time from all, or pass int64 in a frame or a Parquet file"
            )
        with np.errstate(invalid="ignore"):
            ticks = values.astype(np.int64)
            if (uneven := ticks != values).any():
                gaps = np.isnan(values)
                if self.kind == "number" and len(bad := values[uneven & ~gaps]):
                    raise ValueError(
                        f"the time {self.name!r} holds {bad[0]:g}, but must be whole numbers or"
                        " dates; number the periods, as 4 * year + quarter does"
                    )
                if self.kind == "date":  # Whole days apart, so that no microsecond is rounded away.
                    ticks = ticks * DAY + np.rint((values - ticks) * DAY).astype(np.int64)
                ticks[gaps] = no_cluster
            elif self.kind == "date":
                ticks *= DAY
        return ticks.view("datetime64[us]") if self.kind == "date" else ticks


def _to_nanoseconds(days: Array, text: pa.Array) -> Array:
    """Whole seconds come from the days, and the rest from the digits of the text."""
    digits = pc.struct_field(pc.extract_regex(text, r":\d\d[.,](?P<digits>\d{1,9})"), 0)
    parts = pc.utf8_rpad(digits.fill_null(""), 9, "0").cast(pa.int64()).to_numpy()
    seconds = np.rint(np.nan_to_num(days) * 86400 - parts / 1e9).astype(np.int64)
    return np.where(np.isnan(days), no_cluster, seconds * 10**9 + parts).view("datetime64[ns]")
