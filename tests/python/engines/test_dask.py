"""Dask arrays and frames, on the local scheduler and on worker processes."""

import itertools
import os
import signal
from collections import Counter

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from dask.dataframe.io.parquet.arrow import ArrowDatasetEngine
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import designs
import exact
from gramian import Regressor, _core

X, y = designs.twins(np.random.default_rng(0), 600, 4)
WEIGHTS = np.arange(600) % 3 + 0.5
TABLE = pd.DataFrame(X, columns=list("abcd")).assign(y=y, w=WEIGHTS)
FEATURES = list("abcd")
REFERENCE = exact.Fit(X, y, WEIGHTS)


def array(values, *lengths, columns=-1):
    return da.from_array(values, (lengths, columns)[: values.ndim])


def unknown(values, *lengths):
    known = array(values, *lengths)
    return known[da.ones(len(values), dtype=bool, chunks=(lengths,))]


def frame(values, *lengths):
    edges = np.cumsum([0, *lengths])
    parts = [dask.delayed(values.iloc[a:b]) for a, b in itertools.pairwise(edges)]
    return dd.from_delayed(parts, meta=values.iloc[:0])


def columns_of(table):
    return table[FEATURES], table["y"], table["w"]


INPUTS = {
    "one partition": lambda: (array(X, 600), array(y, 600), array(WEIGHTS, 600)),
    "many partitions": lambda: [array(v, *[6] * 100) for v in (X, y, WEIGHTS)],
    "empty partitions": lambda: [array(v, 0, 1, 0, 599, 0) for v in (X, y, WEIGHTS)],
    "chunked columns": lambda: (array(X, 250, 350, columns=3), array(y, 250, 350), WEIGHTS),
    "differently chunked": lambda: (
        array(X, 0, 250, 0, 350, 0),
        array(y, 100, 0, 100, 400),
        array(WEIGHTS, 600),
    ),
    "unknown sizes": lambda: [unknown(v, 250, 350) for v in (X, y, WEIGHTS)],
    "unknown, different": lambda: (
        unknown(X, 250, 350),
        unknown(y, 9, 591),
        array(WEIGHTS, 1, 599),
    ),
    "in memory": lambda: (array(X, 250, 350), y.tolist(), pd.Series(WEIGHTS)),
    "sparse": lambda: (array(X, 250, 350).map_blocks(scipy.sparse.csr_matrix), y, WEIGHTS),
    "one frame": lambda: columns_of(frame(TABLE, 0, 250, 0, 350)),
    "from pandas": lambda: columns_of(dd.from_pandas(TABLE, npartitions=7)),
    "different frames": lambda: (
        frame(TABLE[FEATURES], 250, 350),
        frame(TABLE["y"], 9, 591),
        dd.from_pandas(TABLE["w"], npartitions=5),
    ),
    "frame and arrays": lambda: (
        frame(TABLE[FEATURES], 250, 350),
        array(y, 250, 350),
        unknown(WEIGHTS, 250, 350),
    ),
    "array and series": lambda: (array(X, 250, 350), frame(TABLE["y"], 100, 200, 300), WEIGHTS),
}


@pytest.mark.parametrize("kind", INPUTS)
def test_any_partitioning_gives_the_exact_answer(kind):
    features, target, weights = INPUTS[kind]()
    model = Regressor().fit(features, target, weights)
    assert REFERENCE.coef_digits(model.coef_) >= 11
    assert model.n_samples_seen_ == 600
    assert hasattr(model, "feature_names_in_") == isinstance(features, dd.DataFrame)
    score = model.score(features, target, weights)
    assert score == pytest.approx(1 - REFERENCE.rss / REFERENCE.tss, rel=1e-9)
    predicted = model.predict(features)
    assert isinstance(predicted, da.Array)
    assert_allclose(predicted.compute(), X @ REFERENCE.coef + REFERENCE.intercept, atol=1e-8)


@pytest.mark.parametrize("make", [array, lambda values, *cuts: frame(pd.DataFrame(values), *cuts)])
def test_several_targets_and_partial_fit(make):
    Y = np.c_[y, X[:, 1] ** 2]
    model = Regressor().fit(make(X[:99], 9, 90), make(Y[:99], 9, 90), 2.0)
    model.partial_fit(make(X[99:], 1, 500), make(Y[99:], 1, 500), 2.0)
    expected = Regressor().fit(X, Y).predict(X)
    predicted = model.predict(make(X, 250, 350))
    assert predicted.shape[1] == 2
    assert_allclose(predicted.compute(), expected, atol=1e-8)


