"""Labels are equal as Python's values are, whatever holds them and however they are batched."""

import pickle
import tracemalloc
from datetime import date, datetime, timezone
from decimal import Decimal
from functools import reduce

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from gramian import Regressor, fit_groups
from gramian._data.label_table import LabelTable, union
from gramian._data.labels import combinations, recoded, to_labels

BIG = 2**53
DAY = datetime(2024, 1, 1)


def partition(codes):
    """Codes renumbered in their order of appearance."""
    seen = {-1: -1}
    return [seen.setdefault(code, len(seen) - 1) for code in np.asarray(codes).tolist()]


def expected(values):
    seen = {None: -1}
    return [seen.setdefault(value, len(seen) - 1) for value in values]


HOLDERS = {
    "objects": lambda values: np.array(values, object),
    "masked": lambda values: np.ma.array(
        [values[0] if v is None else v for v in values], mask=[v is None for v in values]
    ),
    "pandas": lambda values: pd.Series(values, dtype=object),
    "nullable": lambda values: pd.Series(pd.array(values)),
    "arrow-backed": lambda values: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values))),
    "categorical": lambda values: pd.Series(values, dtype=object).astype("category"),
    "polars": pl.Series,
    "arrow": pa.array,
    "sliced": lambda values: pa.array(values[::-1] + values)[len(values) :],
    "chunked": lambda values: pa.chunked_array([values[:2], values[2:]], pa.array(values).type),
    "dictionary": lambda values: pa.array(values).dictionary_encode(),
    "repeating": lambda values: pa.DictionaryArray.from_arrays(np.arange(len(values)), values),
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(
    "values",
    [
        [3, -1, None, 3, 5, -1],
        [BIG, BIG + 1, None, -(2**63), BIG, 2**63 - 1],
        [0.0, -0.0, None, 1.5, float("inf"), 1.5],
        [True, False, None, True],
        ["b", "", None, "b ", "é", "b", "a long label, 1", "a long label, 2", "a long label, 1"],
        [DAY, DAY.replace(microsecond=1), None, DAY],
    ],
)
def test_every_holder_gives_the_same_labels(holder, values):
    labels = to_labels(HOLDERS[holder](values))
    assert partition(labels.codes) == expected(values)
    assert len(labels.used().values) == len(set(values)) - 1


@pytest.mark.skipif(not hasattr(np, "strings"), reason="needs NumPy 2")
@pytest.mark.parametrize("longest", ["é", "é" * 100])
def test_numpy_strings_of_any_length(longest):
    values = ["b", "", "b\0", "b.", "b ", longest, "b", "\0", longest]
    labels = to_labels(np.array(values, "T"))
    assert partition(labels.codes) == expected(values)
    assert labels.names == list(dict.fromkeys(values))
    assert len(union([labels.values, pa.array(["b", "c"])])[0]) == len(labels.values) + 1
    gaps = np.array(["a", None, "a"], np.dtypes.StringDType(na_object=None))
    assert to_labels(gaps).codes.tolist() == [0, -1, 0]


def test_zoned_times_are_clusters_by_their_moment(rng):
    hours = rng.integers(0, 6, 200)  # Clocks go back, so that two of them read alike.
    times = pd.Series(pd.Timestamp("2024-10-27", tz="Europe/Oslo") + pd.to_timedelta(hours, "h"))
    X, y = rng.normal(size=(200, 2)), rng.normal(size=200)
    model = Regressor().fit(X, y)
    by_time, by_hour = (model.summary(X, y, cluster=keys).std_err for keys in (times, hours))
    assert (by_time == by_hour).all()
    assert list(fit_groups(X, y, times).n) == list(np.bincount(hours))


@pytest.mark.parametrize("holder", ["objects", "pandas"])
def test_mixed_objects_are_equal_as_in_python(holder):
    values = [1, "1", 1.0, True, Decimal(1), "True", None, 2**70, 2**70 + 1, float(2**70)]
    assert partition(to_labels(HOLDERS[holder](values)).codes) == expected(values)


@pytest.mark.parametrize("dtype", [*"bBhHiIqQ", ">i4"])
def test_integers_at_the_ends_of_their_type(dtype):
    least, most = np.iinfo(np.dtype(dtype)).min, np.iinfo(np.dtype(dtype)).max
    for values in ([least, most, least + 1] * 30, [most, most - 2] * 30, [least, least + 1] * 30):
        labels = to_labels(np.array(values, dtype))
        assert labels.values[labels.codes].tolist() == values


def test_a_rare_integer_is_not_missed():
    values = np.zeros(10_000, int)
    values[[1, 7777]] = 1, 3
    labels = to_labels(values)
    assert labels.values.tolist() == [0, 1, 3] and (labels.values[labels.codes] == values).all()


