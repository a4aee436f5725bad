"""Work on a Spark frame where it lies. Only the DataFrame API is used, so Spark Connect works."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial
from itertools import chain, groupby
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from pyspark import TaskContext, cloudpickle
from pyspark.sql import functions, types
from pyspark.sql.pandas.types import to_arrow_type

from gramian import _core
from gramian._engines.engine import RemoteEngine, T, merge_in_order

_Stage: TypeAlias = Callable[[Iterator[pa.RecordBatch]], Iterator[pa.RecordBatch]]

# Partitions whose results one task merges. Fewer share that work out, and leave more to the root.
_FAN_IN = 32
_RESULTS = "place long, result binary"
_NOT_INSTALLED = (
    f"a Spark worker does not have gramian {_core.version} with its tables extra; install it in"
    " the Python of every executor, as docs/scaling.md shows"
)


class _Result(NamedTuple):
    """Of some partitions. A refusal travels as a value, so that Spark neither tries the task again
    nor wraps the error in one of its own."""

    value: Any
    checksum: int = 0
    """The sum of the rows' hashes, which depends on neither their order nor their partitions."""
    refusal: Exception | None = None

    @property
    def nbytes(self) -> int:
        return getattr(self.value, "nbytes", 0)


class Spark(RemoteEngine):
    """A partition is a stream of Arrow batches, or a table of some of its rows."""

    def __init__(
        self,
        frame: Any,
        columns: Sequence[int] | None = None,
        checksums: dict[tuple[int, ...], int] | None = None,
    ) -> None:
        if frame.isStreaming:
            raise TypeError("a Spark stream has no end; fit each of its batches, in foreachBatch")
        self._frame = frame
        self._columns = tuple(range(len(frame.columns)) if columns is None else columns)
        self._names = [frame.columns[j] for j in self._columns]
        self._checksums = {} if checksums is None else checksums
        self._result = "prediction"
        self._holds: Callable[[Any], Any] | None = None

    def specimen(self) -> Any:
        zone = self._frame.sparkSession.conf.get("spark.sql.session.timeZone")
        fields = [(field.name, _arrow_type(field.dataType, zone)) for field in self._frame.schema]
        return pa.RecordBatchReader.from_batches(pa.schema(fields), [])

    def select(self, columns: Sequence[int]) -> Spark:
        return Spark(self._frame, [self._columns[j] for j in columns], self._checksums)

    def naming(self, name: str) -> Spark:
        named = copy(self)
        named._result = name
        return named

    def keeping(self, holds: Callable[[Any], Any]) -> Spark:
        subset = copy(self)
        subset._holds = holds
        return subset

    def __iter__(self) -> Iterator[Any]:
        packed = self._in_use().mapInArrow(_on_worker(partial(_pack, self._names)), _RESULTS)
        return ((pickle.loads(row.result),) for row in packed.toLocalIterator())

    def reduce(self, task: Callable[[Any], T], merge: Callable[[T, T], T]) -> T | None:
        """A tree of two levels, whose root alone reaches the driver. The frame is not asked for its
        number of partitions, since the DataFrame API could only tell by computing it."""
        rows, place = self._in_use(), functions.col("place")
        rows = rows.select("*", functions.xxhash64(*rows.columns).alias("hash"))
        results = rows.mapInArrow(_on_worker(partial(_summarise, task, self._names)), _RESULTS)
        results = results.repartition(functions.floor(place / _FAN_IN)).sortWithinPartitions(place)
        results = results.mapInArrow(_on_worker(partial(_merge_runs, merge, _FAN_IN)), _RESULTS)
        results = results.repartition(1).sortWithinPartitions(place)
        results = results.mapInArrow(_on_worker(partial(_merge_runs, merge, 2**62)), _RESULTS)
        try:
            found = results.collect()
        except Exception as error:  # Its class depends on the kind of session.
            if _NOT_INSTALLED in str(error):
                raise ImportError(_NOT_INSTALLED) from None
            raise
        total = pickle.loads(found[0].result) if found else _Result(None)
        if total.refusal is not None:
            raise total.refusal
        if self._checksums.setdefault(self._columns, total.checksum) != total.checksum:
            raise ValueError(
                "the Spark frame gave other rows when it was read again; fix its rows first, with"
                " frame.localCheckpoint() or by writing them to a table"
            )
        value: T | None = total.value
        return value

    def map(self, task: Callable[[Any], Any], shape: tuple[int, ...]) -> Any:
        """The frame with the results as further columns, null where they are NaN."""
        names = ["lower", "upper"] if shape else [self._result]
        if taken := [column for column in self._frame.columns if column.lower() in names]:
            raise ValueError(f"the frame already has a column {taken[0]!r}; drop or rename it")
        added = [types.StructField(name, types.DoubleType()) for name in names]
        append = partial(_append, task, self._holds, self._frame.columns, self._columns, names)
        stage = _on_worker(append)
        return self._numbered().mapInArrow(stage, types.StructType([*self._frame.schema, *added]))

    def _numbered(self) -> Any:
        """The frame with numbers for names, since `mapInArrow` fails on a name that has a dot."""
        return self._frame.toDF(*map(str, range(len(self._frame.columns))))

    def _in_use(self) -> Any:
        return self._numbered().select(*map(str, self._columns))


