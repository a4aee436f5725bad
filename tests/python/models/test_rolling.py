"""fit_rolling: the promise in every window, what a window holds, and predictions."""

import datetime
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.regression.rolling import RollingOLS

import exact
from gramian import AccuracyWarning, fit_rolling
from hard_rows import KINDS, NUMBERS, assert_same_bits, check_promise, ill_conditioned, ordinary


def rows_of(last, window):
    return slice(0 if window is None else max(0, last + 1 - window), last + 1)


@pytest.mark.parametrize("window", [20, 256, 1000, None])
@pytest.mark.parametrize("kind", KINDS)
def test_every_window_keeps_the_promise(kind, window, rng, kernel):
    X, y = kind(rng, 2600)
    fits = fit_rolling(X, y, window)
    for last in (1023, 1024, 1279, 2047, *rng.integers(1000, 2599, 3)):
        rows = rows_of(last, window)
        truth = check_promise(fits, last, X[rows], y[rows])
        predicted = truth.rational @ [1, *(Fraction(float(value)) for value in X[last + 1])]
        assert exact.digits(fits.prediction[last + 1], float(predicted)) >= 10


@pytest.mark.parametrize("window", [100_000, None])
def test_long_windows_keep_the_promise(window, rng):
    X, y = ill_conditioned(rng, 300_000)
    X[0] = 1e3
    fits = fit_rolling(X, y, window, min_rows=1000)
    for last in (200_001, 299_999):
        check_promise(fits, last, X[rows_of(last, window)], y[rows_of(last, window)])


@pytest.mark.parametrize("features", [1, 24])
@pytest.mark.parametrize("window", [40, 63, 64, 65, 255, 257, 258, 400, 700])
def test_all_windows_agree_with_statsmodels(window, features, rng):
    X, y = rng.normal(size=(1100, features)), rng.normal(size=1100)
    fits, peer = fit_rolling(X, y, window), RollingOLS(y, sm.add_constant(X), window).fit()
    assert_allclose(np.column_stack([fits.intercept, fits.coef]), peer.params, 1e-8, 1e-10)
    assert_allclose(np.column_stack([fits.intercept_std_err, fits.std_err]), peer.bse, 1e-8)
    assert_allclose(
        fits.prediction[1:], (peer.params[:-1] * sm.add_constant(X)[1:]).sum(1), 0, 1e-9
    )
    assert np.isnan(fits.prediction[0])
    assert set(fits.status[: window - 1]) == {"too few rows"} and fits.ok[window - 1 :].all()


@pytest.mark.parametrize("window", [1, 2, 3, 129, 385, 5000, 10**30, None])
@pytest.mark.parametrize("rows", [0, 1, 256, 1500])
def test_a_window_holds_its_own_rows(window, rows, rng):
    y = rng.integers(0, 1000, rows)
    fits = fit_rolling(np.zeros((rows, 1)), y, window, min_rows=1)
    peer = pd.Series(y).rolling(min(window or 10**6, 10**6), min_periods=1)
    assert_array_equal(fits.n, peer.count())
    assert_allclose(fits.intercept, peer.mean(), 1e-13)


@pytest.mark.parametrize("span", ["1s", "45s", "20min", "3h"])
def test_windows_by_time_hold_the_rows_that_pandas_gives_them(span, rng, kernel):
    steps = rng.choice([0, 1, 7, 5000], 6000, p=[0.4, 0.4, 0.199, 0.001])
    steps[2000:2700] = 0
    index = pd.Timestamp("2024-03-30", tz="Europe/Oslo") + pd.to_timedelta(steps.cumsum(), "s")
    X, y = ordinary(rng, len(steps))
    fits = fit_rolling(pd.DataFrame(X, index), y, span, min_rows=1)
    counts = pd.Series(y, index).rolling(span).count().to_numpy(int)
    assert_array_equal(fits.n, counts)
    for last in rng.choice(np.flatnonzero(counts > 9), 6):
        check_promise(fits, last, X[rows_of(last, counts[last])], y[rows_of(last, counts[last])])


def test_times_of_any_type(rng):
    days = np.cumsum(rng.integers(0, 4, 100))
    dates = np.datetime64("2024-01-01") + days
    X, y = ordinary(rng, 100)
    expected = fit_rolling(X, y, 30, times=days)
    assert_array_equal(expected.ok, days - days[0] >= 30)
    for window, times in [
        (29.5, days),
        (15.0, days / 2),
        (30, days + 2**62),
        ("30D", dates),
        (np.timedelta64(29 * 24 + 1, "h"), dates),
        (datetime.timedelta(30), dates.tolist()),
        (datetime.timedelta(30), pl.Series(dates)),
        ("30D", pl.Series(dates.astype("datetime64[ms]")).dt.replace_time_zone("UTC")),
        (pd.Timedelta(days=30), pd.Series(dates.astype("datetime64[ns]"))),
    ]:
        assert_same_bits(fit_rolling(X, y, window, times=times), expected)


@pytest.mark.filterwarnings("ignore::gramian.AccuracyWarning")
@pytest.mark.parametrize("size", [1e18, 1e300])
@pytest.mark.parametrize("window", [50, 600])
def test_an_outlier_changes_only_its_own_windows(window, size, rng, kernel):
    X, y = ordinary(rng, 3000)
    clean = fit_rolling(X, y, window)
    X[1000, 1], y[1000] = size, -size
    spoiled = fit_rolling(X, y, window)
    assert_same_bits(clean, spoiled, np.r_[:1000, 1000 + window : 3000])
    assert (clean.coef != spoiled.coef)[1000 : 1000 + window].all()


def test_windows_out_of_range_are_flagged(rng):
    X, y = ordinary(rng, 100)
    y[40] = 1e300
    with pytest.warns(AccuracyWarning, match="10 of 100 windows hold values whose squares"):
        assert set(fit_rolling(X, y, 10).status[40:50]) == {"out of range"}


