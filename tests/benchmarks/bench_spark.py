"""`ols` on a local Spark, against MLlib and against only handing the rows to Python."""

import os
import sys
import tempfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import gramian
from gramian import _core
from harness import best_time, duration, table, times

NAMES = [f"x{j}" for j in range(10)]
FILES = 4


def write(folder, rows, seed):
    rng = np.random.default_rng(seed)
    for part in range(FILES):
        X = rng.random((len(NAMES), rows // FILES))
        y = np.arange(1.0, len(NAMES) + 1) @ X + rng.normal(size=X.shape[1])
        pq.write_table(pa.table([*X, y], [*NAMES, "y"]), f"{folder}/{part}.parquet")


def compare(frame, rows):
    from pyspark.ml.feature import VectorAssembler
    from pyspark.ml.regression import LinearRegression

    def ours():
        return gramian.ols("y ~ .", frame).coef_

    def mllib():
        assembled = VectorAssembler(inputCols=NAMES, outputCol="features").transform(frame)
        return LinearRegression(labelCol="y", solver="normal").fit(assembled).coefficients

    def count_rows(batches):
        yield pa.record_batch({"rows": [sum(map(len, batches))]})

    def floor():
        return sum(row.rows for row in frame.mapInArrow(count_rows, "rows long").collect())

    np.testing.assert_allclose(ours(), mllib(), rtol=1e-8)
    assert floor() == rows
    own, peer, least = (best_time(call, runs=2, seconds=20) for call in (ours, mllib, floor))
    row = table(f"Spark, {rows:,} × {len(NAMES)} from Parquet", "", "time", "÷ gramian")
    for name, seconds in ("gramian", own), ("MLlib", peer), ("counting the rows", least):
        row(name, duration(seconds), times(seconds / own))


def run(options):
    try:
        from pyspark.sql import SparkSession
    except ImportError:
        print("\nSpark is left out: it needs the spark extra, and Java.")
        return
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    builder = SparkSession.builder.master(f"local[{_core.default_threads()}]")
    builder.config(map={"spark.ui.enabled": False, "spark.ui.showConsoleProgress": False})
    rows = 1_000_000 if options.quick else 8_000_000
    with tempfile.TemporaryDirectory() as folder, builder.getOrCreate() as spark:
        write(folder, rows, options.seed)
        compare(spark.read.parquet(folder), rows)
