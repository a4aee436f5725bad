"""Rows in this process: one partition in memory, or a file's batches as they are read."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from gramian import _core
from gramian._engines.engine import Engine, T, end_to_end, merge_in_order

# More keep more cores busy, and each holds a partition and its sums.
_MAX_IN_WORK = 4


class Local(Engine):
    def __init__(self, partitions: Callable[[], Iterable[Any]], threads: int = 1) -> None:
        """`partitions` is called for each pass. With several `threads`, or 0 for all, tasks run
        while the next partition is read."""
        self._partitions, self._threads = partitions, threads

    def __iter__(self) -> Iterator[Any]:
        return iter(self._partitions())

    def reduce(self, task: Callable[[Any], T], merge: Callable[[T, T], T]) -> T | None:
        return merge_in_order(self.results(task), merge)

    def map(self, task: Callable[[Any], Any], shape: tuple[int, ...]) -> Any:
        return end_to_end(self.results(task), shape)

    def results(self, task: Callable[[Any], T]) -> Iterator[T]:
        """Each partition's, in order."""
        workers = min(self._threads or _core.default_threads(), _MAX_IN_WORK)
        if workers == 1:
            return map(task, self._partitions())
        partitions = iter(self)
        first = deque(islice(partitions, 2))  # A single partition is not worth starting threads.
        several = len(first) > 1
        partitions = chain((first.popleft() for _ in range(len(first))), partitions)
        return _map_ahead(task, partitions, workers) if several else map(task, partitions)


def _map_ahead(task: Callable[[Any], T], partitions: Iterator[Any], workers: int) -> Iterator[T]:
    """As `map`, with a few tasks in work at a time."""
    from concurrent.futures import Future, ThreadPoolExecutor

    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[T]] = deque()
        for partition in partitions:
            pending.append(pool.submit(task, partition))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