@pytest.mark.parametrize("kind", ["condition 1e9", "drifting", "noise 1e-9", "sorted"])
def test_the_accuracy_promise_holds(rng, kind):
    X, y = designs.HARD[kind](rng, 200_000, 5)
    model = Regressor().fit(da.from_array(X, (20_000, 2)), da.from_array(y, 33_000))
    reference = exact.Fit(X, y)
    assert reference.coef_digits(model.coef_) >= 11
    assert exact.digits(model.summary().sigma, reference.sigma) >= 11


FIRMS = np.arange(600) * 7 % 23
TOWNS = np.array([f"town {row // 50}" for row in range(600)], dtype=object)


@pytest.mark.parametrize("kind", ["empty partitions", "different frames"])
@pytest.mark.parametrize(
    ("cov", "local", "spread"),
    [
        *((cov, None, None) for cov in ["classical", "HC1", "HC3"]),
        ("cluster", TOWNS, TOWNS.tolist()),
        ("cluster", TOWNS, frame(pd.Series(TOWNS).astype("category"), 9, 591)),
        ("cluster", FIRMS, da.concatenate([array(FIRMS[:9], 9), array(FIRMS[9:] * 1.0, 591)])),
        ("cluster", [FIRMS, TOWNS], [array(FIRMS, 300, 300), frame(pd.Series(TOWNS), 9, 591)]),
        ("cluster", [FIRMS, TOWNS], frame(pd.DataFrame({"f": FIRMS, "t": TOWNS}), 9, 591)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_robust_errors_equal_those_in_memory(kind, cov, local, spread):
    inputs = INPUTS[kind]()
    summary = Regressor().fit(*inputs).summary(*inputs, cov=cov, cluster=spread)
    expected = Regressor().fit(X, y, WEIGHTS).summary(X, y, WEIGHTS, cov=cov, cluster=local)
    assert_allclose(summary.std_err, expected.std_err, rtol=1e-7)
    assert_allclose(summary.p_value, expected.p_value, rtol=1e-6)


def test_a_label_is_one_cluster_whatever_type_a_partition_gives_it():
    parts = [pd.Series(FIRMS[:250]), pd.Series(FIRMS[250:] * 1.0, range(250, 600))]
    labels = dd.from_delayed(list(map(dask.delayed, parts)), meta=(None, float), verify_meta=False)
    model = Regressor().fit(X, y)
    summary = model.summary(array(X, 250, 350), y, cluster=labels)
    assert_allclose(summary.std_err, model.summary(X, y, cluster=FIRMS).std_err, rtol=1e-7)


def test_intervals_are_lazy():
    model = Regressor().fit(X, np.c_[y, -y])
    lazy = model.predict_interval(array(X, 250, 0, 350), 0.9)
    assert lazy.shape == (600, 2, 2)
    assert_allclose(lazy.compute(), model.predict_interval(X, 0.9), rtol=1e-12)


computed = Counter()


def counted(part):
    computed[np.asarray(part).flat[0]] += 1
    return part


@pytest.mark.parametrize("kind", ["array", "recut", "frame", "mixed"])
def test_each_partition_is_computed_once_and_predict_computes_none(kind):
    computed.clear()
    if kind in ["array", "recut"]:
        source = array(TABLE.to_numpy(), 200, 200, 200).map_blocks(counted, meta=X[:0])
        features, target = source[:, :4], source[:, 4].rechunk(200 if kind == "array" else 150)
    else:
        source = frame(TABLE, 200, 200, 200).map_partitions(counted, meta=TABLE[:0])
        features, target = (
            source[FEATURES],
            source["y"] if kind == "frame" else array(y, *[200] * 3),
        )
    Regressor().fit(features, target).predict(features)
    assert list(computed.values()) == [1, 1, 1]


def test_only_the_columns_in_use_are_read(tmp_path, monkeypatch):
    dd.from_pandas(TABLE.assign(notes="text"), npartitions=3).to_parquet(tmp_path)
    seen, read = set(), ArrowDatasetEngine.read_partition

    def spy(*arguments, **options):
        partition = read(*arguments, **options)
        seen.update(partition.columns)
        return partition

    monkeypatch.setattr(ArrowDatasetEngine, "read_partition", staticmethod(spy))
    model = Regressor().fit(*columns_of(dd.read_parquet(tmp_path)))
    assert REFERENCE.coef_digits(model.coef_) >= 11
    assert seen == set(TABLE.columns)


def test_a_lazy_prediction_keeps_the_model_of_its_time():
    model = Regressor().fit(X, y)
    lazy, expected = model.predict(array(X, 600)), model.predict(X)
    model.fit(X, -y)
    assert_array_equal(lazy.compute(), expected)


@pytest.mark.parametrize(("jobs", "threads"), [(None, 1), (-1, 1), (3, 3)])
def test_tasks_take_one_thread_unless_told(monkeypatch, jobs, threads):
    asked, accumulate = set(), _core.accumulate

    def spy(*arguments):
        asked.add(arguments[4])
        return accumulate(*arguments)

    monkeypatch.setattr(_core, "accumulate", spy)
    Regressor(n_jobs=jobs).fit(array(X, 250, 350), y)
    assert asked == {threads}


def test_bad_input_is_named_and_changes_nothing():
    table = frame(TABLE, 250, 350)
    model = Regressor().fit(table[FEATURES], table["y"])
    gappy = frame(TABLE.assign(b=TABLE["b"].mask(TABLE.index == 260)), 250, 350)
    for arguments, message in [
        ((gappy[FEATURES], gappy["y"]), r'in partition 1, X\[10, "b"\] is NaN'),
        ((array(gappy[FEATURES].compute().to_numpy(), 250, 350), y), r"partition 1, X\[10, 1\]"),
        ((table[FEATURES], y[1:]), "X has 600 rows, but y has 599"),
        ((table[FEATURES], frame(TABLE["y"][::-1], 250, 350)), "different pandas indexes"),
        ((table[FEATURES].astype({"c": str}), table["y"]), 'column "c" holds'),
        ((array(y, 600), y), "X must have two dimensions"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*arguments)
    with pytest.raises(ValueError, match="same order"):
        model.predict(table[FEATURES[::-1]])
    assert model.n_samples_seen_ == 600
    assert Regressor(missing="drop").fit(gappy[FEATURES], gappy["y"]).n_samples_dropped_ == 1


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2, timeout=60)
        yield client


def test_only_sums_cross_the_network(client):
    def received(dask_worker):
        return sum(transfer["total"] for transfer in dask_worker.transfer_incoming_log)

    before = sum(client.run(received).values())
    data = da.random.default_rng(0).random((2_000_000, 5), chunks=(100_000, 5))
    features, target = data[:, :4], data[:, 4] + data[:, :4] @ np.arange(4)
    model = Regressor().fit(features, target)
    assert 0 < sum(client.run(received).values()) - before < 20 * 5000
    local = dask.compute(features, target, scheduler="threads")
    assert_allclose(model.coef_, Regressor().fit(*local).coef_, rtol=0, atol=1e-12)


@pytest.mark.parametrize("kind", ["different frames", "unknown, different", "one frame"])
def test_workers_give_the_bits_of_the_local_scheduler(client, kind):
    features, target, weights = INPUTS[kind]()
    with dask.config.set(scheduler="threads"):
        local = Regressor().fit(features, target, weights)
        expected = local.predict(features).compute()
    assert_array_equal(Regressor().fit(features, target, weights).coef_, local.coef_)
    assert_array_equal(local.predict(features).compute(), expected)


def test_clustered_errors_on_workers(client):
    table = frame(TABLE.assign(town=TOWNS), 0, 130, 470)
    inputs = columns_of(table)
    summary = Regressor().fit(*inputs).summary(*inputs, cluster=table["town"])
    expected = Regressor().fit(X, y, WEIGHTS).summary(X, y, WEIGHTS, cluster=TOWNS)
    assert_allclose(summary.std_err, expected.std_err, rtol=1e-7)


def test_a_worker_killed_mid_fit_loses_and_repeats_no_row(client, tmp_path):
    marker, test = tmp_path / "killed", os.getpid()

    def die_once(block, block_id=None):
        if block_id[0] == 17 and not marker.exists() and os.getpid() != test:
            marker.write_text(str(os.getpid()))
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return block

    features = array(X, *[20] * 30).map_blocks(die_once, meta=X[:0])
    model = Regressor().fit(features, array(y, *[20] * 30), array(WEIGHTS, *[20] * 30))
    assert int(marker.read_text()) not in client.run(os.getpid).values()
    assert model.n_samples_seen_ == 600
    assert REFERENCE.coef_digits(model.coef_) >= 11
