"""Refusals, interruptions and threads leave a model whole."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import designs
import exact
from gramian import NotFittedError, Regressor, _core

X, y = designs.ordinary(np.random.default_rng(0), 20, 2)


def with_cell(array, cell, value):
    changed = array.astype(type(value) if isinstance(value, complex) else array.dtype)
    changed[cell] = value
    return changed


def assert_as_it_was(model):
    fresh = Regressor().fit(X, y)
    assert_array_equal(model.coef_, fresh.coef_)
    assert_array_equal(model.partial_fit(X, -y * y).coef_, fresh.partial_fit(X, -y * y).coef_)


def run_python(program, **environment):
    command = [sys.executable, "-c", program]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X[:, 0], y), r"X must have two dimensions.*reshape\(-1, 1\)"),
        ((X[:, :, None], y), r"X must be an array of one or two dimensions.*\(20, 2, 1\)"),
        (("houses.csv", y), "X must be an array.*is a str"),
        ((X, y[1:]), "X has 20 rows, but y has 19"),
        ((X, None), "y is None"),
        ((X, X[:, :0]), "y has no columns"),
        ((X[:, :0], y), "0 feature"),
        ((X, y, y[1:]), "X has 20 rows, but sample_weight has 19"),
        ((X, y, X), "sample_weight must be one column"),
        (([[1, 2], [3]], [1, 2]), "X is not rectangular"),
        ((X.astype(str), y), "X holds text"),
        ((with_cell(X.astype(object), (3, 1), "2.5"), y), r"'2.5' at \[3, 1\]"),
        ((X, y.astype("i8").astype("M8[s]")), "y holds dates"),
        ((with_cell(X, (3, 1), 1j), y), "Complex data"),
        ((with_cell(X, (19, 1), np.nan), y), r"X\[19, 1\] is NaN"),
        ((X, with_cell(y, 19, np.inf)), r"y\[19\] is infinite"),
        ((with_cell(X, (19, 1), 1e200), y), r"X\[:, 1\] is too large"),
    ],
)
def test_a_refused_batch_changes_nothing(method, arguments, message):
    model = Regressor().fit(X, y)
    with pytest.raises(ValueError, match=message):
        getattr(model, method)(*arguments)
    assert_as_it_was(model)


def test_rows_of_another_shape_are_refused():
    model = Regressor().fit(X, y)
    for call in [model.predict, lambda X: model.partial_fit(X, y), lambda X: model.score(X, y)]:
        with pytest.raises(ValueError, match="X has 1 features, but Regressor is expecting 2"):
            call(X[:, :1])
    with pytest.raises(ValueError, match="y has 2 targets, but the model has 1"):
        model.partial_fit(X, X)
    assert_as_it_was(model)


def test_a_fit_that_cannot_be_solved_changes_nothing():
    model = Regressor(collinear="raise").fit(X, y)
    for arguments, message in [((X[:0], y[:0]), "0 rows"), ((X[:, [0, 0]], y), "collinear")]:
        with pytest.raises(ValueError, match=message):
            model.fit(*arguments)
    with pytest.raises(ValueError, match="all 20 were dropped"):
        model.set_params(missing="drop").fit(X, y * np.nan)
    assert_as_it_was(model)


def test_sums_that_overflow_only_when_merged_are_refused():
    model = Regressor().fit(X, y)
    with pytest.raises(ValueError, match=r"X\[:, 1\] is too large"):
        model.partial_fit([[0, 1e200]], [0])
    assert_as_it_was(model)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("alpha", -1),
        ("alpha", np.nan),
        ("alpha", [1, 2]),
        ("l1", "1"),
        ("fit_intercept", "no"),
        ("collinear", "ignore"),
        ("missing", None),
        ("weight_kind", "counts"),
        ("n_jobs", 0),
        ("n_jobs", 1.5),
    ],
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises(ValueError, match=f"^{name} must be"):
        Regressor(**{name: value}).fit(X, y)


def test_results_need_a_fit_and_cannot_be_written_to():
    with pytest.raises(NotFittedError, match="call fit first"):
        Regressor().predict(X)
    assert not hasattr(Regressor(), "coef_")
    with pytest.raises(ValueError, match="read-only"):
        Regressor().fit(X, y).coef_[0] = 1


def test_too_many_features_are_refused_with_the_size_needed():
    assert _core.max_features >= 16_000
    with pytest.raises(ValueError, match=r"1000000 features.*need [\d.]+ GB"):
        Regressor().partial_fit(np.broadcast_to(1.0, (20, 10**6)), y)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on address space")
def test_a_failed_allocation_changes_nothing():
    program = """
import resource, numpy as np, gramian
rng = np.random.default_rng(0)
X, y = rng.normal(size=(50, 2000)), rng.normal(size=50)
model = gramian.Regressor().partial_fit(X, y)
fit, refused = model._fit, 0
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
for spare in range(4, 400, 12):
    resource.setrlimit(resource.RLIMIT_AS, (used + spare * 2**20, resource.RLIM_INFINITY))
    try:
        model.partial_fit(X, y)
        break
    except (MemoryError, ValueError):
        refused += 1
        assert model._fit is fit
print(refused > 0, model.n_samples_seen_)
"""
    result = run_python(program)
    assert result.stdout == "True 100\n", result.stderr


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("cols", [2, 600])
def test_ctrl_c_stops_a_fit_that_would_take_hours(jobs, cols):
    model, rows = Regressor(n_jobs=jobs).fit(X, y), 10**13
    endless = np.broadcast_to(np.arange(cols), (rows, cols)), np.broadcast_to(1.0, rows)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
        model.fit(*endless)
    assert_as_it_was(model)


@pytest.mark.parametrize("rows", [10**5, 10**13], ids=["many short fits", "one endless fit"])
def test_python_exits_cleanly_while_a_daemon_thread_fits(rows):
    program = f"""
import sys, threading, time, numpy as np, gramian
class SlowExit:
    def __del__(self, sleep=time.sleep):
        sleep(0.15)
sys.modules["slow_exit"] = SlowExit()
X, y = np.broadcast_to(1.0, ({rows}, 3)), np.broadcast_to(1.0, {rows})
def fit(model=gramian.Regressor(n_jobs=2)):
    while True:
        model.partial_fit(X, y)
threading.Thread(target=fit, daemon=True).start()
time.sleep(0.1)
"""
    ended = run_python(program)
    assert (ended.returncode, ended.stderr) == (0, "")


@pytest.mark.parametrize("step", [7, 20_000])
def test_threads_share_a_model(rng, step):
    X, y = designs.offset(rng, 40 * step, 4)
    model = Regressor()

    def add_and_read(start):
        return model.partial_fit(X[start : start + step], y[start : start + step]).predict(X[:1])

    with ThreadPoolExecutor(8) as pool:
        assert np.isfinite(list(pool.map(add_and_read, range(0, len(X), step)))).all()
    assert model.n_samples_seen_ == len(X)
    assert exact.Fit(X, y).coef_digits(model.coef_) >= 12


def test_the_environment_chooses_the_kernel():
    program = "import gramian; gramian.show_config()"
    assert "kernel   baseline" in run_python(program, GRAMIAN_KERNEL="baseline").stdout
    assert "threads  1" in run_python(program, OMP_NUM_THREADS="1").stdout
    program = "import gramian; gramian.Regressor().fit([[1], [2]], [1, 2])"
    assert "avx1024" in run_python(program, GRAMIAN_KERNEL="avx1024").stderr.splitlines()[-1]
