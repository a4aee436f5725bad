"""`gramian demo`: small worked examples, then a timed fit of generated rows."""

from __future__ import annotations

import time
from textwrap import indent

import numpy as np

from gramian import _core
from gramian._data.design import Design
from gramian._models.regressor import Regressor


def run_demo(rows: int = 4_000_000) -> None:
    _three_houses()
    _six_points()
    _new_house()
    _many_rows(rows)


def _three_houses() -> None:
    print("1. Three houses of sizes 1, 2, 3 and prices 15, 20, 25\n")
    size = Design([np.array([1, 2, 3])], ["size"])
    price = Design([np.array([15, 20, 25])], ["price"])
    model = Regressor().fit(size, price)
    print(indent(str(model.explain()), "   "))


def _six_points() -> None:
    print("\n2. The best line through six points\n")
    x, y = np.array([[11, 17, 18, 22, 31, 50], [10, 14, 20, 27, 33, 82]])
    model = Regressor().fit(x[:, None], y)
    slope, intercept = np.polyfit(x, y, 1)
    print(f"gramian     slope {model.coef_[0]:.8f}, intercept {model.intercept_:.8f}")
    print(f"np.polyfit  slope {slope:.8f}, intercept {intercept:.8f}")


def _new_house() -> None:
    print("\n3. Houses on the line price = 65.79 + 0.1565 × size\n")
    size = np.array([[850.0], [1200], [1640], [2100], [2950]])
    model = Regressor().fit(size, 65.79 + 0.1565 * size[:, 0])
    print(f"price = {model.intercept_:g} + {model.coef_[0]:g} × size")
    print(f"a new house of size 1800 costs {model.predict([[1800]])[0]:.2f}")


def _many_rows(rows: int) -> None:
    print(f"\n4. {rows:,} generated rows of five features\n")
    generator = np.random.default_rng(0)
    weights, bias = np.array([3.0, -1.5, 0.25, 8.0, -4.0]), 12.0
    X = generator.standard_normal((rows, len(weights)))
    y = np.einsum("ij,j", X, weights) + bias + generator.standard_normal(rows)
    start = time.perf_counter()
    model = Regressor().fit(X, y)
    seconds = time.perf_counter() - start
    for label, coef, intercept in [
        ("true", weights, bias),
        ("fitted", model.coef_, model.intercept_),
    ]:
        print(f"{label:<7} weights {' '.join(f'{c:7.3f}' for c in coef)}, bias {intercept:.3f}")
    print(
        f"the fit took {seconds * 1e3:.1f} ms ({(X.nbytes + y.nbytes) / seconds / 1e9:.1f} GB/s) "
        f"with the {_core.kernel()} kernel on {_core.default_threads()} threads"
    )
