"""`decay`, and windows with `halflife` and `by`: each is the fit with those weights."""

import decimal
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import exact
from gramian import AccuracyWarning, CollinearWarning, Regressor, fit_rolling, load
from hard_rows import NUMBERS, assert_same_bits


def drifting(rng, rows):
    """Means that wander far from where they began."""
    X = 1e6 + np.cumsum(rng.normal(size=(rows, 2)), axis=0) + np.arange(rows)[:, None] * [0.5, 0]
    return X, X @ [2, -3] + 1e4 + rng.normal(size=rows)


def halving(ages, halflife):
    return np.exp2(-np.asarray(ages) / halflife)


def precise_fit(X, y, weights):
    """The intercept and the slopes, in 400 digits."""
    with decimal.localcontext(prec=400):
        to_decimal = np.vectorize(lambda value: decimal.Decimal(float(value)), otypes=[object])
        Z = to_decimal(np.column_stack([np.ones(len(y)), X, y]))
        rows = (Z[:, :-1].T * to_decimal(weights)) @ Z
        for j in range(len(rows)):
            pivot = rows[j] / rows[j, j]
            rows -= np.outer(rows[:, j], pivot)
            rows[j] = pivot
        return rows[:, -1].astype(float)


def window_digits(fits, i, X, y, weights):
    return exact.digits(np.r_[fits.intercept[i], fits.coef[i]], precise_fit(X, y, weights))


@pytest.mark.parametrize("window", [None, 30, 257, 900])
@pytest.mark.parametrize("halflife", [2.5, 200])
def test_windows_equal_the_weighted_fit(window, halflife, rng, kernel):
    X, y = drifting(rng, 2100)
    w = rng.uniform(0, 2, len(y)) * (rng.random(len(y)) > 0.1)
    fits = fit_rolling(X, y, window, w, halflife=halflife)
    for last in (1024, 1279, 2099):
        rows = np.arange(last + 1)[-(window or 0) :]
        weights = w[rows] * halving(last - rows, halflife)
        assert window_digits(fits, last, X[rows], y[rows], weights) >= 11
        assert fits.n[last] == np.count_nonzero(w[rows])


def test_a_million_rows(rng):
    X, y = drifting(rng, 1_000_000)
    fits = fit_rolling(X, y, halflife=10)
    assert window_digits(fits, -1, X[-2000:], y[-2000:], halving(np.arange(2000)[::-1], 10)) >= 11
    assert_array_equal(fits.n, np.arange(len(y)) + 1)
    assert fits.ok[2:].all()


@pytest.mark.parametrize("window", [None, 400])
@pytest.mark.parametrize("kind", ["precision", "frequency"])
def test_errors_and_degrees_of_freedom(kind, window, rng):
    X, y, w = rng.normal(size=(700, 2)), rng.normal(size=700), rng.uniform(1, 3, 700)
    y[650:] = np.nan  # The weights go on falling while nothing is added.
    fits = fit_rolling(X, y, window, w, halflife=40, weight_kind=kind, missing="drop")
    for last in (500, 649, 699):
        rows = np.arange(last + 1)[-(window or 0) :]
        rows = rows[rows < 650]
        weights = w[rows] * halving(last - rows, 40)
        peer = sm.WLS(y[rows], sm.add_constant(X[rows]), weights).fit()
        df = (len(rows) if kind == "precision" else weights.sum()) - 3
        assert_allclose(fits.df_resid[last], df, 1e-12)
        assert_allclose(fits.sigma[last], np.sqrt(peer.ssr / df), 1e-11)
        assert_allclose(fits.std_err[last], peer.bse[1:] * np.sqrt(peer.df_resid / df), 1e-11)
        assert_allclose(fits.r2[last], peer.rsquared, 1e-9)


@pytest.mark.parametrize("constant", [0, 3.7])
def test_a_column_that_stops_varying(constant, rng, kernel):
    X = rng.normal(size=(3000, 2))
    X[100:, 1] = constant
    y = X @ [2, -3] + 5 + rng.normal(size=3000)
    fits = fit_rolling(X, y, halflife=2)
    for last in (150, 260, *([800, 1700] if constant == 0 else [])):
        weights = halving(np.arange(last + 1)[::-1], 2)
        assert window_digits(fits, last, X[: last + 1], y[: last + 1], weights) >= 11
    assert set(fits.status[2:]) == {"ok", "collinear"}
    assert_array_equal(fits.coef[1900:, 1], 0)
    assert_allclose(fits.coef[1900:, 0], fit_rolling(X[:, :1], y, halflife=2).coef[1900:, 0], 1e-11)


def test_a_column_that_is_too_small_is_not_taken_for_a_faded_one(rng):
    X, y = rng.normal(size=(50, 2)) * [1, 1e-140], rng.normal(size=50)
    with pytest.raises(ValueError, match="too small"):
        fit_rolling(X, y, halflife=5)
    X[:, 1], X[3, 0] = rng.normal(size=50), 1e200
    with pytest.warns(AccuracyWarning, match="overflow"):
        assert fit_rolling(X, y, 10, halflife=5).ok[-1]


