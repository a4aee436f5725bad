"""A fit copies no input. Linux lets a process reset and read its peak memory."""

import ctypes
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

from gramian import Regressor

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")

ROWS, COLS = 3_125_000, 20  # 500 MB of float64.
ALLOWED = 16e6


def extra_bytes(X, y, **parameters):
    Regressor(**parameters).partial_fit(X[:99], y[:99])  # Imports are not the fit's.
    return peak_during(lambda: Regressor(**parameters).fit(X, y))


def peak_during(call):
    def status(field):
        return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])

    ctypes.CDLL(None).malloc_trim(0)  # Or a copy could hide in memory that was freed earlier.
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    call()
    return status("VmHWM") - before


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = rng.random((ROWS, COLS))
    X.flags.writeable = False
    return X, rng.random(ROWS)


def arrow_with_nulls(X):
    gaps = np.arange(ROWS) % 100 == 0
    columns = [pa.array(column, mask=gaps) for column in X.reshape(COLS, ROWS)]
    return pa.table(
        {f"c{j}": pa.chunked_array([c[:1000], c[1000:]]) for j, c in enumerate(columns)}
    )


FORMS = {
    "row-major": lambda X: X,
    "column-major": lambda X: X.reshape(COLS, ROWS).T,
    "strided": lambda X: X[::-1, ::2],
    "float32": lambda X: X.astype(np.float32),
    "integers": lambda X: X.view(np.int64),
    "bool": lambda X: X > 0.5,
    "masked": lambda X: np.ma.array(X, mask=X > 0.999),
    "pandas": lambda X: pd.DataFrame(X, copy=False),
    "pandas, nullable": lambda X: pd.DataFrame(
        {j: pd.arrays.FloatingArray(c, c > 0.999) for j, c in enumerate(X.reshape(COLS, ROWS))},
        copy=False,
    ),
    "Arrow": arrow_with_nulls,
    "polars": lambda X: pl.from_arrow(arrow_with_nulls(X), rechunk=False),
}


@pytest.mark.parametrize("form", FORMS)
def test_no_copy(data, form):
    X, y = data
    assert extra_bytes(FORMS[form](X), y, missing="drop") < ALLOWED


def test_a_memory_mapped_file_is_read_in_place(data, tmp_path):
    X, y = (array[: ROWS // 5] for array in data)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert mapped.max() < 1  # Reading the file's pages in is not the fit's doing.
    assert extra_bytes(mapped, y) < ALLOWED


def test_sparse_input_is_not_expanded(data, rng):
    _, y = data
    entries = rng.random(ROWS), rng.integers(0, 200, ROWS), np.arange(ROWS + 1)
    assert extra_bytes(scipy.sparse.csr_array(entries), y) < ALLOWED


@pytest.mark.parametrize("form", ["row-major", "Arrow"])
def test_robust_errors_copy_no_rows(data, form):
    X, y = FORMS[form](data[0]), data[1]
    model, labels = Regressor(missing="drop").fit(X, y), np.arange(ROWS) % 100
    model.summary()
    assert peak_during(lambda: model.summary(X, y, cov="HC3")) < ALLOWED
    assert peak_during(lambda: model.summary(X, y, cluster=labels)) < ALLOWED


def test_two_way_clusters_of_single_rows_keep_no_sums_for_them():
    X = np.random.default_rng(0).random((200_000, 100))
    y, labels = X[:, 0] ** 2, np.divmod(np.arange(len(X)), 500)
    model = Regressor().fit(X, y)
    model.summary()
    assert peak_during(lambda: model.summary(X, y, cluster=labels)) < X.nbytes / 4


def test_a_copy_would_be_noticed(data):
    X, y = (array[: ROWS // 10] for array in data)
    assert extra_bytes(X.astype(np.longdouble), y) > ALLOWED or np.longdouble().itemsize == 8
