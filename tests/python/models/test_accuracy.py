"""The promise of docs/accuracy.md, against exact arithmetic."""

import math
from functools import cache

import numpy as np
import pytest
import scipy.linalg

import designs
import exact
import strd
from gramian import AccuracyWarning, Regressor

PROMISED = 11
# docs/accuracy.md states these.
KNOWN_LIMITS = {
    ("condition 1e9, noise 1e-9", 40_000): "a residual under 1e-9 of the terms, which cancel in y",
}


@cache
def problem(kind, rows, cols):
    X, y = designs.HARD[kind](np.random.default_rng(rows), rows, cols)
    return X, y, exact.Fit(X, y)


def streamed(X, y, step, **parameters):
    model = Regressor(**parameters)
    for start in range(0, len(X), step):
        model.partial_fit(X[start : start + step], y[start : start + step])
    return model


def merged(X, y, parts, **parameters):
    if parts == 1:
        return Regressor(**parameters).partial_fit(X, y)
    halves = zip(np.array_split(X, 2), np.array_split(y, 2), strict=True)
    left, right = (merged(*half, parts // 2, **parameters) for half in halves)
    return right.merge(left)


def assert_promise(model, reference):
    assert reference.coef_digits(model.coef_) >= PROMISED
    if reference.rss > 1e-19 * reference.tss:
        sigma = math.sqrt(model._fit.solution.rss[0] / reference.df_resid)
        assert exact.digits(sigma, reference.sigma) >= PROMISED


@pytest.mark.parametrize(("rows", "cols"), [(20, 4), (40_000, 5), (10_000, 24)])
@pytest.mark.parametrize("kind", designs.HARD)
def test_any_design_by_any_route(request, kernel, kind, rows, cols):
    if (kind, rows) in KNOWN_LIMITS:
        request.applymarker(pytest.mark.xfail(reason=KNOWN_LIMITS[kind, rows]))
    X, y, reference = problem(kind, rows, cols)
    assert_promise(Regressor().fit(X, y), reference)
    assert_promise(Regressor().fit(np.asfortranarray(X), y), reference)
    assert_promise(streamed(X, y, rows // 3 + 1), reference)
    assert_promise(merged(X, y, 2), reference)
    assert_promise(merged(X, y, 16), reference)


@pytest.mark.parametrize("kind", designs.HARD)
def test_one_row_at_a_time(kernel, kind):
    X, y, reference = problem(kind, 1000, 6)
    assert_promise(streamed(X, y, 1), reference)


@pytest.mark.parametrize(
    "kind", ["offset 10", "noise 1e-9", "one weak at 1e9", "three weak at 1e6", "condition 1e9"]
)
def test_wide_designs(kernel, kind):
    X, y, reference = problem(kind, 4000, 90)
    assert_promise(Regressor().fit(X, y), reference)
    assert_promise(streamed(X, y, 1500), reference)


@pytest.mark.parametrize("kind", ["few values", "drifting", "condition 1e9, noise 1e-9"])
def test_a_million_rows(kernel, kind):
    X, y, reference = problem(kind, 1_000_000, 3)
    assert_promise(Regressor().fit(X, y), reference)
    assert_promise(streamed(X, y, 1000), reference)


@pytest.mark.parametrize("kind", ["offset 10", "noise 1e-9", "twins", "condition 1e9"])
@pytest.mark.parametrize("parameters", [{"fit_intercept": False}, {"alpha": 1e-6}])
def test_without_an_intercept_and_with_a_ridge(kind, parameters):
    X, y, _ = problem(kind, 10_000, 24)
    model = Regressor(**parameters).fit(X, y)
    assert_promise(model, exact.Fit(X, y, intercept=model.fit_intercept, alpha=model.alpha))


@pytest.mark.parametrize("kind", ["ordinary", "offset 10", "noise 1e-9", "twins", "condition 1e9"])
@pytest.mark.parametrize(("rows", "cols"), [(200, 5), (2500, 16)])
def test_weighted_fits_keep_the_promise_or_match_qr(rng, kind, rows, cols):
    X, y, _ = problem(kind, rows, cols)
    weights = rng.lognormal(0, 2, rows)
    reference, roots = exact.Fit(X, y, weights), np.sqrt(weights)
    scaled = np.column_stack([roots, X * roots[:, None]])
    qr = scipy.linalg.lstsq(scaled, y * roots, cond=0, lapack_driver="gelsy")[0][1:]
    found = reference.coef_digits(Regressor().fit(X, y, weights).coef_)
    assert found >= PROMISED
    assert found >= min(reference.coef_digits(qr), 14)


@strd.needed
@pytest.mark.parametrize("name", strd.NAMES)
def test_nist(kernel, name):
    X, y, intercept, *_ = strd.load(name)
    reference = exact.Fit(X, y, intercept=intercept)
    for model in [
        Regressor(fit_intercept=intercept).fit(X, y),
        *(streamed(X, y, step, fit_intercept=intercept) for step in [1, 2, 7]),
        merged(X, y, 4, fit_intercept=intercept),
    ]:
        theta = [model.intercept_, *model.coef_] if intercept else model.coef_
        assert exact.digits(theta, reference.theta) >= (11 if name == "Filip" else 14)


@pytest.mark.parametrize("condition", [1e2, 1e5, 1e9])
def test_the_condition_is_estimated_within_a_factor_of_two(rng, condition):
    X, y = designs.conditioned(rng, 500, 8, condition)
    expected = np.linalg.cond((X - X.mean(axis=0)) / X.std(axis=0))
    assert 0.5 < Regressor().fit(X, y).condition_ / expected < 2


@pytest.mark.parametrize(("condition", "digits"), [(1e10, 10), (1e11, 8)])
def test_beyond_the_promise_accuracy_falls_gradually(rng, condition, digits):
    X, y = designs.conditioned(rng, 500, 8, condition)
    assert exact.Fit(X, y).coef_digits(Regressor().fit(X, y).coef_) >= digits


def test_a_fit_with_fewer_than_eight_digits_warns(rng):
    X, y = designs.conditioned(rng, 500, 8, 1e13)
    with pytest.warns(AccuracyWarning, match=r"only about \d correct digits"):
        model = Regressor().fit(X, y)
    assert exact.Fit(X, y).coef_digits(model.coef_) >= 4