def _arrow_type(dtype: Any, zone: str) -> pa.DataType:
    if isinstance(dtype, types.TimestampType):
        return pa.timestamp("us", zone)
    try:
        return to_arrow_type(dtype)
    except TypeError:  # A formula refuses a nested column, but only if it uses it.
        return pa.struct([])


def _on_worker(stage: _Stage) -> _Stage:
    """A function that a worker can unpickle without gramian, and so can say that it lacks it."""
    pickled, version, message = cloudpickle.dumps(stage), _core.version, _NOT_INSTALLED

    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        try:
            if __import__("gramian").__version__ != version:
                raise ImportError
            loaded: _Stage = pickle.loads(pickled)
        except ImportError as error:
            raise ImportError(message) from error
        return loaded(batches)

    return run


def _row(place: int, result: Any) -> pa.RecordBatch:
    return pa.record_batch({"place": [place], "result": [cloudpickle.dumps(result)]})


def _pack(names: list[str], batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    return (_row(0, pa.table(batch.columns, names)) for batch in batches)


def _summarise(
    task: Callable[[Any], Any], names: list[str], batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """The batches' last column holds the rows' hashes."""
    if (first := next(batches, None)) is None:
        return
    schema, checksum = pa.record_batch(first.columns[:-1], names).schema, 0

    def rows() -> Iterator[pa.RecordBatch]:
        nonlocal checksum
        for batch in chain([first], batches):
            checksum += int(batch.columns[-1].to_numpy().sum())
            yield pa.record_batch(batch.columns[:-1], names)

    try:
        value = task((pa.RecordBatchReader.from_batches(schema, rows()),))
        result = _Result(value, checksum % 2**64)
    except (ValueError, TypeError) as error:
        result = _Result(None, refusal=error)
        for _ in batches:  # Spark expects its input to be read to the end.
            pass
    yield _row(TaskContext.get().partitionId(), result)


def _merge_runs(
    merge: Callable[[Any, Any], Any], length: int, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """One result for each run of `length` places. The places come in order."""

    def merged(first: _Result, second: _Result) -> _Result:
        if first.refusal or second.refusal:
            return first if first.refusal else second
        try:
            value = merge(first.value, second.value)
        except ValueError as error:
            return _Result(None, refusal=error)
        return _Result(value, (first.checksum + second.checksum) % 2**64)

    rows = (row for batch in batches for row in zip(*batch.columns, strict=True))
    for run, members in groupby(rows, lambda row: row[0].as_py() // length):
        results = (pickle.loads(row[1].as_buffer()) for row in members)
        yield _row(run, merge_in_order(results, merged))


def _append(
    task: Callable[[Any], Any],
    holds: Callable[[Any], Any] | None,
    names: list[str],
    used: Sequence[int],
    added: list[str],
    batches: Iterator[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        partition = (pa.table(batch.columns, names).select(used),)
        values = task(partition)
        rows = batch if holds is None else batch.filter(holds(partition))
        columns = (pa.array(v, mask=np.isnan(v)) for v in values.reshape(-1, len(added)).T)
        yield pa.record_batch([*rows.columns, *columns], names + added)
