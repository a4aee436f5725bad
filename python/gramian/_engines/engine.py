"""The two things that can be done with rows, wherever they lie: `reduce` and `map`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np

P = TypeVar("P")
T = TypeVar("T")

# Parts are joined when together they are this many times the largest. More saves time.
_WAITING = 4


class Engine(ABC):
    """Runs a task on each partition of some rows. A task may be run twice, so neither it nor
    `merge` may change its arguments."""

    remote = False
    """Whether workers run the tasks. They share out the cores, so a task takes one thread."""

    @abstractmethod
    def __iter__(self) -> Iterator[Any]:
        """The partitions in order, brought to this process."""

    @abstractmethod
    def reduce(self, task: Callable[[Any], T], merge: Callable[[T, T], T]) -> T | None:
        """The tasks' results, merged in the partitions' order. None if there are no partitions."""

    @abstractmethod
    def map(self, task: Callable[[Any], Any], shape: tuple[int, ...]) -> Any:
        """The tasks' results end to end, lazily if remote. Each has floats of `shape` a row."""

    def naming(self, name: str) -> Engine:
        """The engine whose `map` gives its result this name, if it returns a frame."""
        return self

    def keeping(self, holds: Callable[[Any], Any]) -> Engine:
        """The engine for tasks that skip some rows: `holds` marks the others in a partition. It
        matters where `map` sets its results beside their rows."""
        return self


class RemoteEngine(Engine):
    """Its partitions are tuples: some rows of the data, and the same rows of each other input."""

    remote = True

    @abstractmethod
    def specimen(self) -> Any:
        """A small frame or Arrow stream with the data's columns and types; None for an array."""

    @abstractmethod
    def select(self, columns: Sequence[int]) -> RemoteEngine:
        """The engine of just these columns of a frame."""


class Pass(Generic[P]):
    """A pass over rows, which can be made any number of times. `read` turns each of the engine's
    partitions into the pieces that the functions of `reduce` and `map` are given. `no_rows` is
    raised if there are none to reduce, by a pass that knows why."""

    def __init__(
        self, engine: Engine, read: Callable[[Any], Iterable[P]], no_rows: ValueError | None = None
    ) -> None:
        self.engine, self.read, self.no_rows = engine, read, no_rows

    def __iter__(self) -> Iterator[P]:
        return (piece for partition in self.engine for piece in self.read(partition))

    def converted(self, convert: Callable[[P], T]) -> Pass[T]:
        read = self.read
        return Pass(self.engine, lambda partition: map(convert, read(partition)), self.no_rows)

    def reduce(self, summarise: Callable[[P], T], merge: Callable[[T, T], T]) -> T:
        """The merged summaries of all pieces. `merge` must leave its arguments as they are."""
        task = partial(_reduce_partition, self.read, summarise, merge)
        total: T | None = self.engine.reduce(task, partial(_merge_present, merge))
        if total is None:
            raise self.no_rows or ValueError("the data has no rows")
        return total

    def map(self, function: Callable[[P], Any], shape: tuple[int, ...]) -> Any:
        """The array of the function's results, which are floats of `shape` for each row."""
        return self.engine.map(partial(_map_partition, self.read, function, shape), shape)


def merge_in_order(summaries: Iterable[T], merge: Callable[[T, T], T]) -> T | None:
    """A merge copies its arguments, so a summary that grows with the rows says how large it is, as
    `nbytes`. It then waits for a neighbour of half its size, which keeps all merging to n log n
    and all that wait to twice the largest."""
    waiting: list[T] = []
    for summary in summaries:
        while waiting and getattr(waiting[-1], "nbytes", 0) <= 2 * getattr(summary, "nbytes", 0):
            summary = merge(waiting.pop(), summary)
        waiting.append(summary)
    while len(waiting) > 1:
        waiting[-2:] = [merge(*waiting[-2:])]
    return waiting[0] if waiting else None


def joined_when_due(
    parts: tuple[T, ...], size: Callable[[T], int], join: Callable[[tuple[T, ...]], T]
) -> tuple[T, ...]:
    """Joining goes through every part again, so parts wait until they outweigh the largest."""
    sizes = list(map(size, parts))
    return (join(parts),) if sum(sizes) >= _WAITING * max(sizes) else parts


def end_to_end(arrays: Iterable[Any], shape: tuple[int, ...]) -> Any:
    pieces = list(arrays) or [np.empty((0, *shape))]
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def _reduce_partition(
    read: Callable[[Any], Iterable[P]],
    summarise: Callable[[P], T],
    merge: Callable[[T, T], T],
    partition: Any,
) -> T | None:
    return merge_in_order(map(summarise, read(partition)), merge)


def _merge_present(merge: Callable[[T, T], T], first: T | None, second: T | None) -> T | None:
    """An empty partition has no summary."""
    return second if first is None else first if second is None else merge(first, second)


def _map_partition(
    read: Callable[[Any], Iterable[P]],
    function: Callable[[P], Any],
    shape: tuple[int, ...],
    partition: Any,
) -> Any:
    return end_to_end(map(function, read(partition)), shape)
