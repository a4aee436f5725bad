"""A frame's columns, converted once for a fit that makes several passes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from gramian._readers.records import Kind, Records
from gramian._readers.source import Source

# More spare the merging of sums by cluster, and cost the memory of a demeaned copy.
HELD_CELLS = 1 << 25


class HeldSource(Source):
    """Its batches share the values of their labels, so a code means the same in all of them."""

    in_memory = True

    def __init__(self, frame: Source, kinds: Mapping[str, Kind]) -> None:
        self.threads, self.progress = frame.threads, frame.progress
        self.whole, self._kinds = frame.batch(kinds), kinds

    def header(self, expected: Sequence[str]) -> list[str]:
        return list(self._kinds)

    def kinds(self, names: Sequence[str]) -> dict[str, Kind]:
        return {name: self._kinds[name] for name in names}

    def batch(self, kinds: Mapping[str, Kind]) -> Records:
        return self.whole

    def batches(self, kinds: Mapping[str, Kind], *, every_row: bool = False) -> Iterator[Records]:
        whole, step = self.whole, HELD_CELLS // len(kinds)
        if whole.rows <= step and kinds.keys() == whole.columns.keys():
            yield whole  # With all that is known of it.
            return
        for start in range(0, whole.rows, step):
            rows = slice(start, min(start + step, whole.rows))
            columns = {name: whole.columns[name][rows] for name in kinds}
            place = whole.place.after(start)
            yield replace(whole, columns=columns, rows=rows.stop - start, place=place)


def held(source: Source, kinds: Mapping[str, Kind]) -> Source:
    """The source itself, unless it is a frame in memory."""
    return HeldSource(source, kinds) if source.in_memory else source
