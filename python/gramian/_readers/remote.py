"""A frame that lies with workers. Each partition is read there, as a frame or a stream."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import narwhals as nw
import pyarrow as pa

from gramian._engines.engine import Pass, RemoteEngine
from gramian._readers.frames import FrameSource, StreamSource
from gramian._readers.options import ReadOptions
from gramian._readers.records import Kind, Records, find_column
from gramian._readers.source import Source


def _open(partition: Any, options: ReadOptions) -> Source:
    if isinstance(partition, pa.RecordBatchReader):
        return StreamSource(partition, options, "a partition")
    return FrameSource(nw.from_native(partition, eager_only=True), options, "a partition")


class RemoteSource(Source):
    def __init__(self, engine: RemoteEngine, options: ReadOptions) -> None:
        self._options = options
        self._engine = engine
        self._specimen = _open(engine.specimen(), options)

    def header(self, expected: Sequence[str]) -> list[str]:
        return self._specimen.header(expected)

    def kinds(self, names: Sequence[str]) -> dict[str, Kind]:
        """To look at rows costs a partition, so it is done only for an option that needs it."""
        if not self._options.given():
            return self._specimen.kinds(names)
        first = next(iter(self._select(names)), None)
        return (_open(first[0], self._options) if first else self._specimen).kinds(names)

    def zones(self, names: Sequence[str]) -> dict[str, str]:
        return self._specimen.zones(names)

    def _select(self, names: Sequence[str]) -> RemoteEngine:
        header = self.header(names)
        positions = {find_column(name, header, self.name) for name in names}
        # The index comes along with any columns.
        return self._engine.select(sorted(positions & set(range(len(self.header(()))))))

    def batches(self, kinds: Mapping[str, Kind], *, every_row: bool = False) -> Iterator[Records]:
        return iter(self.scan(kinds))

    def scan(self, kinds: Mapping[str, Kind], *, every_row: bool = False) -> Pass[Records]:
        engine, options = self._select(list(kinds)), self._options
        return Pass(engine, lambda inputs: _open(inputs[0], options).batches(kinds))
