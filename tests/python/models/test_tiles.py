"""Both kinds of panel tile, on any CPU, against exact arithmetic."""

from functools import cache

import numpy as np
import pytest

import exact
from gramian import Regressor, _core

ROWS, COLS = 1500, 46


@pytest.fixture(params=["plain", "winograd"])
def tiles(request, kernel):
    _core.use_kernel(f"{kernel}-{request.param}")


def mostly_zero(rng, X):
    X *= rng.random(X.shape) < np.geomspace(0.002, 0.2, COLS)
    X[rng.choice(ROWS, COLS, replace=False), np.arange(COLS)] = 1
    return X


def heavy_rows(rng, X):
    X[rng.choice(ROWS, 6), rng.choice(COLS, 6)] *= 1e7
    X[rng.choice(ROWS, 2)] *= 100
    return X


DOWN = np.linspace(-1, 1, ROWS)[:, None]
DESIGNS = {
    "unlike scales": lambda rng, X: X * 10.0 ** rng.uniform(-100, 100, COLS),
    "scales that drift": lambda rng, X: X * 10.0 ** (DOWN * rng.uniform(-5, 5, COLS)),
    "scales that jump": lambda rng, X: X * np.where(rng.uniform(-1, 0.9, COLS) < DOWN, 1, 1e-6),
    "scales that alternate": lambda rng, X: X * np.where(np.indices(X.shape).sum(0) % 2, 1, 1e-5),
    "mostly zero": mostly_zero,
    "heavy rows": heavy_rows,
    "random walks": lambda rng, X: X.cumsum(axis=0),
    "runs of one value": lambda rng, X: np.repeat(X[: ROWS // 15], 15, axis=0),
    "weights": lambda rng, X: X * 10.0 ** rng.uniform(-3, 3, COLS),
}


@cache
def problem(kind, noise):
    rng = np.random.default_rng(15)
    X = DESIGNS[kind](rng, rng.standard_normal((ROWS, COLS)))
    y = X @ (rng.standard_normal(COLS) / X.std(axis=0)) + noise * rng.standard_normal(ROWS)
    if kind != "weights":
        return X, y, None, exact.Fit(X, y)
    weights = 4.0 ** rng.integers(-20, 3, ROWS) * (rng.random(ROWS) < 0.9)
    return X, y, weights, exact.Fit(X, y, weights)


@pytest.mark.parametrize("noise", [3, 1e-4])
@pytest.mark.parametrize("kind", DESIGNS)
def test_the_promise(tiles, kind, noise):
    X, y, weights, reference = problem(kind, noise)
    for layout in (X, np.asfortranarray(X), X[:, ::-1].copy()[:, ::-1]):
        model = Regressor().fit(layout, y, weights)
        assert reference.coef_digits(model.coef_) >= 11
        assert exact.digits(model._fit.solution.rss[0], reference.rss) >= 11


@pytest.mark.parametrize("kind", DESIGNS)
def test_these_designs_reach_the_tiles(kernel, kind):
    """Were they compensated instead, the choice of tiles would change no bit."""
    X, y, weights, _ = problem(kind, 3)
    sums = []
    for choice in ("plain", "winograd"):
        _core.use_kernel(f"{kernel}-{choice}")
        sums.append(Regressor().fit(X, y, weights)._fit.sums.state()["high"])
    assert not np.array_equal(*sums)


def test_a_constant_column_stays_exactly_constant(tiles, rng):
    X = rng.standard_normal((ROWS, COLS))
    X[:, 7], X[:, 20] = 0.1, 0
    with pytest.warns(Warning, match="x7"):
        model = Regressor().fit(X, X[:, 0] + rng.standard_normal(ROWS))
    assert list(model.aliased_) == [7, 20]
    assert not model.coef_[[7, 20]].any()


@pytest.mark.parametrize(
    ("value", "fault"), [(1e-170, "small"), (1e200, "large"), (np.inf, "inf"), (np.nan, "NaN")]
)
def test_a_value_that_cannot_be_summed_is_named(tiles, rng, value, fault):
    X = rng.standard_normal((ROWS, COLS))
    X[:, 31] = 0
    X[700, 31] = value
    with pytest.raises(ValueError, match=fault) as refusal:
        Regressor().fit(X, X[:, 0] + rng.standard_normal(ROWS))
    assert "31" in str(refusal.value)


@pytest.mark.parametrize(("rows", "cols"), [(9000, 70), (1300, 370)])
def test_threads_change_no_bit(tiles, rng, rows, cols):
    X = rng.standard_normal((rows, cols)) * rng.lognormal(0, 1, (rows, 1))
    y = X[:, 0] + rng.standard_normal(rows)
    one, three = (Regressor(n_jobs=n).fit(X, y)._fit.sums.state() for n in (1, 3))
    np.testing.assert_equal(one, three)
