"""A frame's columns, converted once for a fit that makes several passes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from gramian._readers.records import Kind, Records
from gramian._readers.source import Source

# Values in a batch. More spare the merging of sums, and cost the memory of a demeaned copy.
HELD_CELLS = 1 << 25


class HeldSource(Source):
    """Its batches share the values of their labels, so a code means the same in all of them."""

    in_memory = True

    def __init__(self, frame: Source, kinds: Mapping[str, Kind], whole: bool) -> None:
        self.threads, self.progress = frame.threads, frame.progress
        self.whole, self._kinds = frame.batch(kinds), kinds
        self._step = self.whole.rows if whole else HELD_CELLS // len(kinds)

    def header(self, expected: Sequence[str]) -> list[str]:
        return list(self._kinds)

    def kinds(self, names: Sequence[str]) -> dict[str, Kind]:
        return {name: self._kinds[name] for name in names}

    def batch(self, kinds: Mapping[str, Kind]) -> Records:
        return self.whole

    def batches(self, kinds: Mapping[str, Kind], *, every_row: bool = False) -> Iterator[Records]:
        whole, step = self.whole, self._step
        if whole.rows <= step:
            yield whole  # With all that is known of it.
            return
        for start in range(0, whole.rows, step):
            yield whole.take(slice(start, min(start + step, whole.rows)))


def held(source: Source, kinds: Mapping[str, Kind], *, whole: bool = False) -> Source:
    """The source itself, unless it is a frame in memory. With `whole`, that is one batch."""
    wanted = source.in_memory and not isinstance(source, HeldSource)
    return HeldSource(source, kinds, whole) if wanted else source