@pytest.mark.parametrize("window", [None, 5000])
def test_a_long_run_of_missing_rows_keeps_the_fit(window, rng):
    X, y = drifting(rng, 4000)
    y[200:3900] = np.nan
    fits = fit_rolling(X, y, window, halflife=1.5, missing="drop", min_rows=3)
    assert_allclose(fits.coef[200:3900], np.tile(fits.coef[199], (3700, 1)), 1e-11)
    assert_allclose(fits.std_err[3899], fits.std_err[199], 1e-11)
    assert window_digits(fits, -1, X[3900:], y[3900:], halving(np.arange(100)[::-1], 1.5)) >= 11
    assert (fits.n[-1], fits.n_dropped[-1]) == (300, 3700)


@pytest.mark.parametrize("window", [None, 700])
def test_half_lives_in_time(window, rng):
    X, y = drifting(rng, 1500)
    steps = rng.integers(0, 4, len(y))
    steps[600] = 10**9
    times = 2**60 + np.cumsum(steps)
    fits = fit_rolling(X, y, window, halflife=25.5, times=times)
    for last in (599, 620, 1499):
        ages = times[last] - times[: last + 1]
        rows = np.flatnonzero(ages < (window or np.inf))
        assert window_digits(fits, last, X[rows], y[rows], halving(ages[rows], 25.5)) >= 11
        assert fits.n[last] == len(rows)


def test_agrees_with_pandas(rng):
    hours = pd.to_timedelta(np.cumsum(rng.integers(0, 50, 600)), "h")
    frame = pd.DataFrame(rng.normal(size=(600, 2)), pd.Timestamp("2024") + hours, ["x", "y"])
    moving = frame.x.ewm(halflife=12)
    fits = fit_rolling(frame[["x"]], frame.y, halflife=12)
    assert_allclose(fits.coef[5:, 0], (moving.cov(frame.y) / moving.var())[5:], 1e-9)
    means = frame.ewm(halflife="90h", times=frame.index).mean()
    fits = fit_rolling(frame[["x"]], frame.y, halflife="90h")
    assert_allclose((fits.intercept + fits.coef[:, 0] * means.x)[5:], means.y[5:], 1e-9)
    # The window counts rows, and the half-life time.
    assert fit_rolling(frame[["x"]], frame.y, 50, halflife="90h").n[-1] == 50


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("halflife", [None, 30])
@pytest.mark.parametrize(("window", "timed"), [(None, 0), (None, 1), (9, 0), (400, 0), (500, 1)])
def test_each_key_is_fitted_as_if_alone(window, timed, halflife, together, rng):
    X, Y = rng.normal(size=(2500, 2)).astype(np.float32), rng.normal(size=(2500, 2))
    w, Y[::17, 0] = rng.integers(0, 5, 2500), np.nan
    keys = rng.choice([*"abcde"], 2500, p=[0.6, 0.3, 0.09, 0.008, 0.002])
    keys = np.sort(keys) if together else keys
    times = np.arange(2500.0) - 1000 * (keys == "b")

    def fit(rows, **options):
        options |= {"halflife": halflife, "times": times[rows] if timed else None}
        return fit_rolling(X[rows], Y[rows], window, w[rows], missing="drop", **options)

    fits = fit(..., by=keys)
    assert_same_bits(fits, fit(..., by=keys, n_jobs=1))
    for key in "abcde":
        alone = fit(keys == key)
        assert_array_equal(fits.status[keys == key], alone.status)
        for name in (*NUMBERS, "prediction"):
            assert_allclose(getattr(fits, name)[keys == key], getattr(alone, name), 1e-9, 1e-11)


def test_keys_of_any_kind(rng):
    X, y, codes = rng.normal(size=(300, 2)), rng.normal(size=300), rng.integers(0, 4, 300)
    fits = fit_rolling(X, y, 20, by=codes)
    pairs = pd.DataFrame({"a": codes // 2, "b": (codes % 2).astype(str)})
    assert_allclose(fit_rolling(scipy.sparse.csr_array(X), y, 20, by=pairs).coef, fits.coef, 1e-12)
    assert_same_bits(pickle.loads(pickle.dumps(fits)), fits)
    gaps = np.where(codes == 3, np.nan, codes)
    with pytest.raises(ValueError, match=r"by\[\d+\] is NaN or missing"):
        fit_rolling(X, y, 20, by=gaps)
    dropped = fit_rolling(X, y, 20, by=gaps, missing="drop")
    assert_allclose(dropped.prediction, np.where(codes == 3, np.nan, fits.prediction), 1e-12)
    assert set(dropped.status[codes == 3]) == {"too few rows"}
    assert not fit_rolling(X, y, 20, by=gaps * np.nan, missing="drop").ok.any()
    assert len(fit_rolling(X[:0], y[:0], halflife=3, by=codes[:0])) == 0
    X[123, 1] = np.inf
    with pytest.raises(ValueError, match=r"X\[123, 1\] is infinite"):
        fit_rolling(X, y, 20, by=codes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"halflife": bad}, "positive number") for bad in (0, -1, np.nan, True, [3])),
        ({"halflife": "3D"}, "needs times="),
        ({"halflife": 3, "times": np.arange(6).astype("M8[D]")}, "must be a duration"),
        ({"halflife": "3D", "times": np.arange(6)}, "times are numbers"),
        ({"halflife": 3, "times": [0, 1, 2, 3, 2, 5]}, r"times\[4\] is earlier"),
        ({"halflife": 3, "times": [5, 0, 6, 1, 2, 2], "by": [0, 1] * 3}, r"times\[4\].*that key"),
        ({"by": [0, 1]}, "X has 6 rows, but by has 2"),
        ({"by": "firm"}, "one label for each row"),
    ],
)
def test_bad_windows_are_refused(options, message, rng):
    with pytest.raises(ValueError, match=message):
        fit_rolling(rng.normal(size=(6, 1)), rng.normal(size=6), **options)


