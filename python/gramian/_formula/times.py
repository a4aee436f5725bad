"""The column that places rows in time, for serial errors."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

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
    options: ReadOptions
    """For its text, where the formula has the column read as labels."""

    @staticmethod
    def of(name: str, source: Source) -> TimeColumn:
        kind = source.kinds([name])[name]
        if kind == "label" and not source.coded([name]):
            raise ValueError(
                f"the time {name!r} holds text or categories, which do not tell how far apart"
                " periods are; convert it to whole numbers or dates (pandas' periods with"
                " .dt.to_timestamp())"
            )
        return TimeColumn(name, "date" if kind == "date" else "number", source.options)

    def read(self, records: Records) -> Array:
        """As int64, or as datetime64 in microseconds. A missing time has the bits of NaT."""
        column = records.columns[self.name]
        if not isinstance(column, Labels):
            return self._whole(column)
        if is_text(column.values):
            values = Cells(self.options).read(self.name, column.values, self.kind, records.place)
        else:
            values = to_numbers(column.values)
        whole = self._whole(np.asarray(values))
        return np.append(whole.view(np.int64), no_cluster)[column.codes].view(whole.dtype)

    def _whole(self, values: Array) -> Array:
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
