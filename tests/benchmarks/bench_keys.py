"""Very many keys: by= from a file beside the same from a frame, and as many clusters as rows."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import gramian
from harness import best_time, duration, table, times

ROWS_AND_GROUPS = ((4_000_000, 400_000), (8_000_000, 400_000), (8_000_000, 800_000))
CLUSTERS = (2_500_000, 10_000_000)


def write(rng, path, keys, text):
    x, z, noise = rng.normal(size=(3, len(keys)))
    column = pa.array(keys).cast(pa.string() if text else pa.int64())
    pq.write_table(pa.table({"key": column, "x": x, "z": z, "y": x + z + noise}), path)


def race_groups(path):
    def fit(data):
        return gramian.ols("y ~ x + z", data, by="key", progress=False)

    return best_time(lambda: fit(path), seconds=2), best_time(lambda: fit(pd.read_parquet(path)))


def keys_in_memory(rng):
    row = table("Keys beside an array of 3 columns", "rows", "keys", "`cluster=`", "`fit_groups`")
    spellings = {
        "integers": np.asarray,
        "zoned times": lambda codes: pd.Series(pd.to_datetime(codes, unit="s", utc=True)),
        "NumPy strings": lambda codes: codes.astype("T"),
    }
    cases = [(1000, 10, "integers"), *((1_000_000, 500_000, name) for name in spellings)]
    for rows, count, name in cases:
        X, y = rng.normal(size=(rows, 3)), rng.normal(size=rows)
        keys, model = spellings[name](rng.integers(0, count, rows)), gramian.Regressor().fit(X, y)
        calls = partial(model.summary, X, y, cluster=keys), partial(gramian.fit_groups, X, y, keys)
        row(f"{rows:,}", f"{count:,} {name}", *map(duration, map(best_time, calls)))


def run(options):
    rng = np.random.default_rng(options.seed)
    keys_in_memory(rng)
    shown = slice(1 if options.quick else None)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "keys.parquet")
        row = table(
            "by= from Parquet", "rows", "groups", "keys", "file", "read, then frame", "ratio"
        )
        for rows, groups in ROWS_AND_GROUPS[shown]:
            for name, order in (("shuffled", np.asarray), ("sorted", np.sort)):
                for text in (False, True):
                    write(rng, path, order(rng.integers(0, groups, rows)), text)
                    file, frame = race_groups(path)
                    keys = f"{name} {'text' if text else 'integers'}"
                    row(
                        f"{rows:,}",
                        f"{groups:,}",
                        keys,
                        duration(file),
                        duration(frame),
                        times(file / frame),
                    )

        row = table("A cluster for each row, from Parquet", "rows", "keys", "time")
        for rows in CLUSTERS[shown]:
            for text in (False, True):
                write(rng, path, 1000 * rng.permutation(rows), text)
                took = best_time(
                    lambda: gramian.ols("y ~ x + z", path, cluster="key", progress=False)
                )
                row(f"{rows:,}", "text" if text else "integers", duration(took))
