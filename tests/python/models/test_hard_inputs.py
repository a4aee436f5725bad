"""Ordinary data on which other least-squares tools go wrong, against exact arithmetic."""

import multiprocessing
import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import designs
import exact
from gramian import CollinearWarning, Regressor


@pytest.fixture(params=[60, 60_000])
def rows(request):
    """Small inputs are always compensated; large ones are summed plainly first."""
    return request.param


def fit_exactly(X, y, weights=None, digits=11, **parameters):
    model = Regressor(**parameters).fit(X, y, weights)
    reference = exact.Fit(X, y, weights, intercept=model.fit_intercept, alpha=model.alpha)
    assert exact.digits(model.coef_, reference.coef) >= digits
    assert exact.digits(model.intercept_, reference.intercept) >= digits
    assert model.rank_ == np.shape(X)[1]
    return model


@pytest.mark.parametrize("scale", [5e7, 1e-8])
def test_columns_of_very_different_sizes(rng, rows, scale):
    X = np.column_stack([scale * rng.lognormal(size=rows), rng.integers(0, 2, rows)])
    fit_exactly(X, designs.response(rng, X))


@pytest.mark.parametrize("per_second", [1, 1000])
@pytest.mark.parametrize("y_offset", [0, 1e12])
def test_unix_time_and_an_offset_in_y(rng, rows, per_second, y_offset):
    time = (1.7e9 + rng.integers(0, 600, rows)) * per_second
    X = np.column_stack([time, rng.normal(size=rows)])
    y = designs.response(rng, X) + y_offset
    model = fit_exactly(X, y)
    theta = exact.Fit(X, y).rational
    expected = (exact.fractions(X[:20]) @ theta[1:] + theta[0]).astype(float)
    assert_allclose(model.predict(X[:20]), expected, rtol=1e-15, atol=1e-12)


def test_powers_of_the_year(rng, rows):
    year = rng.integers(1990, 2026, rows)
    fit_exactly(year[:, None] ** [1, 2, 3], np.sin(year / 7) + rng.normal(size=rows))


def test_start_and_end_times_seconds_apart(rng, rows):
    start, duration = 1.7e9 + rng.integers(0, 3e7, rows), rng.integers(1, 9, rows)
    fit_exactly(np.column_stack([start, start + duration]), duration + rng.normal(size=rows))


def test_float32_with_an_offset(rng, rows):
    X = rng.normal(1e4, 1, (rows, 3)).astype(np.float32)
    fit_exactly(X, designs.response(rng, X.astype(float)).astype(np.float32))


@pytest.mark.parametrize("collinear", ["min_norm", "drop"])
def test_all_dummies_and_an_intercept(rng, rows, collinear):
    X = np.column_stack([np.eye(3)[rng.integers(0, 3, rows)], rng.normal(size=rows)])
    y = designs.response(rng, X)
    with pytest.warns(CollinearWarning, match='^"x2" is collinear') as caught:
        model = Regressor(collinear=collinear).fit(X, y)
        model.predict(X)
    assert [warning.filename for warning in caught] == [__file__]
    assert (model.rank_, model.aliased_.tolist()) == (3, [2])
    expected = np.insert(exact.Fit(X[:, [0, 1, 3]], y).coef, 2, 0)
    if collinear == "min_norm":
        expected[:3] -= expected[:3].mean()
    assert_allclose(model.coef_, expected, rtol=0, atol=1e-11)
    with pytest.raises(ValueError, match='"x2" is collinear'):
        Regressor(collinear="raise").fit(X, y)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("unit", [1, 1e-12, 1e12])
def test_a_total_beside_its_parts_in_decimal_cents(rng, rows, dtype, unit):
    cents = rng.integers(10**5, 10**6, (rows, 3))
    X = (np.column_stack([cents, cents.sum(axis=1)]) / 100 * [1, unit, 1, 1]).astype(dtype)
    y = designs.response(rng, cents)
    with pytest.warns(CollinearWarning, match='"x3"'):
        model = Regressor(collinear="drop").fit(X, y)
    assert exact.digits(model.coef_, [*exact.Fit(X[:, :3], y).coef, 0]) >= 11


@pytest.mark.parametrize("constant", [0, 0.1, 1.7e9])
def test_a_constant_column(rng, rows, constant):
    X, y = designs.ordinary(rng, rows, 2)
    X[:, 0] = constant
    with pytest.warns(CollinearWarning, match='"x0"'):
        beside, alone = Regressor().fit(X, y), Regressor().fit(X[:, :1], y)
    assert exact.digits(beside.coef_, [0, *exact.Fit(X[:, 1:], y).coef]) >= 13
    assert (beside.coef_[0], alone.coef_[0], alone.rank_) == (0, 0, 0)
    assert alone.intercept_ == pytest.approx(y.mean(), rel=1e-14)


@pytest.mark.parametrize("constant", [0, 0.1, 1.7e9])
def test_a_constant_y(rng, rows, constant):
    X, y = rng.normal(size=(rows, 3)), np.full(rows, constant)
    model = Regressor().fit(X, y)
    assert (model.coef_.tolist(), model.intercept_) == ([0, 0, 0], constant)
    assert (model.score(X, y), model.score(X, y + 1)) == (1, 0)


def test_forty_columns_all_correlated(rng):
    X = np.sqrt(0.4) * rng.normal(size=(5000, 40)) + np.sqrt(0.6) * rng.normal(size=(5000, 1))
    fit_exactly(X, designs.response(rng, X, 0.01))