@pytest.mark.parametrize("window", [30, None])
def test_a_prediction_never_sees_its_own_row(window, rng):
    X, y = ordinary(rng, 400)
    before = fit_rolling(X, y, window).prediction
    y[256] += 1000
    after = fit_rolling(X, y, window).prediction
    assert_array_equal(after[:257], before[:257])
    assert after[257] != before[257]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("window", [60, 700])
def test_weights_targets_and_missing_rows(window, intercept, rng):
    X, y = ordinary(rng, 1500)
    Y, weights = np.column_stack([y, rng.normal(size=1500)]), rng.random(1500)
    weights[::9], Y[5::11, 1], X[7::13, 0] = 0, np.nan, np.nan
    options = {"missing": "drop", "fit_intercept": intercept}
    fits = fit_rolling(X, Y, window, weights, **options)
    complete = ~np.isnan(X[:, 0] + Y[:, 1])
    for last in (800, 1499):
        rows = np.arange(1500)[rows_of(last, window)]
        assert fits.n_dropped[last] == np.count_nonzero(~complete[rows] & (weights[rows] > 0))
        rows = rows[complete[rows]]
        for t in range(2):
            truth = exact.Fit(X[rows], Y[rows, t], weights[rows], intercept=intercept)
            assert_allclose(fits.coef[last, t], truth.coef, 1e-13)
            assert_allclose(fits.std_err[last, t], truth.std_err[-3:], 1e-13)
    # A row needs neither a target nor a weight to be predicted.
    expected = fits.intercept[:-1] + np.einsum("itj,ij->it", fits.coef[:-1], X[1:])
    assert_allclose(fits.prediction[1:], expected, 0, 1e-12)
    sparse = fit_rolling(scipy.sparse.csr_matrix(X), Y, window, weights, **options)
    assert_same_bits(fits, sparse)
    assert_array_equal(fits.prediction, sparse.prediction)


@pytest.mark.parametrize("collinear", ["min_norm", "drop"])
def test_collinear_stretches_are_flagged(collinear, rng):
    X, y = ordinary(rng, 300)
    X[50:100, 0] = 7
    X[150:200, 2] = 2 * X[150:200, 1]
    fits = fit_rolling(X, y, 20, collinear=collinear)
    assert_array_equal(np.flatnonzero(fits.status == "collinear"), np.r_[69:100, 169:200])
    assert_allclose(fits.coef[80], [0, *exact.Fit(X[61:81, 1:], y[61:81]).coef], 1e-13)
    truth = exact.Fit(X[161:181, :2], y[161:181])
    shares = [1, 1, 0] if collinear == "drop" else [1, 0.2, 0.4]
    assert_allclose(fits.coef[180], truth.coef[[0, 1, 1]] * shares, 1e-13)
    assert_allclose(fits.std_err[180, 0], truth.std_err[1], 1e-13)
    assert_allclose(fits.prediction[181], truth.theta @ [1, *X[181, :2]], 1e-13)


def test_when_a_window_is_full(rng):
    X, y = ordinary(rng, 30)
    for fits, first in [
        (fit_rolling(X, y, None), 3),
        (fit_rolling(X, y, None, min_rows=10), 9),
        (fit_rolling(X, y, 20, min_rows=6), 5),
        (fit_rolling(X, y, 31), 30),
    ]:
        assert_array_equal(fits.ok, np.arange(30) >= first)
        assert all(np.isnan(getattr(fits, name)[:first]).all() for name in NUMBERS)
    assert list(fits.to_frame().row[3:5]) == [0, 1]


@pytest.mark.parametrize("window", [7, 250, 9000, None])
def test_threads_change_no_bit(window, rng):
    X, y = ordinary(rng, 40_000)
    one, many = (fit_rolling(X, y, window, n_jobs=jobs) for jobs in (1, 5))
    assert_same_bits(one, many)
    assert_array_equal(one.prediction, many.prediction)


DATES = np.array(["2024-01-01", "2024-01-02", "2024-01-03"], "datetime64[D]")


@pytest.mark.parametrize(
    ("window", "options", "message"),
    [
        (0, {}, "window must be a whole number of rows"),
        (2.5, {}, "window must be a whole number of rows"),
        (2, {"min_rows": 3}, "the window has only 2 rows"),
        ("3D", {}, "needs times="),
        ("3D", {"times": [1, 2, 3]}, "times are numbers"),
        (3, {"times": DATES}, "times are dates"),
        ("3", {"times": DATES}, "needs a unit"),
        ("-3D", {"times": DATES}, "positive duration"),
        (np.timedelta64(1, "M"), {"times": DATES}, "fixed length"),
        ("3D", {"times": DATES[::-1]}, r"times\[1\] is earlier"),
        ("3D", {"times": np.append(DATES[:2], np.datetime64("NaT"))}, r"times\[2\] is missing"),
        (3, {"times": [1, np.nan, 3]}, r"times\[1\] is missing"),
        (3, {"times": ["a", "b", "c"]}, "numbers or dates"),
        (3, {"times": [1, 2]}, "X has 3 rows, but times has 2"),
        (2, {"sample_weight": [1, np.nan, 1]}, r"sample_weight\[1\] is NaN"),
    ],
)
def test_errors_name_the_cause(window, options, message):
    with pytest.raises(ValueError, match=message):
        fit_rolling(np.ones((3, 1)), np.ones(3), window, **options)


def test_a_name_in_place_of_the_times_is_shown(rng):
    with pytest.raises(ValueError, match=r"not a column's name \('year'\)"):
        fit_rolling(rng.normal(size=(9, 1)), rng.normal(size=9), 3, times="year")
