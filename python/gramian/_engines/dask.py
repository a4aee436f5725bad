"""Work on Dask arrays and frames, partition by partition, with only small results sent back."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.array.dispatch import concatenate_lookup
from dask.base import tokenize
from dask.core import get_deps
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.optimization import cull
from dask.task_spec import Alias, GraphNode, Task
from dask.utils import ensure_dict

from gramian._engines.engine import RemoteEngine, T
from gramian._errors import BadRow

# Trades the scheduler's cost a task against the results that one worker holds at once.
_FAN_IN = 8
# A partition that takes more tasks than this is worth spreading over the workers.
_MAX_FUSED = 32
# Steps that leave a partition's rows in the order in which they happened to arrive.
_SHUFFLES = ("diskshuffle", "p2pshuffle", "hashjoinp2p")


class Dask(RemoteEngine):
    """X's partitions, with the other inputs cut to match. Those may be in memory too."""

    def __init__(self, X: Any, beside: Mapping[str, Any]) -> None:
        self._X, self._beside = X, beside

    def __iter__(self) -> Iterator[Any]:
        return ((partition.compute(),) for partition in _partitions(_whole_rows(self._X)))

    def specimen(self) -> Any:
        return None if isinstance(self._X, da.Array) else self._X._meta_nonempty

    def select(self, columns: Sequence[int]) -> Dask:
        return Dask(self._X[list(self._X.columns[columns])], self._beside)

    def reduce(self, task: Callable[[Any], T], merge: Callable[[T, T], T]) -> T:
        """Each partition is computed once, unless lengths have to be counted first."""
        roles = ["X", *self._beside]
        inputs = [_whole_rows(data) for data in (self._X, *self._beside.values())]
        _check_one_order(inputs, roles)
        numbered = partial(_apply, task)
        if _look_aligned(inputs):
            try:
                return _tree_reduce(_map_aligned(numbered, inputs), merge)
            except _Misaligned:
                pass
        return _tree_reduce(_map_recut(numbered, inputs, roles), merge)

    def map(self, task: Callable[[Any], Any], shape: tuple[int, ...]) -> Any:
        if any(map(_has_rows, self._beside.values())):
            raise TypeError(
                f"beside a Dask X, {' and '.join(self._beside)} must be one number here"
            )
        X, of_rows = _whole_rows(self._X), partial(_apply_beside, task, [*self._beside.values()])
        # A trial on no rows refuses wrong columns now, and not when the result is computed.
        if not isinstance(X, da.Array):
            return X.map_partitions(of_rows, meta=of_rows(X._meta), enforce_metadata=False)
        empty = of_rows(np.empty((0, *X.shape[1:])))
        new_axes = dict(zip("kl", shape, strict=False))
        axes, of_blocks = "i" + "".join(new_axes), partial(_apply_to_blocks, of_rows)
        return da.blockwise(
            of_blocks, axes, X, "ij", new_axes=new_axes, meta=empty, token="gramian"
        )


def _tree_reduce(results: Sequence[Any], merge: Callable[[T, T], T]) -> T:
    """Computes delayed values and merges them in their order, which fixes the result's bits."""
    # Fusing drops annotations, and this is the setting by which users keep them.
    if dask.config.get("optimization.fuse.active", None) is not False:
        results = _fused(results)
    merge_all = dask.delayed(partial(reduce, merge), name="merge")
    while len(results) > 1:
        groups = range(0, len(results), _FAN_IN)
        results = [merge_all(list(results[first : first + _FAN_IN])) for first in groups]
    total: T = results[0].compute()
    return total


def _check_one_order(inputs: list[Any], roles: list[str]) -> None:
    """Rows pair up by position only if all inputs get their order from the very same shuffles."""
    rowed = {role: data for role, data in zip(roles, inputs, strict=True) if _has_rows(data)}
    if len(rowed) == 1 or "dask.dataframe" not in sys.modules:
        return
    shuffles = {role: _shuffles(data) for role, data in rowed.items()}
    for role in rowed:
        if shuffles[role] != shuffles["X"]:
            raise ValueError(
                f"Dask would shuffle the rows of X and of {role} separately, so they would not pair"
                " up; pass columns of one frame, without .values, or persist() the frame first"
            )


