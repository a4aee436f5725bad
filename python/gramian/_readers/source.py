"""What a fit needs of its data, wherever the rows are."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import TypeVar

from tqdm import tqdm

from gramian._engines.engine import Pass
from gramian._engines.local import Local
from gramian._readers.options import ReadOptions
from gramian._readers.records import Kind, Records, has_column

T = TypeVar("T")

# Seconds of work before a bar appears unasked.
_PROGRESS_DELAY = 1.0


class Source(ABC):
    """Rows that can be read in batches."""

    name = "the data"
    repeatable = True
    """False for a stream that can be read only once."""
    in_memory = False
    has_text_files = False
    options = ReadOptions()
    threads = 0
    """As the core counts them: 0 is all."""
    progress: bool | None = None
    """Whether to show a bar; None shows one for long work at a terminal."""

    @abstractmethod
    def header(self, expected: Sequence[str]) -> list[str]:
        """All column names. The `expected` ones help to find the header in a messy file."""

    @abstractmethod
    def kinds(self, names: Sequence[str]) -> dict[str, Kind]:
        """What the named columns hold."""

    @abstractmethod
    def batches(self, kinds: Mapping[str, Kind], *, every_row: bool = False) -> Iterator[Records]:
        """Read columns as the given kinds. Without `every_row`, a file's filler is left out."""

    def batch(self, kinds: Mapping[str, Kind]) -> Records:
        """All rows at once, for a source that is `in_memory`."""
        raise NotImplementedError

    def afresh(self) -> Source:
        """The data as it is now, since a frame can be changed in place after it was read."""
        return self

    def offers(self, name: str, others: Sequence[str]) -> bool:
        """Whether `batches` can give a column that the data need not have, beside these others."""
        return has_column(name, others, self.header([*others, name]))

    def zones(self, names: Sequence[str]) -> dict[str, str]:
        """The time zones of those columns whose type has one."""
        return {}

    def coded(self, names: Sequence[str]) -> list[str]:
        """Those columns of labels that stand for numbers, as in Stata, and can be read as such."""
        return []

    def check_repeatable(self, needed_by: str) -> None:
        if not self.repeatable:
            raise ValueError(
                f"{needed_by} needs another pass over the rows, but a stream can be read only"
                " once; pass a frame, or write the stream to a Parquet file and pass that"
            )

    def scan(self, kinds: Mapping[str, Kind], *, every_row: bool = False) -> Pass[Records]:
        """A pass over these columns."""
        read = (
            partial(self.batches, kinds, every_row=True)
            if every_row
            else partial(self._shown, kinds)
        )
        return Pass(Local(read, self.threads), lambda records: [records])

    def reduce(
        self,
        kinds: Mapping[str, Kind],
        summarise: Callable[[Records], T],
        merge: Callable[[T, T], T],
    ) -> T:
        return self.scan(kinds).reduce(summarise, merge)

    def _shown(self, kinds: Mapping[str, Kind]) -> Iterator[Records]:
        """The batches, counted by a progress bar. There must be some."""
        rows, shown = None, self.progress
        if shown is None:
            shown = getattr(sys.stderr, "isatty", lambda: True)()
        delay = 0 if self.progress else _PROGRESS_DELAY
        bar = tqdm(unit=" rows", unit_scale=True, leave=False, delay=delay) if shown else None
        with nullcontext() if bar is None else bar:
            for records in self.batches(kinds):
                rows = records.rows
                if bar is not None:
                    bar.update(rows)
                yield records
        if rows is None:
            raise ValueError(f"{self.name} has no rows")
