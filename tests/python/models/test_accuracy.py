"""The promise of docs/accuracy.md, against exact arithmetic."""

import math
from functools import cache

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse

import designs
import exact
import strd
from gramian import AccuracyWarning, Regressor, fit_groups, fit_rolling, ols

PROMISED = 11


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


def assert_promise(model, reference, sigma_digits=PROMISED):
    assert reference.coef_digits(model.coef_) >= PROMISED
    if reference.rss > 1e-19 * reference.tss:
        sigma = math.sqrt(model._fit.solution.rss[0] / reference.df_resid)
        assert exact.digits(sigma, reference.sigma) >= sigma_digits


@pytest.mark.parametrize(("rows", "cols"), [(20, 4), (40_000, 5), (10_000, 24)])
@pytest.mark.parametrize("kind", designs.HARD)
def test_any_design_by_any_route(kernel, kind, rows, cols):
    X, y, reference = problem(kind, rows, cols)
    sigma_digits = PROMISED
    if (kind, rows) == ("condition 1e9, noise 1e-9", 40_000):
        # Its terms cancel in y, so that the residual is well under 1e-9 of them.
        share = math.sqrt(reference.rss) / np.linalg.norm(reference.coef * reference.spread)
        sigma_digits += 2 * math.log10(share / 1e-9)
    for model in [
        Regressor().fit(X, y),
        Regressor().fit(np.asfortranarray(X), y),
        streamed(X, y, rows // 3 + 1),
        merged(X, y, 2),
        merged(X, y, 16),
    ]:
        assert_promise(model, reference, sigma_digits)


def assert_promise_by_other_routes(X, y, weights=None):
    """Also that the robust errors' second pass knows the rows again, and agrees between routes."""
    reference, rows = exact.Fit(X, y, weights), len(X)
    halves = [slice(rows // 2), slice(rows // 2, rows)]
    first, second = ((X[h], y[h], None if weights is None else weights[h]) for h in halves)
    inputs = [X, scipy.sparse.csr_array(X)]
    models = [Regressor().fit(each, y, weights) for each in inputs]
    dense, sparse = (
        model.summary(each, y, sample_weight=weights, cov="HC1").std_err
        for model, each in zip(models, inputs, strict=True)
    )
    given = np.isfinite(dense + sparse)  # Squared weights can span more than the sums hold.
    assert given[1 : X.shape[1] - 2].all()
    np.testing.assert_allclose(dense[given], sparse[given], rtol=1e-8)
    models.append(Regressor().partial_fit(*first).partial_fit(*second))
    models.append(Regressor().fit(*second).merge(Regressor().fit(*first)))
    for model in models:
        assert_promise(model, reference)
    many = [fit_groups(X, y, np.zeros(rows, int), sample_weight=weights)]
    if X.shape[1] < 8:
        many.append(fit_rolling(X, y, window=rows, sample_weight=weights))
    for fits in many:
        assert reference.coef_digits(fits.coef[-1]) >= PROMISED


@pytest.mark.parametrize(
    ("kind", "rows", "cols", "seed"),
    [
        *(("late outliers", 50_000, 14, seed) for seed in [0, 2]),
        *(("heavy rows", 7000, 18, seed) for seed in [117, 130, 170]),
    ],
)
def test_large_rows_that_the_sample_misses(kind, rows, cols, seed):
    """With most of these seeds, the residuals that the sample suggests would cost digits."""
    assert_promise_by_other_routes(*designs.HARD[kind](np.random.default_rng(seed), rows, cols))


@pytest.mark.filterwarnings("ignore::gramian.CollinearWarning")  # A half lacks some periods.
@pytest.mark.parametrize(("rows", "cols"), [(9000, 5), (800, 14)])
@pytest.mark.parametrize("kind", designs.WEIGHTS)
def test_wild_weights(rng, kind, rows, cols):
    weights = designs.WEIGHTS[kind](rng, rows)
    assert_promise_by_other_routes(*designs.periods(rng, rows, cols), weights)


def test_a_category_whose_last_level_holds_the_weight(kernel, rng):
    X, y = designs.periods(rng, 2000, 4)
    weights = np.geomspace(1e-34, 1, 2000)
    table = {"x": X[:, 0], "period": X[:, 1:] @ [1, 2, 3], "y": y, "w": weights}
    coef = ols("y ~ x + C(period)", table, weights="w").summary().coef[1:]
    assert exact.Fit(X, y, weights).coef_digits(coef) >= PROMISED


@pytest.mark.parametrize("rows", [50, 20_000])
@pytest.mark.parametrize("noise", [10**3, 10**8])
@pytest.mark.parametrize(
    ("dtype", "start"), [("i8", 2**60), ("i8", -(2**63)), (">i8", 2**60), ("u8", 2**64 - 2**31)]
)
def test_integers_beyond_doubles_fit_as_they_do_near_zero(rng, dtype, start, noise, rows):
    near = rng.integers(0, 10**9, (rows, 2))
    y = near @ [1, 2] + rng.integers(0, noise, rows)
    far, late = (near.astype(object) + start).astype(dtype), y + 2**61
    weights, cluster = rng.integers(0, 3, rows), np.arange(rows) % 9
    reference = exact.Fit(near, y, weights)
    model, peer = Regressor().fit(far, late, weights), Regressor().fit(near, y, weights)
    assert_promise(model, reference)
    assert_promise(streamed(far, late, rows // 3 + 1), exact.Fit(near, y))
    for kind in [{"cov": "HC3"}, {"cluster": cluster}]:
        found = model.summary(far, late, sample_weight=weights, **kind).std_err[1:]
        expected = peer.summary(near, y, sample_weight=weights, **kind).std_err[1:]
        assert exact.digits(found, expected) >= 9
    predicted = Regressor().fit(far, y, weights).predict(far)
    np.testing.assert_allclose(predicted, peer.predict(near), rtol=0, atol=1e-3)


def test_nanosecond_times_in_a_formula(rng):
    since = rng.integers(0, 10**9, 300)
    table = {"t": since + 1_700_000_000 * 10**9, "g": since % 2, "y": since + rng.normal(size=300)}
    model = ols("y ~ t + C(g)", table, cov="HC1")
    reference = exact.Fit(np.c_[since, since % 2], table["y"])
    assert reference.coef_digits(model.summary().coef[1:]) >= PROMISED
    assert np.abs(model.predict(table) - table["y"]).max() < 5


def test_far_sparse_and_integer_columns_in_a_long_batch(rng):
    since = rng.integers(0, 10**9, (300_000, 2))
    y = since @ [1, 2] + rng.integers(0, 10**4, len(since))
    model = Regressor().fit(scipy.sparse.csr_array(since + 1e15), y + 2**61)
    assert_promise(model, exact.Fit(since, y))


def test_coefficients_that_cancel_between_batches_keep_the_digits_of_theirs(kernel, rng):
    X, y = designs.ordinary(rng, 20_000, 5)
    other = rng.permutation(len(X))
    cancelling = X[other], -y[other] * (1 - 1e-8)
    whole = exact.Fit(np.vstack([X, cancelling[0]]), np.concatenate([y, cancelling[1]]))
    part = exact.Fit(X, y)
    error = Regressor().fit(X, y).merge(Regressor().fit(*cancelling)).coef_ - whole.coef
    assert np.abs(error * part.spread).max() <= 1e-11 * np.abs(part.coef * part.spread).max()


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