def _shuffles(data: Any) -> set[str]:
    keys = data.__dask_graph__() if dask.is_dask_collection(data) else ()
    names = {str(key[0] if isinstance(key, tuple) else key) for key in keys}
    pending = any("barrier-" in name for name in names)  # A persisted shuffle has none left.
    return {name for name in names if pending and name.startswith(_SHUFFLES)}


class _Misaligned(Exception):
    """Partitions of unknown lengths turned out not to pair up."""


def _apply(task: Callable[[Any], T], number: Any, *parts: Any) -> T:
    if len({part.shape[0] for part in parts if np.ndim(part)}) > 1:
        raise _Misaligned
    try:
        return task(parts)
    except BadRow as error:
        raise BadRow(f"in partition {np.ravel(number)[0]}, {error}") from None


def _apply_beside(task: Callable[[Any], T], constants: list[Any], rows: Any) -> T:
    return task((rows, *constants))


def _apply_to_blocks(task: Callable[..., T], *parts: Any) -> T:
    """A matrix comes as a list of its one block, which `concatenate=True` would copy."""
    return task(*(part[0] if isinstance(part, list) else part for part in parts))


def _apply_to_frames(task: Callable[..., T], *parts: Any, partition_info: Any = None) -> T:
    return task(partition_info["number"], *parts)


def _fused(results: Sequence[Any]) -> list[Any]:
    """Joins each result with the tasks that serve it alone, so that their rows stay on one worker.

    Dask fuses only chains, and X and y cut from one source are not a chain.
    """
    keys = [result.key for result in results]
    graphs = {id(result.dask): result.dask for result in results}
    graph, _ = cull(ensure_dict(HighLevelGraph.merge(*graphs.values())), keys)
    needs, serves = get_deps(graph)
    for key in keys:
        private = [key]
        for member in private:
            private += [
                needed
                for needed in needs[member] - set(private)
                if isinstance(graph[needed], Task | Alias) and serves[needed] <= set(private)
            ]
            if len(private) > _MAX_FUSED:
                break
        else:
            if all(getattr(graph[member], "key", None) == member for member in private):
                graph[key] = GraphNode.fuse(*map(graph.pop, private), key=key)
    name = f"gramian-{tokenize(keys)}"
    layered = HighLevelGraph.from_collections(name, graph)
    return [Delayed(key, layered, layer=name) for key in keys]


def _whole_rows(data: Any) -> Any:
    if isinstance(data, list | tuple):
        return np.asarray(data)
    if not isinstance(data, da.Array):
        return data
    if data.ndim not in (1, 2):
        raise ValueError(f"a Dask array must have one or two dimensions, not shape {data.shape}")
    if data.ndim == 2 and math.isnan(data.shape[1]):
        return data.copy().compute_chunk_sizes().rechunk({1: -1})
    return data.rechunk({1: -1}) if data.ndim == 2 else data


def _has_rows(data: Any) -> bool:
    return dask.is_dask_collection(data) or np.ndim(data) > 0


def _known_lengths(data: Any) -> tuple[int, ...] | None:
    if not dask.is_dask_collection(data):
        return (data.shape[0],)
    known = isinstance(data, da.Array) and not math.isnan(data.shape[0])
    return tuple(data.chunks[0]) if known else None


def _look_aligned(inputs: list[Any]) -> bool:
    rowed = [data for data in inputs if _has_rows(data)]
    return (
        all(map(dask.is_dask_collection, rowed))
        and len({data.npartitions for data in rowed}) == 1
        and len({_known_lengths(data) for data in rowed} - {None}) <= 1
    )


