"""What a fit needs of its data, wherever the rows are."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from tqdm import tqdm

from gramian import _core
from gramian._data.design import Floats
from gramian._readers.records import Kind, Records

T = TypeVar("T")

# Seconds of work before a bar appears unasked.
_PROGRESS_DELAY = 1.0
# More keep more cores busy, and each holds a batch and its sums.
_MAX_BATCHES_IN_WORK = 4


def _map_ahead(
    summarise: Callable[[Records], T], batches: Iterator[Records], threads: int
) -> Iterator[tuple[int, T]]:
    """Each batch's row count and summary, in order, with a few batches in work at a time."""
    workers = min(threads or _core.default_threads(), _MAX_BATCHES_IN_WORK)
    if workers == 1:
        yield from ((batch.rows, summarise(batch)) for batch in batches)
        return
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[tuple[int, Future[T]]] = deque()
        for batch in batches:
            pending.append((batch.rows, pool.submit(summarise, batch)))
            if len(pending) > workers:
                rows, future = pending.popleft()
                yield rows, future.result()
        yield from ((rows, future.result()) for rows, future in pending)


class Source(ABC):
    """Rows that can be read in batches."""

    name = "the data"
    repeatable = True
    """False for a stream that can be read only once."""
    in_memory = False
    has_text_files = False
    has_workers = False
    """Whether Dask shares out the work, and with it the cores."""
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

    def check_repeatable(self, needed_by: str) -> None:
        if not self.repeatable:
            raise ValueError(
                f"{needed_by} needs another pass over the rows, but a stream can be read only"
                " once; pass a frame, or write the stream to a Parquet file and pass that"
            )

    def reduce(
        self,
        kinds: Mapping[str, Kind],
        summarise: Callable[[Records], T],
        merge: Callable[[T, T], T],
    ) -> T:
        """One pass: summarise the batches and merge the summaries in order."""
        total = self._reduce(kinds, summarise, merge)
        if total is None:
            raise ValueError(f"{self.name} has no rows")
        return total

    def map(
        self,
        kinds: Mapping[str, Kind],
        function: Callable[[Records], Floats],
        shape: tuple[int, ...],
    ) -> Any:
        """An array with the function's result, of this shape, for every row."""
        pieces = _map_ahead(function, self.batches(kinds, every_row=True), self.threads)
        return np.concatenate([np.empty((0, *shape)), *(piece for _, piece in pieces)])

    def _reduce(
        self,
        kinds: Mapping[str, Kind],
        summarise: Callable[[Records], T],
        merge: Callable[[T, T], T],
    ) -> T | None:
        total = None
        with tqdm(
            unit=" rows",
            unit_scale=True,
            leave=False,
            disable=None if self.progress is None else not self.progress,
            delay=0 if self.progress else _PROGRESS_DELAY,
        ) as bar:
            for rows, part in _map_ahead(summarise, self.batches(kinds), self.threads):
                total = part if total is None else merge(total, part)
                bar.update(rows)
        return total