def streamed(X, y, factor, batch, **parameters):
    model = Regressor(**parameters)
    for first in range(0, len(y), batch):
        model.decay(factor).partial_fit(X[first : first + batch], y[first : first + batch])
    return model, factor ** (np.arange(len(y))[::-1] // batch)


def model_digits(model, X, y, weights):
    return exact.digits(np.r_[model.intercept_, model.coef_], precise_fit(X, y, weights))


@pytest.mark.parametrize("batch", [1, 7, 1000])
def test_decay_equals_the_weighted_fit(batch, rng, kernel):
    X, y = drifting(rng, 7000)
    model, weights = streamed(X, y, 0.9, batch)
    assert model_digits(model, X, y, weights) >= 11
    assert model.n_samples_seen_ == 7000


@pytest.mark.parametrize("kind", ["precision", "frequency"])
@pytest.mark.parametrize("cov", ["classical", "HC1"])
def test_inference_after_decay(kind, cov, rng, tmp_path):
    X, Y = rng.normal(size=(300, 2)), rng.normal(size=(300, 2))
    model, weights = streamed(X, Y, 0.8, 20, weight_kind=kind)
    model.save(tmp_path / "model.gram")
    ours = load(tmp_path / "model.gram").summary(X, Y, weights, cov=cov)[1]
    truth = Regressor(weight_kind=kind).fit(X, Y, weights).summary(X, Y, weights, cov=cov)[1]
    assert_allclose(ours.df_resid, (300 if kind == "precision" else weights.sum()) - 3, 1e-13)
    for name in ("coef", "std_err", "sigma", "r2", "log_likelihood"):
        assert_allclose(getattr(ours, name), getattr(truth, name), 1e-11)


@pytest.mark.parametrize("penalty", [{"alpha": 30}, {"l1": 0.5}])
def test_penalties_after_decay(penalty, rng):
    X, y = drifting(rng, 300)
    model, weights = streamed(X, y, 0.8, 20, **penalty)
    assert_allclose(model.coef_, Regressor(**penalty).fit(X, y, weights).coef_, 1e-11)


@pytest.mark.parametrize("batch", [1, 500])
@pytest.mark.parametrize("constant", [0, 3.7])
def test_a_stream_whose_column_stops_varying(constant, batch, rng):
    X = rng.normal(size=(3000, 2))
    X[500:, 1] = constant
    y = X @ [2, -3] + 5 + rng.normal(size=3000)
    factor = 0.5 if batch == 1 else 1e-20
    for rows in (570, 670 if constant == 0 else 540) if batch == 1 else (1000,):
        model, weights = streamed(X[:rows], y[:rows], factor, batch)
        assert model_digits(model, X[:rows], y[:rows], weights) >= 11
    model, weights = streamed(X, y, factor**3, batch)
    with pytest.warns(CollinearWarning):
        assert model.coef_[1] == 0
    assert_allclose(model.coef_[0], precise_fit(X[:, :1], y, weights)[1], 1e-11)


def test_a_long_gap_keeps_the_fit_and_then_forgets_it(rng):
    X, y = drifting(rng, 200)
    model = Regressor().fit(X[:100], y[:100])
    before = model.summary()
    for _ in range(2000):
        model.decay(0.3)
    assert_allclose(model.decay(5e-324).summary().coef, before.coef, 1e-14)
    assert_allclose(model.summary().std_err, before.std_err, 1e-12)
    assert model_digits(model.partial_fit(X[100:], y[100:]), X[100:], y[100:], np.ones(100)) >= 11


@pytest.mark.parametrize("factor", [0, -0.5, 1.0001, np.nan, np.inf, "0.5", None, True, [0.5]])
def test_a_bad_factor_changes_nothing(factor, rng):
    model = Regressor().fit(*drifting(rng, 20))
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="above 0 and at most 1"):
        model.decay(factor)
    assert pickle.dumps(model) == before


def test_a_decayed_model_still_knows_its_rows(rng):
    model = Regressor().fit(*drifting(rng, 20))
    copy = pickle.loads(pickle.dumps(model))
    with pytest.raises(ValueError, match="count twice"):
        model.decay(0.5).merge(copy)