def _map_aligned(task: Callable[..., Any], inputs: list[Any]) -> list[Any]:
    """Dask's own maps let it fuse the reading of a partition with the task, on one worker."""
    arrays = [isinstance(data, da.Array) for data in inputs if _has_rows(data)]
    X = inputs[0]
    if all(arrays):
        numbers = da.arange(X.npartitions, chunks=1)
        indexed = [(data, "ijk"[: data.ndim] if _has_rows(data) else None) for data in inputs]
        arguments = [item for pair in indexed for item in pair]
        mapped = da.blockwise(
            partial(_apply_to_blocks, task),
            "i",
            numbers,
            "i",
            *arguments,
            align_arrays=False,
            token="gramian",
            meta=np.empty(0, object),
        )
        return list(mapped.to_delayed())
    if not any(arrays):
        mapped = X.map_partitions(
            partial(_apply_to_frames, task),
            *inputs[1:],
            meta=(None, object),
            enforce_metadata=False,
            transform_divisions=False,
            align_dataframes=False,
        )
        return list(mapped.to_delayed())
    columns = [_partitions(data) if _has_rows(data) else [data] * X.npartitions for data in inputs]
    return _map_delayed(task, columns)


def _map_recut(task: Callable[..., Any], inputs: list[Any], roles: list[str]) -> list[Any]:
    """Cuts the other inputs where X is cut."""
    rowed = {role: data for role, data in zip(roles, inputs, strict=True) if _has_rows(data)}
    partitions = {role: _partitions(data) for role, data in rowed.items()}
    (lengths,) = dask.compute(
        {
            role: _known_lengths(data) or [part.shape[0] for part in partitions[role]]
            for role, data in rowed.items()
        }
    )
    for role in rowed:
        if sum(lengths[role]) != sum(lengths["X"]):
            raise ValueError(f"X has {sum(lengths['X'])} rows, but {role} has {sum(lengths[role])}")
    columns = [
        _recut(partitions[role], lengths[role], lengths["X"])
        if role in rowed
        else [data] * len(lengths["X"])
        for role, data in zip(roles, inputs, strict=True)
    ]
    return _map_delayed(task, columns)


def _map_delayed(task: Callable[..., Any], columns: list[list[Any]]) -> list[Any]:
    delayed = dask.delayed(task, name="gramian")
    return [delayed(number, *parts) for number, parts in enumerate(zip(*columns, strict=True))]


def _partitions(data: Any) -> list[Any]:
    if not dask.is_dask_collection(data):
        return [data]
    # Optimised apart, inputs that come from one source would each compute it.
    partitions = data.to_delayed(optimize_graph=False)
    return list(partitions.ravel() if isinstance(data, da.Array) else partitions)


def _recut(parts: list[Any], lengths: Sequence[int], wanted: Sequence[int]) -> list[Any]:
    if tuple(lengths) == tuple(wanted):
        return parts
    edges = np.array([0, *accumulate(lengths)])
    cut = dask.delayed(_cut) if dask.is_dask_collection(parts[0]) else _cut
    result = []
    for start, stop in pairwise([0, *accumulate(wanted)]):
        first = min(int(np.searchsorted(edges, start, "right")), len(parts)) - 1
        last = max(int(np.searchsorted(edges, stop, "left")), first + 1)
        pieces = [
            cut(parts[k], max(start - int(edges[k]), 0), stop - int(edges[k]))
            for k in range(first, last)
        ]
        result.append(pieces[0] if len(pieces) == 1 else dask.delayed(_joined)(pieces))
    return result


def _cut(part: Any, start: int, stop: int) -> Any:
    return getattr(part, "iloc", part)[start:stop]


def _joined(pieces: list[Any]) -> Any:
    if hasattr(pieces[0], "iloc"):
        import pandas

        return pandas.concat(pieces)
    return concatenate_lookup.dispatch(type(pieces[0]))(pieces)