@pytest.mark.parametrize(("few", "cols"), [(1, 1), (1, 5), (3, 5), (5, 5), (20, 300)])
@pytest.mark.parametrize("intercept", [True, False])
def test_fewer_rows_than_coefficients(rng, few, cols, intercept):
    X, y = rng.normal(size=(few, cols + (not intercept))), rng.normal(size=few)
    with pytest.warns(CollinearWarning, match="fewer rows.*least norm"):
        model = Regressor(fit_intercept=intercept).fit(X, y)
    expected = np.linalg.lstsq(X - intercept * X.mean(0), y - intercept * y.mean(), rcond=1e-10)[0]
    assert_allclose(model.coef_, expected, rtol=0, atol=1e-12)
    assert_allclose(model.predict(X), y, rtol=0, atol=1e-12)
    assert model.rank_ == few - intercept


def test_a_nearly_perfect_fit(rng, rows):
    X, y = designs.ordinary(rng, rows, 3, noise=1e-9)
    assert exact.digits(fit_exactly(X, y).summary().std_err, exact.Fit(X, y).std_err) >= 11


@pytest.mark.parametrize("junk", [1e300, np.nan, np.inf])
@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_a_row_of_weight_zero_is_absent(rng, rows, junk, missing):
    X, y = designs.ordinary(rng, rows, 3)
    weights = np.arange(rows) % 3
    X[weights == 0], y[weights == 0] = junk, junk
    present = X[weights > 0], y[weights > 0], weights[weights > 0]
    model, reference = Regressor(missing=missing).fit(X, y, weights), exact.Fit(*present)
    assert reference.coef_digits(model.coef_) >= 12
    assert (model.n_samples_seen_, model.n_samples_dropped_) == (reference.rows, 0)
    assert model.score(X, y, weights) == pytest.approx(1 - reference.rss / reference.tss, 1e-12)


@pytest.mark.parametrize("where", [slice(None), 0, 37])
@pytest.mark.parametrize("weight", [1e-14, 1e14])
def test_extreme_weights(rng, rows, where, weight):
    X, y = designs.offset(rng, rows, 3)
    weights = np.ones(rows)
    weights[where] = weight
    fit_exactly(X, y, weights)


@pytest.mark.parametrize(
    ("where", "weight", "message"),
    [
        (7, -1, r"sample_weight\[7\] is negative"),
        (7, np.nan, r"sample_weight\[7\] is NaN"),
        (7, np.inf, r"sample_weight\[7\] is infinite"),
        (slice(None), 0, "every sample weight is zero"),
    ],
)
def test_bad_weights(rng, rows, where, weight, message):
    weights = np.ones(rows)
    weights[where] = weight
    with pytest.raises(ValueError, match=message):
        Regressor().fit(*designs.ordinary(rng, rows, 3), weights)


@pytest.mark.parametrize("exponent", [-300, -200, -160, -150, -140, -120, 120, 150, 153, 160, 300])
@pytest.mark.parametrize("role", ["X", "y"])
def test_extreme_values_are_right_or_refused_by_name(rng, rows, exponent, role):
    X, y = designs.ordinary(rng, rows, 3)
    expected, scale = exact.Fit(X, y).coef, 2.0 ** round(exponent * np.log2(10))
    x_scale, y_scale = ([1, scale, 1], 1) if role == "X" else (1, scale)
    try:
        coef = Regressor().fit(X * x_scale, y * y_scale).coef_
    except ValueError as error:
        assert abs(exponent) > 120
        assert str(error).startswith("X[:, 1] is too" if role == "X" else "y[:] is too")
    else:
        assert exact.digits(coef * x_scale / y_scale, expected) >= 11


def test_batches_that_are_empty_short_or_singular_alone(rng, rows):
    X = np.column_stack([np.arange(rows) >= rows // 2, np.arange(rows) // (rows // 4)])
    y = designs.response(rng, X)
    model = Regressor()
    for batch in np.split(np.arange(rows), [0, 1, 1, rows // 4, rows // 2, rows - 1]):
        model.partial_fit(X[batch], y[batch])
    assert exact.Fit(X, y).coef_digits(model.coef_) >= 12


def test_a_stream_warns_once_of_the_same_columns(rng):
    model = Regressor()
    with pytest.warns(CollinearWarning) as caught:
        for _ in range(3):
            X, y = designs.ordinary(rng, 10, 1)
            assert model.partial_fit(X[:, [0, 0]], y).rank_ == 1
    assert len(caught) == 1


def test_ridge_leaves_a_large_mean_alone(rng, rows):
    X, y = designs.ordinary(rng, rows, 3)
    model = fit_exactly(X, y + 1e6, alpha=1e3 * rows)
    assert model.intercept_ == pytest.approx(y.mean() + 1e6, abs=0.01)


def test_without_an_intercept_score_is_still_centred(rng, rows):
    X, y = designs.offset(rng, rows, 2)
    model = fit_exactly(X, y, fit_intercept=False)
    expected = 1 - exact.Fit(X, y, intercept=False).rss / exact.Fit(X, y).tss
    assert expected < 0
    assert model.score(X, y) == pytest.approx(expected, rel=1e-12)


def fit_in_child(X, y):
    return Regressor(n_jobs=2).partial_fit(X, y).coef_


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fit_in_a_forked_child(rng):
    X, y = designs.ordinary(rng, 200_000, 8)
    expected = fit_in_child(X, y)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fit_in_child, (X, y)).get(timeout=60), expected)
