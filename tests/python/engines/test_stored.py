"""h5py, Zarr and xarray inputs give the results of arrays in memory, a block at a time."""

import tracemalloc

import dask
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose

import gramian
from gramian import Regressor
from gramian._engines import stored


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(stored, "_BLOCK_BYTES", 2**13)
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(params=["h5py", "zarr", "xarray on zarr", "xarray on dask"])
def store(request, tmp_path):
    """Puts an array away, in chunks of some rows."""
    with h5py.File(tmp_path / "rows.h5", "w") as file:

        def put(name, values, rows=250):
            chunks, dims = (rows, *values.shape[1:]), ("row", f"{name} column")[: values.ndim]
            if request.param == "h5py":
                return file.create_dataset(name, data=values, chunks=chunks)
            if request.param == "xarray on dask":
                return xr.DataArray(values, dims=dims).chunk(row=rows)
            path = tmp_path / name
            zarr.open_group(path).create_array(
                name, data=values, chunks=chunks, dimension_names=dims
            )
            if request.param == "zarr":
                return zarr.open_group(path)[name]
            return xr.open_zarr(path, chunks=None, consolidated=False)[name]

        yield put


def problem(rng, rows=700, cols=3):
    X = rng.normal(size=(rows, cols)) + 100
    return X, X.sum(axis=1) + rng.normal(size=rows), rng.uniform(0.5, 2, rows)


def test_every_pass_agrees_with_memory(store, rng):
    X, y, w = problem(rng)
    firm = rng.integers(0, 30, len(y))
    Xs, ys, ws = store("X", X), store("y", y, 170), store("w", w)
    ours, truth = Regressor().fit(Xs, ys, ws), Regressor().fit(X, y, w)
    assert_allclose(ours.coef_, truth.coef_, 1e-12)
    assert type(ours.predict(Xs)) is np.ndarray
    assert_allclose(ours.predict(Xs), truth.predict(X), 1e-12)
    assert_allclose(
        ours.predict_interval(Xs, sample_weight=w), truth.predict_interval(X, sample_weight=w)
    )
    assert_allclose(ours.score(Xs, ys, 2.0), truth.score(X, y), 1e-12)
    for options in (
        {"cov": "HC3"},
        {"cov": "HAC", "lags": 5},
        {"cluster": firm},
        {"cluster": [firm, firm.astype(str)]},
    ):
        errors = ours.summary(Xs, ys, ws, **options).std_err
        assert_allclose(errors, truth.summary(X, y, w, **options).std_err, 1e-9)
    assert_allclose(ours.diagnostics(Xs, ys, ws).leverage, truth.diagnostics(X, y, w).leverage)
    assert_allclose(gramian.fit_rolling(Xs, ys, None, ws).coef[-1], truth.coef_, 1e-11)


@pytest.mark.parametrize("kind", [list, pd.Series, pl.Series, np.ma.array])
def test_y_may_be_in_memory(kind, store, rng):
    X, y, _ = problem(rng)
    assert_allclose(Regressor().fit(store("X", X), kind(y)).coef_, Regressor().fit(X, y).coef_)


def test_bad_input_is_named(store, rng):
    X, y, _ = problem(rng)
    X[612, 1] = np.nan
    Xs = store("X", X)
    with pytest.raises(ValueError, match=r"^X\[612, 1\] is NaN|^in partition 2, X\[112, 1\]"):
        Regressor().fit(Xs, y)
    with pytest.raises(ValueError, match="X has 700 rows, but y has 701"):
        Regressor().fit(Xs, np.r_[y, 0])
    model = Regressor(missing="drop").fit(Xs, y)
    assert model.n_samples_dropped_ == 1
    assert np.flatnonzero(np.isnan(model.predict(Xs))).tolist() == [612]


def test_coordinates_are_checked_under_dask(rng):
    X, y, _ = problem(rng)
    days = np.arange(len(y))
    Xs = xr.DataArray(X, {"day": days, "feature": [*"abc"]}).chunk(day=250)
    ys = xr.DataArray(y, {"day": days}).chunk(day=250)
    model = Regressor().fit(Xs, ys)
    with pytest.raises(ValueError, match="different coordinates"):
        Regressor().fit(Xs, ys[::-1])
    for other in (Xs[:, ::-1], Xs[:, ::-1].compute()):
        with pytest.raises(ValueError, match="same order"):
            model.predict(other)


def test_the_array_is_never_whole_in_memory(store, rng):
    X, y, _ = problem(rng, 40_000, 30)
    Xs = store("X", X, 2000)
    Regressor().fit(Xs[:5000], y[:5000]).summary()  # Imports are not to be counted.
    tracemalloc.start()
    try:
        model = Regressor().fit(Xs, y)
        model.predict(Xs), model.score(Xs, y), model.summary(Xs, y, cov="HC1")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes / 2