def test_nan_and_nat_are_missing_and_zero_has_no_sign():
    for column in (np.array([-0.0, np.nan, -np.nan]), pa.array([-0.0, np.nan, None])):
        labels = to_labels(column)
        assert (labels.codes.tolist(), labels.names) == ([0, -1, -1], ["0"])
    assert to_labels(np.array(["NaT", "2024"], "M8[s]")).codes.tolist() == [-1, 0]


def test_a_declared_order_survives_a_gap_in_the_dictionary():
    labels = to_labels(pa.DictionaryArray.from_arrays([2, 1, 0], [7, None, 5, 6], ordered=True))
    assert (labels.codes.tolist(), labels.names, labels.ordered) == ([1, -1, 0], list("756"), True)


def zoned(unit, zone):
    return pa.array([DAY.replace(tzinfo=timezone.utc)], pa.timestamp(unit, zone))


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (np.array([1, 2], np.int8), np.array([2.0, 2.5]), [0, 1, 1, 2]),
        (np.array([BIG, BIG + 1]), np.array([float(BIG)]), [0, 1, 0]),
        (np.array([BIG, BIG + 1]), np.array([float(BIG), 0.5]), [0, 1, 0, 2]),
        (np.array([-1, 5]), np.array([2**64 - 1, 5], np.uint64), [0, 1, 2, 1]),
        (np.array([True, False]), pa.array([1, 2]), [0, 1, 0, 2]),
        (np.array([0.1, 0.5], np.float32), np.array([0.1, 0.5]), [0, 1, 2, 1]),
        (np.array(["a", "ab"]), np.array(["abc", "a"]), [0, 1, 2, 0]),
        (np.array(["1", 2], object), np.array([1, 2]), [0, 1, 2, 1]),
        (np.array(["a", 1], object), pa.array(["1", "a"]), [0, 1, 2, 0]),
        (pa.array(["1", "01"]), pa.array([1.0, 2.0]), [0, 1, 0, 2]),
        (pa.array(["a", "b"]), pa.array(["b", "c"], pa.string_view()), [0, 1, 1, 2]),
        (pa.array([Decimal("1.50")]), pa.array([Decimal("1.5")]), [0, 0]),
        (zoned("s", "UTC"), zoned("ns", "Asia/Tokyo"), [0, 0]),
        (
            pa.array([date(2024, 1, 1), date(9999, 1, 1)]),
            pa.array([DAY], "timestamp[ns]"),
            [0, 1, 0],
        ),
        (np.array([0], "M8[ns]"), np.array([0]), [0, 1]),
        (pa.nulls(1), pa.array([4]), [-1, 0]),
    ],
)
def test_batches_of_different_types_meet_exactly(first, second, same):
    parts = to_labels(first), to_labels(second)
    _, places = union([part.values for part in parts])
    assert (
        partition(
            np.concatenate([recoded(p.codes, new) for p, new in zip(parts, places, strict=True)])
        )
        == same
    )
    table = LabelTable.of(parts[0]).merged(LabelTable.of(parts[1]))
    assert partition(np.concatenate([table.codes(part) for part in parts])) == same
    known = LabelTable.of(parts[0]).codes(parts[1]) >= 0
    assert known.tolist() == [code in same[: len(first)] for code in same[len(first) :]]


@pytest.mark.parametrize(
    "spell",
    [lambda k: k - 300, lambda k: k << 40, lambda k: k / 4, lambda k: "k" * (k % 19) + str(k)],
)
def test_a_table_gives_later_batches_its_codes(spell, rng):
    batches = [[spell(k) for k in rng.integers(0, 3000, 2000).tolist()] for _ in range(4)]
    labels = [to_labels(pa.array(batch)) for batch in batches]
    table = reduce(LabelTable.merged, map(LabelTable.of, labels[:3]))
    places = {value: k for k, value in enumerate(table.values.to_pylist())}
    assert places.keys() == {*batches[0], *batches[1], *batches[2]} and len(table) == len(places)
    for searched in (table, pickle.loads(pickle.dumps(table))):
        assert searched.codes(labels[3]).tolist() == [places.get(v, -1) for v in batches[3]]


def test_combinations_of_many_wide_columns(rng):
    columns = rng.integers(0, 5000, (8, 2000))[:, rng.integers(0, 2000, 3000)]
    codes, cells = combinations(list(map(to_labels, columns)))
    assert partition(codes) == expected(list(map(tuple, columns.T.tolist())))
    assert (np.array([cell[codes] for cell in cells]) == columns).all()


@pytest.mark.parametrize(
    "holder", [lambda a: a, pl.Series, lambda a: a.to_pandas(types_mapper=pd.ArrowDtype)]
)
@pytest.mark.parametrize("dtype", ["int64", "string"])
def test_no_python_object_is_made_for_a_level(holder, dtype):
    """An integer would take 32 bytes more, and a string over 50."""
    rows = 100_000
    column = holder(pa.array(np.arange(rows) * 1000).cast(dtype))
    to_labels(column[:5])
    tracemalloc.start()
    values, _ = union([to_labels(column).values] * 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(values) == rows and peak < 56 * rows
