"""A frame that lies with workers. Each partition is read there, as a frame in memory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import narwhals as nw

from gramian._engines.engine import Pass, RemoteEngine
from gramian._readers.frames import FrameSource
from gramian._readers.records import Kind, Records, find_column
from gramian._readers.source import Source


def _open(partition: Any) -> FrameSource:
    return FrameSource(nw.from_native(partition, eager_only=True), "a partition")


class RemoteSource(Source):
    has_workers = True

    def __init__(self, engine: RemoteEngine) -> None:
        self._engine = engine
        self._specimen = _open(engine.specimen())

    def header(self, expected: Sequence[str]) -> list[str]:
        return self._specimen.header(expected)

    def kinds(self, names: Sequence[str]) -> dict[str, Kind]:
        return self._specimen.kinds(names)

    def batches(self, kinds: Mapping[str, Kind], *, every_row: bool = False) -> Iterator[Records]:
        return iter(self.scan(kinds))

    def scan(self, kinds: Mapping[str, Kind], *, every_row: bool = False) -> Pass[Records]:
        header = self.header(())
        columns = sorted({find_column(name, header, self.name) for name in kinds})
        return Pass(self._engine.select(columns), lambda inputs: _open(*inputs).batches(kinds))
