"""What must hold for any rows: the laws of merging, weights, targets and threads."""

import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import designs
import exact
from gramian import Regressor


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    cols = draw(st.integers(1, 40))
    X, y = designs.ordinary(rng, cols + draw(st.sampled_from([10, 255, 257, 3001])), cols)
    return X + draw(st.sampled_from([0, 10, 1e6])), y, rng


def assert_same_fit(model, expected):
    assert_allclose(model.coef_, expected.coef_, rtol=0, atol=1e-11 * np.abs(expected.coef_).max())
    assert_allclose(model._fit.solution.level, expected.predict([model._fit.solution.center]), 1e-9)


def part(X, y, rows):
    return Regressor().partial_fit(X[rows], y[rows])


@given(problems())
def test_merging_equals_one_pass_in_any_order_and_grouping(problem):
    X, y, rng = problem
    a, b, c = np.split(np.arange(len(X)), np.sort(rng.integers(0, len(X) + 1, 2)))
    whole = Regressor().fit(X, y)
    for merged in [
        part(X, y, a).merge(part(X, y, b)).merge(part(X, y, c)),
        part(X, y, c).merge(part(X, y, b).merge(part(X, y, a))),
    ]:
        assert_same_fit(merged, whole)
        assert merged.n_samples_seen_ == len(X)


@given(problems())
def test_an_empty_model_is_neutral(problem):
    X, y, _ = problem
    model = Regressor().fit(X, y)
    for empty in [Regressor(), part(X, y, slice(0))]:
        assert_array_equal(copy.copy(model).merge(empty).coef_, model.coef_)
        assert_array_equal(empty.merge(model).coef_, model.coef_)


@given(problems())
def test_a_whole_weight_repeats_its_row(problem):
    X, y, rng = problem
    counts = rng.integers(1, 4, len(X))
    counts[:3] = 0
    repeated = Regressor().fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_same_fit(Regressor().fit(X, y, counts), repeated)


@given(problems())
def test_several_targets_are_separate_fits(problem):
    X, y, rng = problem
    Y = np.column_stack([y, rng.normal(size=len(y)), 2 * y])
    model = Regressor().fit(X, Y)
    assert model.predict(X).shape == Y.shape
    for target, column in enumerate(Y.T):
        alone = Regressor().fit(X, column)
        assert_allclose(model.coef_[target], alone.coef_, rtol=0, atol=1e-11)
        assert_allclose(model.predict(X)[:, target], alone.predict(X), rtol=0, atol=1e-9)


@given(problems())
def test_rescaling_a_column_changes_only_its_coefficient(problem):
    X, y, rng = problem
    scale = 2.0 ** rng.integers(-200, 200, X.shape[1])
    assert_allclose(Regressor().fit(X * scale, y).coef_ * scale, Regressor().fit(X, y).coef_, 1e-9)


def test_merging_changes_neither_the_other_model_nor_a_copy(rng):
    X, y = designs.ordinary(rng, 40, 2)
    other = Regressor().fit(X[:20], y[:20])
    before = other.coef_.copy()
    Regressor().merge(other).partial_fit(X[20:], y[20:])
    copy.copy(other).partial_fit(X[20:], y[20:])
    assert_array_equal(other.coef_, before)
    assert other.n_samples_seen_ == 20


def test_fit_forgets_and_partial_fit_goes_on(rng):
    X, y = designs.ordinary(rng, 40, 2)
    model = Regressor().fit(X[:, :1], -y).fit(X[:20], y[:20]).partial_fit(X[20:], y[20:])
    assert exact.Fit(X, y).coef_digits(model.coef_) > 15


def test_parameters_take_effect_at_the_next_call(rng):
    X, y = designs.ordinary(rng, 40, 2)
    model = Regressor().partial_fit(X, y).set_params(alpha=9)
    assert exact.Fit(X, y).coef_digits(model.coef_) > 15
    assert exact.Fit(X, y, alpha=9).coef_digits(Regressor(alpha=9).merge(model).coef_) > 15


@pytest.mark.parametrize(("rows", "cols"), [(400_003, 3), (60_001, 33), (5_003, 300), (1500, 700)])
@pytest.mark.parametrize("kind", ["ordinary", "twins", "drifting"])
def test_threads_never_change_the_bits(rng, rows, cols, kind):
    X, y = designs.HARD[kind](rng, rows, cols)
    first, *others = (Regressor(n_jobs=jobs).fit(X, y) for jobs in [1, 2, 5])
    for model in others:
        assert_array_equal(model.coef_, first.coef_)
        assert_array_equal(model.predict(X), first.predict(X))
