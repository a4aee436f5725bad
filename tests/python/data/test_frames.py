"""pandas, polars and Arrow frames."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold

import designs
import exact
from gramian import CollinearWarning, Regressor, RegressorCV, fit_groups, fit_rolling
from gramian._data.inputs import read_features


def chunked(table):
    """Every column is cut in other places, and starts inside its buffers."""
    padded = [pa.concat_arrays([c.chunk(0)[:3], c.chunk(0)])[3:] for c in table.columns]
    cut = [pa.chunked_array([c[: 5 + j], c[:0], c[5 + j :]]) for j, c in enumerate(padded)]
    return pa.table(cut, names=table.column_names)


def nullable(table):
    kinds = {pa.float64(): pd.Float64Dtype(), pa.int16(): pd.Int16Dtype()}
    return table.to_pandas(types_mapper=(kinds | {pa.bool_(): pd.BooleanDtype()}).get)


FRAMES = {
    "pandas": lambda table: table.to_pandas(),
    "pandas, nullable": nullable,
    "pandas on Arrow": lambda table: chunked(table).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
    "polars, chunked": lambda table: pl.from_arrow(chunked(table), rechunk=False),
    "Arrow": lambda table: table,
    "Arrow, chunked": chunked,
}


@pytest.fixture(params=FRAMES)
def frame(request):
    return lambda columns: FRAMES[request.param](pa.table(columns))


@pytest.fixture
def columns(rng):
    return {
        "size": rng.normal(100, 9, 50),
        "age": rng.integers(0, 90, 50, np.int16),
        "new": rng.uniform(size=50) < 0.5,
        "rate": rng.uniform(size=50).astype(np.float32),
    }


def test_mixed_columns_keep_their_values_and_names(rng, frame, columns):
    X, dense = frame(columns), np.column_stack(list(columns.values()))
    y, weights = designs.response(rng, dense), rng.uniform(size=50)
    others = frame({"price": y, "weight": weights})
    model = Regressor().fit(X, others["price"], others["weight"])
    assert exact.Fit(dense, y, weights).coef_digits(model.coef_) >= 14
    assert model.feature_names_in_.tolist() == list(columns)
    assert_allclose(model.predict(X), dense @ model.coef_ + model.intercept_, atol=1e-12)
    assert Regressor().fit(X, others).coef_.shape == (2, 4)


@pytest.mark.parametrize("name", ["size", "age", "new"])
def test_nulls_are_named_or_dropped(rng, frame, columns, name):
    dense, gaps = np.column_stack(list(columns.values())), np.isin(np.arange(50), [17, 40])
    X, y = frame(columns | {name: pa.array(columns[name], mask=gaps)}), rng.normal(size=50)
    model = Regressor().fit(frame(columns), y)
    before = model.coef_
    for call in [model.predict, lambda X: model.partial_fit(X, y)]:
        with pytest.raises(ValueError, match=rf'^X\[17, "{name}"\] is NaN'):
            call(X)
    assert (model.coef_.tolist(), model.n_samples_seen_) == (before.tolist(), 50)
    model = Regressor(missing="drop").fit(X, y)
    reference = exact.Fit(dense[~gaps], y[~gaps])
    assert reference.coef_digits(model.coef_) >= 14
    assert (np.isnan(model.predict(X)) == gaps).all()
    assert model.score(X, y) == pytest.approx(1 - reference.rss / reference.tss, rel=1e-12)


@pytest.mark.parametrize("make", [pl.from_arrow, nullable])
def test_nulls_without_pyarrow(monkeypatch, make):
    X = make(pa.table({"age": pa.array([1, None, 2, 3], pa.int16())}))
    monkeypatch.setattr("gramian._data.frames.find_spec", lambda name: None)
    assert Regressor(missing="drop").fit(X, [15, 0, 20, 25]).coef_.tolist() == [5]


@pytest.mark.parametrize(
    "values",
    [
        pa.array(["1", "2", "3"]),
        pa.array(["a", "b", "a"]).dictionary_encode(),
        pa.array([1, 2, 3], pa.timestamp("ms")),
    ],
    ids=["text", "categories", "times"],
)
def test_a_column_that_is_not_numbers_is_named(frame, values):
    with pytest.raises(ValueError, match='X\'s column "city" holds'):
        Regressor().fit(frame({"size": [1, 2, 4], "city": values}), [1, 2, 3])


def test_a_small_frame_of_floats_with_a_null(frame):
    X = frame({"size": [1.0, None, 2.0, 3.0]})
    with pytest.raises(ValueError, match=r'X\[1, "size"\] is NaN'):
        Regressor().fit(X, [15, 0, 20, 25])
    assert Regressor(missing="drop").fit(X, [15, 0, 20, 25]).coef_.tolist() == [5]


def test_decimals(frame):
    X = frame({"size": [Decimal("0.1"), Decimal("0.2"), Decimal("0.3")]})
    assert Regressor().fit(X, [15, 20, 25]).coef_ == pytest.approx([50], rel=1e-14)


def test_an_empty_frame_adds_nothing(frame, columns):
    X = frame(columns)
    model = Regressor().partial_fit(X[:0], []).partial_fit(X, np.arange(50)).partial_fit(X[:0], [])
    assert (model.n_samples_seen_, model.predict(X[:0]).shape) == (50, (0,))


def test_columns_reordered_at_predict_are_refused(frame, columns):
    model = Regressor().fit(frame(columns), np.arange(50))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame(dict(reversed(columns.items()))))


def test_collinear_columns_are_named(frame, columns):
    with pytest.warns(CollinearWarning, match='^"months" is'):
        Regressor().fit(frame(columns | {"months": columns["age"] * 12}), np.arange(50))


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("rows", [50, 40_000])
def test_a_frame_over_a_matrix_has_labels_but_no_names(rng, order, rows):
    X, y = designs.ordinary(rng, rows, 4)
    frame = pd.DataFrame(np.asarray(X, order=order), copy=False)
    model = Regressor().fit(frame, y)
    assert exact.Fit(X, y).coef_digits(model.coef_) >= 14
    assert not hasattr(model, "feature_names_in_")
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[[1, 0, 2, 3]])


def test_pandas_sparse_columns_and_objects():
    sizes = [1, pd.NA, 2, 3], pd.arrays.SparseArray([1, np.nan, 2, 3])
    for size in sizes:
        model = Regressor(missing="drop").fit(pd.DataFrame({"size": size}), [15, 0, 20, 25])
        assert model.coef_.tolist() == [5]


def test_different_pandas_indexes_are_refused(columns):
    X, y = pd.DataFrame(columns), pd.Series(np.arange(50.0))
    with pytest.raises(ValueError, match="X and y have different pandas indexes"):
        Regressor().fit(X.sort_values("size"), y)
    with pytest.raises(ValueError, match="X and sample_weight have different pandas indexes"):
        Regressor().fit(X, y, y[::-1])


def test_repeated_names_and_lazy_frames_are_refused():
    with pytest.raises(ValueError, match="'size' 2 times"):
        Regressor().fit(pd.DataFrame([[1, 2]], columns=["size", "size"]), [1])
    with pytest.raises(TypeError, match="collect it first"):
        Regressor().fit(pl.LazyFrame({"size": [1, 2]}), [1, 2])


def test_indexes_must_agree_whichever_inputs_have_them(rng):
    X, y, labels = rng.normal(size=(60, 2)), rng.normal(size=60), np.arange(60) // 10
    weights, backwards = pd.Series(np.ones(60)), pd.Series(labels, np.arange(60)[::-1])
    model, search = Regressor().fit(X, y), RegressorCV(cv=GroupKFold(3))
    for pair, call in [
        ("sample_weight and groups", lambda: fit_groups(X, y, backwards, weights)),
        ("y and groups", lambda: search.fit(X, pd.Series(y), groups=backwards)),
        ("y and times", lambda: fit_rolling(X, pd.Series(y), 2, times=backwards)),
        ("sample_weight and cluster", lambda: model.summary(X, y, weights, cluster=backwards)),
        (
            r"cluster\[0\] and cluster\[1\]",
            lambda: model.summary(X, y, cluster=[weights, backwards]),
        ),
        (r"y and groups\[1\]", lambda: fit_groups(X, pd.Series(y), [labels, backwards])),
    ]:
        with pytest.raises(ValueError, match=f"{pair} have different pandas indexes"):
            call()


@pytest.mark.parametrize("method", ["score", "plot", "summary", "diagnostics"])
def test_reordered_targets_are_refused(rng, method):
    X, y = rng.normal(size=(30, 2)), pd.DataFrame(rng.normal(size=(30, 2)), columns=["a", "b"])
    with pytest.raises(ValueError, match='fitted to "a", "b", not to "b", "a"'):
        getattr(Regressor().fit(X, y), method)(X, y[["b", "a"]])


def test_targets_may_be_scored_under_other_names(rng):
    X, y = rng.normal(size=(30, 2)), pd.DataFrame(rng.normal(size=(30, 2)), columns=["a", "b"])
    model = Regressor().fit(X, y)
    assert model.score(X, y.add_prefix("actual ")) == model.score(X, y)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
@pytest.mark.parametrize("pieces", [False, True])
def test_many_pandas_columns_are_not_copied(dtype, pieces):
    values = (100 * np.random.default_rng(0).normal(size=(5000, 40))).astype(dtype)
    frame = pd.DataFrame(values).add_prefix("x")
    if pieces:
        frame["x20"] = values[:, 20].copy()
    parts = read_features(frame).parts
    np.testing.assert_array_equal(np.column_stack(parts), values)
    assert np.shares_memory(parts[0], frame["x0"].to_numpy())
    assert len(parts) == 1 or pieces
