"""A Dask frame as a source. Each partition is read where it lives, as a frame in memory."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import narwhals as nw

from gramian._data.design import Floats
from gramian._engines.dask import map_rows, reduce_partitions
from gramian._readers.frames import FrameSource
from gramian._readers.records import Kind, Records, find_column
from gramian._readers.source import Source, T


def _open(partition: Any) -> FrameSource:
    return FrameSource(nw.from_native(partition, eager_only=True), "a partition")


class DaskSource(Source):
    has_workers = True

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self._specimen = _open(frame._meta_nonempty)

    def _select(self, names: Iterable[str]) -> Any:
        header = self.header(())
        positions = {find_column(name, header, "the data") for name in names}
        return self._frame[list(self._frame.columns[sorted(positions)])]

    def header(self, expected: Sequence[str]) -> list[str]:
        return self._specimen.header(expected)

    def kinds(self, names: Sequence[str]) -> dict[str, Kind]:
        return self._specimen.kinds(names)

    def batches(self, kinds: Mapping[str, Kind], *, every_row: bool = False) -> Iterator[Records]:
        """Brings the rows to this process, a partition at a time. No fit needs that."""
        for partition in self._select(kinds).to_delayed():
            yield from _open(partition.compute()).batches(kinds)

    def _reduce(
        self,
        kinds: Mapping[str, Kind],
        summarise: Callable[[Records], T],
        merge: Callable[[T, T], T],
    ) -> T | None:
        def merge_any(first: T | None, second: T | None) -> T | None:
            return second if first is None else first if second is None else merge(first, second)

        def of_partition(partition: Any) -> T | None:
            return functools.reduce(
                merge_any, map(summarise, _open(partition).batches(kinds)), None
            )

        return reduce_partitions(of_partition, merge_any, self._select(kinds))

    def map(
        self,
        kinds: Mapping[str, Kind],
        function: Callable[[Records], Floats],
        shape: tuple[int, ...],
    ) -> Any:
        return map_rows(
            lambda part: _open(part).map(kinds, function, shape), self._select(kinds), shape
        )
