"""Spark frames, on a real Spark: `local[2]`, and the same behind Spark Connect."""

import datetime as dt
import os
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import gramian
from gramian import ols
from houses import make_houses, reference

pyspark = pytest.importorskip("pyspark", reason="needs the spark extra, and Java")
from pyspark.sql import SparkSession, functions  # noqa: E402

FORMULA = "price ~ area * heating + district + sold"
HOUSES = make_houses(400).sort_values("district", ascending=False, ignore_index=True)
HOUSES["offer"] = HOUSES.area + HOUSES.street * 31 % 7 * 90
HOUSES["sale"] = HOUSES.groupby("rooms").cumcount()
HOUSES.loc[3, "area"], HOUSES.loc[150, "district"] = np.nan, None
CONNECT = os.environ.get("GRAMIAN_SPARK") == "connect"


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        builder = SparkSession.builder
        # The second number is how often a task is tried.
        builder = builder.remote("local[2,2]") if CONNECT else builder.master("local[2,2]")
        for name, value in {
            "driver.bindAddress": "127.0.0.1",
            "driver.host": "127.0.0.1",
            "connect.grpc.binding.address": "127.0.0.1",
            "ui.enabled": "false",
            "sql.session.timeZone": "UTC",
            "sql.shuffle.partitions": "2",
            "sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        }.items():
            builder = builder.config(f"spark.{name}", value)
        session = builder.getOrCreate()
        yield session
        session.stop()


@pytest.fixture(scope="module")
def houses(spark):
    """Each partition lacks some districts, and one is empty."""
    frame = spark.createDataFrame(pa.Table.from_pandas(HOUSES)).repartition(2, "district")
    return frame.union(frame.where("rooms > 99").coalesce(1)).localCheckpoint()


def assert_same(ours, theirs):
    ours, theirs = ours.summary(), theirs.summary()
    assert (ours.names, ours.n, ours.n_dropped) == (theirs.names, theirs.n, theirs.n_dropped)
    assert_allclose([ours.coef, ours.std_err], [theirs.coef, theirs.std_err], rtol=1e-10)


def test_the_fit_is_that_of_statsmodels(houses):
    formula = "price ~ area * heating + district"
    expected = reference(formula, HOUSES, "weight", cov_type="HC3")
    summary = ols(formula, houses, weights="weight", cov="HC3").summary()
    assert_allclose(summary.coef, expected.params[summary.names], rtol=1e-9)
    assert_allclose(summary.std_err, expected.bse[summary.names], rtol=1e-9)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (FORMULA, {"cluster": ["street", "rooms"], "weights": "weight"}),
        ("price ~ center(area) + C(rooms) + garden", {"na": 12}),
        ("price ~ area + heating | street + district", {"cluster": "rooms", "weights": "weight"}),
        ("price ~ heating | area ~ offer + rooms", {"cov": "HC1"}),
        (
            "price ~ heating | street:district | area ~ offer",
            {"cov": "HAC", "time": "sale", "unit": "rooms", "where": "district != 'north'"},
        ),
    ],
)
def test_the_fit_is_the_local_one(houses, formula, options):
    assert_same(ols(formula, houses, **options), ols(formula, HOUSES, **options))


def test_groups(houses):
    options = {"by": "street", "where": "area > 60", "cov": "HC1"}
    ours, theirs = (ols("price ~ area", data, **options) for data in (houses, HOUSES))
    pd.testing.assert_frame_equal(ours.to_frame(), theirs.to_frame(), rtol=1e-10)


def test_many_partitions_merge_in_a_tree(spark, monkeypatch):
    monkeypatch.setattr("gramian._engines.spark._FAN_IN", 3)
    frame = spark.range(0, 80, 1, 8).selectExpr("id AS x", "id * id % 11 AS y", "id DIV 30 AS g")
    assert_same(ols("y ~ x + C(g)", frame), ols("y ~ x + C(g)", frame.toArrow()))


