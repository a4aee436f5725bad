"""The reference is itself checked: against plain Fractions and NIST's certified values."""

import numpy as np
import pytest

import exact
import strd


@pytest.mark.parametrize("weighted", [False, True])
def test_gram_equals_plain_fractions(weighted):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(30, 4)) * [1, 1e-9, 0, 1e12] * 10.0 ** rng.integers(-5, 5, (30, 4))
    weights = rng.uniform(size=30) if weighted else np.ones(30)
    expected = (exact.fractions(Z).T * exact.fractions(weights)) @ exact.fractions(Z)
    assert (exact.gram(Z, weights if weighted else None) == expected).all()


def test_wide_systems_are_solved_far_beyond_float64():
    rng = np.random.default_rng(1)
    X, coef = rng.integers(-99, 99, (60, 30)), rng.integers(1, 9, 30)
    assert max(abs(exact.Fit(X, X @ coef + 5).rational - [5, *coef.tolist()])) < 1e-70


@strd.needed
@pytest.mark.parametrize("name", strd.NAMES)
def test_agrees_with_certified_values(name):
    data = strd.load(name)
    fit = exact.Fit(data.X, data.y, intercept=data.intercept)
    left_by_rounding_the_data = 7 if name == "Filip" else 13
    assert exact.digits(fit.theta, data.theta) > left_by_rounding_the_data
    assert exact.digits(fit.std_err, data.std_err) > left_by_rounding_the_data
    assert exact.digits(fit.sigma, data.sigma) > left_by_rounding_the_data
