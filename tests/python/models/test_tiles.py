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


@cache
def leaning(near_copy):
    """Correlated columns of four values, whose roundings all lean one way."""
    seed, rows, common, noise = (49, 6200, 17, 0.02) if near_copy else (174, ROWS, 28, 0.05)
    rng = np.random.default_rng(seed)
    X = rng.integers(2, size=(rows, COLS)) + common * rng.integers(2, size=(rows, 1))
    X = X * rng.random()
    if near_copy:
        X[:, -1] = X[:, 0] + 1e-4 * rng.standard_normal(rows)
    y = X.sum(axis=1)
    y += noise * y.std() * rng.standard_normal(rows)
    return X, y, exact.Fit(X, y)


@pytest.mark.parametrize("near_copy", [False, True])
def test_the_errors_of_many_like_coefficients_do_not_add_up(tiles, near_copy):
    X, y, reference = leaning(near_copy)
    assert reference.coef_digits(Regressor().fit(X, y).coef_) >= 11.5
    both = Regressor().fit(X, np.column_stack([X[:, 1] + X[:, 2] ** 2, y]))
    assert reference.coef_digits(both.coef_[1]) >= 11.5


def test_nor_where_the_later_columns_explain_the_first(tiles):
    rng = np.random.default_rng(1095)
    X = rng.standard_normal((700, 60))
    X += rng.uniform(1, 6) * X[:, :1]
    y = X.mean(axis=1) + 0.05 * rng.standard_normal(700) * rng.choice([1, 3, 10])
    assert exact.Fit(X, y).coef_digits(Regressor().fit(X, y).coef_) >= 11.5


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


@pytest.mark.parametrize(("rows", "cols"), [(9000, 70), (1300, 370), (4301, 170)])
def test_threads_change_no_bit(tiles, rng, rows, cols):
    X = rng.standard_normal((rows, cols)) * rng.lognormal(0, 1, (rows, 1))
    y = X[:, 0] + rng.standard_normal(rows)
    one, *others = (Regressor(n_jobs=n).fit(X, y)._fit.sums.state() for n in (1, 3, 7))
    np.testing.assert_equal(others, [one, one])


@pytest.mark.parametrize("cols", [12, 46, 170])
def test_a_sample_that_misleads_about_y_costs_no_digit(tiles, rng, cols):
    """The sampled rows fit one plane closely. A few others, which outweigh them, do not."""
    X = rng.standard_normal((80 * max(cols, 90), cols))
    y = X @ np.full(cols, 1e6) + rng.standard_normal(len(X))
    X[100 : 100 + 2 * cols] *= 1e4
    y[100 : 100 + 2 * cols] = rng.standard_normal(2 * cols)
    model, summed_exactly = Regressor().fit(X, y), Regressor()
    for first in range(0, len(X), cols):  # Batches this short are compensated.
        summed_exactly.partial_fit(X[first : first + cols], y[first : first + cols])
    size = np.abs(summed_exactly.coef_).max()
    np.testing.assert_allclose(model.coef_, summed_exactly.coef_, rtol=0, atol=1e-11 * size)


@pytest.mark.parametrize("noise", [3, 1e-4])
def test_rows_added_before_the_first_solve_count(noise):
    X, y, _, reference = problem("scales that jump", noise)
    model = Regressor().fit(X[:1400], y[:1400]).partial_fit(X[1400:], y[1400:])
    assert reference.coef_digits(model.coef_) >= 11
    assert exact.digits(model._fit.solution.rss[0], reference.rss) >= 11