def test_predictions_are_a_lazy_column(houses):
    model = ols(FORMULA, HOUSES)
    predicted = model.predict(houses)
    assert predicted.columns == [*houses.columns, "prediction"]
    rows = model.predict_interval(predicted).toArrow()
    assert rows["prediction"].null_count == 2
    assert_allclose(rows["prediction"].to_numpy(), model.predict(rows), rtol=1e-12)
    assert_allclose(rows["upper"].to_numpy(), model.predict_interval(rows)[:, 1], rtol=1e-12)
    with pytest.raises(ValueError, match="already has a column 'prediction'"):
        model.predict(predicted)


def test_residuals_are_a_lazy_column_beside_predictions(houses):
    model = ols("price ~ area | street", HOUSES)
    rows = model.residuals(model.predict(houses)).toArrow().to_pandas()
    assert list(rows) == [*houses.columns, "prediction", "residual"]
    assert_allclose(rows.residual, rows.price - rows.prediction, atol=1e-6)


def test_the_fitted_rows_are_those_of_the_subset(houses):
    where = "district == 'south' & rooms > 3"
    ours, theirs = (ols("price ~ area", data, where=where) for data in (houses, HOUSES))
    rows = ours.residuals().toArrow().to_pandas().set_index("id")
    ids = HOUSES.id[(HOUSES.district == "south") & (HOUSES.rooms > 3)]
    assert sorted(rows.index) == sorted(ids)
    assert_allclose(rows.residual[ids], theirs.residuals(), atol=1e-6)


def test_decimals_times_odd_names_and_unused_columns(spark):
    hours = [
        dt.datetime(2024, 1, 6, tzinfo=dt.timezone.utc) + dt.timedelta(hours=k) for k in range(48)
    ]
    table = pa.table(
        {
            "a.b": pa.array([Decimal(k * k % 17) / 10 for k in range(48)], pa.decimal128(9, 2)),
            "at": pa.array(hours, pa.timestamp("us", "Asia/Tokyo")),
            "y": [None, *(k % 5 + 9 * (k >= 15) for k in range(1, 48))],
        }
    )
    formula = "y ~ `a.b` + at + I(at >= '2024-01-07')"
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    try:
        frame = (
            spark.createDataFrame(table)
            .repartition(2)
            .selectExpr("*", "raise_error('read') AS unused")
        )
        assert_same(ols(formula, frame), ols(formula, table))
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")


def test_a_task_that_is_tried_again_counts_once(houses):
    def fail_once(batches):
        yield from batches
        if pyspark.TaskContext.get().attemptNumber() == 0:
            raise OSError("lost")

    assert_same(ols(FORMULA, houses.mapInArrow(fail_once, houses.schema)), ols(FORMULA, HOUSES))


def test_rows_that_change_are_refused_and_the_cure_works(spark):
    def draw(batches):
        for batch in batches:
            yield batch.append_column("y", pa.array(np.random.default_rng().random(len(batch))))

    frame = spark.range(0, 50, 1, 2).mapInArrow(draw, "id long, y double")
    with pytest.raises(ValueError, match="other rows when it was read again"):
        ols("y ~ center(id)", frame)
    assert ols("y ~ center(id)", frame.localCheckpoint()).summary().n == 50


def test_refusals_are_the_local_ones(houses):
    with pytest.raises(ValueError, match=r"^log\(street\) is infinite in .* where street is 0$"):
        ols("price ~ log(street)", houses)
    with pytest.raises(ValueError, match="has no rows"):
        ols("price ~ area", houses.where(functions.col("rooms") > 99))
    with pytest.raises(ValueError, match="did you mean area"):
        ols("price ~ aera", houses)
    with pytest.raises(TypeError, match="fitted by a formula"):
        gramian.Regressor().fit(houses, HOUSES.price)


def test_a_worker_without_gramian(houses, monkeypatch):
    from gramian._engines import spark as engine

    on_worker = engine._on_worker

    def hiding(stage):
        pickled = pyspark.cloudpickle.dumps(on_worker(stage))

        def run(batches):
            import pickle
            from unittest.mock import patch

            hidden = dict.fromkeys(["gramian", *(m for m in sys.modules if "gramian" in m)])
            with patch.dict(sys.modules, hidden):
                return pickle.loads(pickled)(batches)

        return run

    monkeypatch.setattr(engine, "_on_worker", hiding)
    with pytest.raises(ImportError, match="a Spark worker does not have gramian"):
        ols("price ~ area", houses)
