"""The calls around a fit: predict, a row at a time, sparse input, import, and growth."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse
from sklearn.linear_model import LinearRegression

from gramian import Regressor
from harness import best_time, duration, run_cpp, table, times
from peers import problem

IMPORT = (
    "import numpy, time; t = time.perf_counter(); import gramian; print(time.perf_counter() - t)"
)


def predictions(options):
    widths = (10,) if options.quick else (1, 10, 50, 130, 500)
    row = table("predict: speed-up over X @ w + b", "rows", *(f"{p} columns" for p in widths))
    for rows in (1000, 10_000, 100_000, 1_000_000):
        cells = []
        for cols in widths:
            if rows * cols > 6e7:
                cells.append("")
                continue
            X, y = problem(rows, cols, options.seed)
            model = Regressor().fit(X, y)
            w, b = model.coef_, model.intercept_
            np.testing.assert_allclose(model.predict(X), X @ w + b, atol=1e-10)
            theirs = best_time(lambda X=X, w=w, b=b: X @ w + b, pause=0)
            cells.append(times(theirs / best_time(lambda X=X, model=model: model.predict(X))))
        row(f"{rows:,}", *cells)


def sparse_fit(row, options):
    rng = np.random.default_rng(options.seed)
    rows = 100_000 if options.quick else 1_000_000
    X = scipy.sparse.random(rows, 1000, 0.01, "csr", random_state=rng)
    y = X @ rng.standard_normal(1000) + rng.standard_normal(rows)
    ours, theirs = Regressor().fit(X, y), LinearRegression().fit(X, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)
    for matrix in (X, X.tocsc()):
        seconds, peer = (best_time(partial(model.fit, matrix, y)) for model in (ours, theirs))
        shape = f"{matrix.format.upper()}, {rows:,} × 1,000, 1% non-zero"
        row(shape, f"{duration(seconds)}, {times(peer / seconds)} scikit-learn")
        w, b = ours.coef_, ours.intercept_
        np.testing.assert_allclose(ours.predict(matrix), matrix @ w + b, atol=1e-10)
        seconds = best_time(partial(ours.predict, matrix))
        peer = best_time(lambda matrix=matrix, w=w, b=b: matrix @ w + b)
        row("its `predict`", f"{duration(seconds)}, {times(peer / seconds)} SciPy's product")


def smallest_fit(row):
    """Needs the library of the `dev` preset."""
    top = Path(__file__).parents[2]
    if (library := top / "build/dev/cpp/libgramian.a").exists():
        seconds = float(run_cpp("smallest.cpp", [f"-I{top}/cpp/include", library]))
        row("20 × 2, from C++", duration(seconds))


def growth(row, options):
    X, y = problem(3_000_000 if options.quick else 30_000_000, 20, options.seed)
    tenth = len(X) // 10
    small = best_time(lambda: Regressor().fit(X[:tenth], y[:tenth]))
    ratio = times(best_time(lambda: Regressor().fit(X, y)) / small)
    row(f"{len(X):,} × 20 over a tenth of it", f"{ratio} the time")
    if sys.platform == "linux":
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak of resident memory.
        before = peak_memory()
        Regressor().fit(X, y)
        row("its extra memory", f"{(peak_memory() - before) / 1e6:.1f} MB")


def peak_memory():
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def run(options):
    predictions(options)
    row = table("Other calls", "call", "result")
    X, y = problem(100, 10, options.seed)
    model, one_x, one_y = Regressor().fit(X, y), X[:1], y[:1]
    row(
        "a one-row partial_fit, 10 columns",
        duration(best_time(lambda: model.partial_fit(one_x, one_y))),
    )
    imports = [float(subprocess.check_output([sys.executable, "-c", IMPORT])) for _ in range(5)]
    row("import gramian, after NumPy", duration(min(imports)))
    smallest_fit(row)
    sparse_fit(row, options)
    growth(row, options)
