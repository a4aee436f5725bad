"""Regressor on a local Dask cluster: against the cost of making the rows, and against peers."""

import functools
import resource
import time
import warnings

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

import gramian
from gramian import _core
from harness import best_time, duration, table, times

COLUMNS = 10
PARTITION_ROWS = 1_000_000
COEF = np.arange(1.0, COLUMNS + 1)


@functools.cache
def noise():
    return np.random.default_rng(0).normal(0, 0.1, PARTITION_ROWS)


def response(block):
    """Partitions share their noise, so that making y adds little to making X."""
    y = block @ COEF
    y += noise()[: len(y)]
    return y[:, None]


def generated(rows, seed):
    X = da.random.default_rng(seed).random((rows, COLUMNS), chunks=(PARTITION_ROWS, COLUMNS))
    return X, X.map_blocks(response, chunks=(X.chunks[0], 1), dtype=float)[:, 0]


def check(coef, rows, rtol=0):
    np.testing.assert_allclose(coef, COEF, rtol, atol=5 / np.sqrt(rows))


def peak_bytes():
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def sent_by(dask_worker):
    return dask_worker.transfer_outgoing_bytes_total


def timed(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def streamed(client, rows, seed):
    gramian.Regressor().fit(*generated(4 * PARTITION_ROWS, seed))  # The workers' imports.
    X, y = generated(rows, seed)
    summing, _ = timed(lambda: X.sum().compute())
    before = sum(client.run(sent_by).values())
    fitting, model = timed(lambda: gramian.Regressor().fit(X, y))
    sent = sum(client.run(sent_by).values()) - before
    check(model.coef_, rows)
    assert model.n_samples_seen_ == rows
    columns = "fit", "÷ `X.sum()`", "peak a worker", "sent between workers"
    table(f"{rows:,} generated rows × {COLUMNS} columns", *columns)(
        duration(fitting),
        times(fitting / summing),
        f"{max(client.run(peak_bytes).values()) / 1e6:.0f} MB",
        f"{sent / 1e3:.0f} kB",
    )


def persisted(rows, seed):
    from dask_ml.linear_model import LinearRegression

    X, y = dask.persist(*generated(rows, seed))
    ones = da.concatenate([X, da.ones((rows, 1), chunks=(PARTITION_ROWS, 1))], axis=1)
    ones = ones.rechunk({1: -1}).persist()
    wait([X, y, ones])
    contenders = {
        "gramian": lambda: gramian.Regressor().fit(X, y).coef_,
        "`dask.array.linalg.lstsq`": lambda: da.linalg.lstsq(ones, y)[0].compute()[:-1],
        "dask-ml `LinearRegression`": lambda: LinearRegression().fit(X, y).coef_,
    }
    row = table(f"{rows:,} persisted rows × {COLUMNS} columns", "", "time", "÷ gramian")
    ours = None
    for name, fit in contenders.items():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            first, coef = timed(fit)
            check(coef, rows, rtol=1e-2 if "dask-ml" in name else 0)  # It iterates, to a tolerance.
            seconds = first if first > 3 else best_time(fit, runs=3, seconds=3)
        ours = ours or seconds
        row(name, duration(seconds), times(seconds / ours))


def run(options):
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=_core.default_threads(), **settings) as cluster,
        Client(cluster) as client,
    ):
        streamed(client, 50_000_000 if options.quick else 1_000_000_000, options.seed)
        persisted(4_000_000 if options.quick else 10_000_000, options.seed)
