"""Rank where the input is coarse or nearly dependent, and the fit and R² that follow from it."""

import pickle

import numpy as np
import pytest

import exact
import gramian
from gramian import Regressor, RegressorCV, _core
from gramian._fitting.settings import Settings
from gramian._models.many import fit_options

pytestmark = pytest.mark.filterwarnings(
    "ignore::gramian.CollinearWarning", "ignore::gramian.AccuracyWarning"
)
either_rule = pytest.mark.parametrize("collinear", ["min_norm", "drop"])


def cosines(rng, rows=1500, cols=150):
    points = rng.normal(size=(rows, 2))
    X = np.cos(points @ rng.normal(size=(2, cols)) + rng.uniform(0, 6.3, cols))
    return X, np.sin(3 * points).prod(axis=1) + rng.normal(0, 0.1, rows)


def powers(rng, rows=1000, degree=15):
    t = np.linspace(0, 1, rows)
    return t[:, None] ** np.arange(1, degree + 1), np.sin(20 * t) + rng.normal(0, 0.02, rows)


def bands(rng, rows=1500, cols=60):
    """Broad peaks that overlap, as in a spectrum."""
    peaks = np.exp(-(((np.linspace(0, 1, cols) - np.linspace(0, 1, 12)[:, None]) / 0.22) ** 2))
    amounts = rng.uniform(size=(rows, 12))
    return amounts @ peaks, amounts[:, 5] + rng.normal(0, 0.01, rows)


def offset(rng, rows=1000):
    """A spread of one step of float16."""
    X = rng.normal(1500, 1, (rows, 2))
    return X, X @ [1, -2] + rng.normal(size=rows)


def with_total(rng, rows, dtype="f4"):
    parts = rng.lognormal(size=(rows, 3))
    return np.c_[parts, parts.sum(axis=1)].astype(dtype)


def r2_of(y, fitted):
    return 1 - np.sum((y - fitted) ** 2) / np.sum((y - y.mean()) ** 2)


def r2_by_qr(X, y):
    q = np.linalg.qr(np.c_[np.ones(len(y)), X.astype(float)])[0]
    return r2_of(y, q @ (q.T @ y))


def as_good(r2, X, y):
    """Leaving out columns of noise costs about one residual variance each."""
    rows, cols = X.shape
    return 1 - r2 <= (1 - r2_by_qr(X, y)) * (1 + (2 * cols + 25) / (rows - cols))


@pytest.fixture(
    params=[(cosines, "f4"), (powers, "f4"), (powers, "f2"), (bands, "f2"), (offset, "f2")],
    ids=lambda case: f"{case[0].__name__}-{case[1]}",
)
def coarse(request, rng):
    design, dtype = request.param
    X, y = design(rng)
    return X.astype(dtype), y


@either_rule
def test_coarse_input_fits_as_well_as_qr(coarse, collinear):
    X, y = coarse
    model = Regressor(collinear=collinear).fit(X, y)
    r2 = r2_of(y, X.astype(float) @ model.coef_ + model.intercept_)
    assert as_good(r2, X, y)
    restored = pickle.loads(pickle.dumps(model))
    for reported in (model.score(X, y), model.summary().r2, restored.summary().r2):
        assert reported == pytest.approx(r2, abs=1e-7)
    assert restored.summary().df_resid == len(y) - 1 - model.rank_


def test_streams_merges_and_several_targets_keep_the_signal(coarse, rng):
    X, y = coarse
    streamed = Regressor().fit(X[::2], y[::2]).partial_fit(X[1::2], y[1::2])
    merged = Regressor().fit(X[:99], y[:99]).merge(Regressor().fit(X[99:], y[99:]))
    both = Regressor().fit(X, np.c_[rng.normal(size=len(y)), y])
    for fitted in (streamed.predict(X), merged.predict(X), both.predict(X)[:, 1]):
        assert as_good(r2_of(y, fitted), X, y)


def test_groups_and_windows_keep_the_signal(rng):
    X, y = powers(rng, 120, 13)
    X = X.astype("f4")
    for fits in (gramian.fit_groups(X, y, np.zeros(120)), gramian.fit_rolling(X, y, 120)):
        r2 = r2_of(y, X.astype(float) @ fits.coef[-1] + fits.intercept[-1])
        assert as_good(r2, X, y)
        assert fits.r2[-1] == pytest.approx(r2, abs=1e-7)


def test_a_formula_keeps_the_signal(rng):
    X, y = powers(rng)
    X = X.astype("f4")
    data = {"y": y} | {f"x{j}": column for j, column in enumerate(X.T)}
    assert as_good(gramian.ols("y ~ .", data).summary().r2, X, y)


@pytest.mark.parametrize("penalty", [{"l1": 1e-13}, {"positive": True}])
@pytest.mark.parametrize(("design", "dtype"), [(powers, "f4"), (offset, "f2")])
def test_selection_keeps_the_signal(rng, penalty, design, dtype):
    X, y = design(rng)
    X = (X * np.sign(Regressor().fit(X.astype(dtype).astype(float), y).coef_)).astype(dtype)
    same_values = Regressor(**penalty).fit(X.astype(float), y).score(X, y)
    assert 1 - Regressor(**penalty).fit(X, y).score(X, y) < 1.05 * (1 - same_values)


def test_cross_validation_keeps_the_signal(rng):
    X, y = offset(rng)
    X = X.astype("f2")
    assert as_good(RegressorCV(alphas=[0, 1e3]).fit(X, y).score(X, y), X, y)


@pytest.mark.parametrize("rows", [5, 8, 100, 5000])
@pytest.mark.parametrize("noise", ["none", "even", "proportional"])
def test_a_float32_total_is_found(rng, rows, noise):
    for _ in range(20):
        X = with_total(rng, rows)
        y = X @ rng.normal(size=4)
        y += {"none": 0, "even": 1, "proportional": X[:, 3]}[noise] * rng.normal(size=rows)
        assert Regressor().fit(X, y).rank_ == 3


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_least_norm_shares_the_fit_with_a_coarse_total(rng, dtype):
    X = with_total(rng, 500, dtype)
    model = Regressor().fit(X, X[:, :3] @ [1.0, 2, 3] + rng.normal(size=500))
    assert model.coef_ @ [1, 1, 1, -1] == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize(("dtype", "mean"), [("f4", 1e3), ("f8", 1.7e9)])
def test_a_total_far_from_zero_is_found_and_shares_the_fit(rng, dtype, mean):
    for _ in range(10):
        parts = rng.normal(mean, 1, (500, 3))
        X, y = np.c_[parts, parts.sum(axis=1)].astype(dtype), parts[:, 0] + rng.normal(size=500)
        assert Regressor().fit(X, y, rng.lognormal(0, 1.5, 500)).rank_ == 3
        assert Regressor().fit(X, y).coef_ @ [1, 1, 1, -1] == pytest.approx(0, abs=1e-3)


def test_a_total_is_found_in_every_group(rng):
    X = with_total(rng, 30_000)
    y = X[:, 0] + rng.normal(size=len(X))
    assert set(gramian.fit_groups(X, y, np.arange(len(X)) // 30).rank) == {3}


@either_rule
def test_a_total_is_found_beside_columns_whose_signal_is_kept(rng, collinear):
    X, y = powers(rng)
    X = np.c_[with_total(rng, len(y)), X.astype("f4")]
    model = Regressor(collinear=collinear).fit(X, y + X[:, 0])
    assert model.summary().aliased[0] == "x3"
    assert as_good(model.score(X, y + X[:, 0]), X, y + X[:, 0])


def test_positive_coefficients_do_not_chase_the_rounding_of_shares(rng):
    for _ in range(10):
        X = rng.dirichlet([1, 1, 1], 200).astype("f4")
        assert Regressor(positive=True).fit(X, X[:, 0] + rng.normal(size=200)).coef_.max() < 10


def test_a_coarse_row_counts_by_its_share(rng):
    X = rng.normal(1000, 0.1, (10_000, 1))
    model = Regressor().fit(X, rng.normal(size=len(X)))
    assert model.partial_fit(np.full((1, 1), 1000, "f2"), [0.0]).rank_ == 1


def test_a_cubic_in_float32_years_keeps_a_weak_signal(rng):
    year = rng.integers(1990, 2026, 2000)
    X = (year[:, None] ** [1, 2, 3]).astype("f4")
    y = ((year - 2007) / 17) ** 3 + rng.normal(0, 0.7, len(year))
    assert as_good(Regressor().fit(X, y).score(X, y), X, y)
    assert as_good(gramian.fit_groups(X, y, np.zeros(len(y))).r2[0], X, y)


@pytest.mark.parametrize("route", ["add", "merge"])
@pytest.mark.parametrize("order", [1, -1])
def test_each_streamed_group_has_the_rounding_of_its_own_rows(rng, route, order):
    """Group 0 is float64 but for one row, group 1 is float32, and group 2 float64."""
    fine = rng.normal(1000, 0.1, (4000, 4))
    batches = [
        (fine[:1].astype("f2"), 0),
        (fine, 0),
        (with_total(rng, 50), 1),
        (with_total(rng, 50).astype(float), 2),
    ]
    total = _core.GroupSums(3, 4, 1)
    for X, group in batches[::order]:
        part = total if route == "add" else _core.GroupSums(3, 4, 1)
        part.add(X, rng.normal(size=(len(X), 1)), np.full(len(X), group), None, False, 1)
        if part is not total:
            total.merge(part, np.arange(3), [0, 1, 2, 3], 1)
        total = pickle.loads(pickle.dumps(total))
    assert list(total.fit(fit_options(Settings()), 1)["rank"]) == [4, 3, 4]


@pytest.mark.parametrize("shape", [(200, 30), (20, 70)])
@pytest.mark.parametrize("extra", ["zeros", "copy", "ones", "difference"])
def test_a_penalised_fit_sees_a_constant_among_dependent_columns(rng, shape, extra):
    """A constant may also be the small difference of two columns."""
    X = rng.integers(-99, 99, shape).astype(float)
    last = {"zeros": 0, "copy": X[:, 0], "ones": 1, "difference": X[:, 0] + 2.0**-13}[extra]
    X[:, -1] = last
    y = rng.normal(5, 1, len(X))
    model = Regressor(fit_intercept=False, alpha=1e4).fit(X, y)
    spans = shape[0] < shape[1] or extra in ("ones", "difference")
    expected = 1 - np.sum((y - X @ model.coef_) ** 2) / np.sum((y - y.mean() * spans) ** 2)
    assert model.summary().r2 == pytest.approx(expected)


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2"])
def test_a_wide_design_gets_the_least_norm_that_fits(rng, dtype):
    X, y = rng.normal(size=(60, 150)).astype(dtype), rng.normal(size=60)
    centred = X.astype(float) - X.astype(float).mean(axis=0)
    expected = np.linalg.lstsq(centred, y - y.mean(), rcond=1e-10)[0]
    np.testing.assert_allclose(Regressor().fit(X, y).coef_, expected, atol=1e-10)


@pytest.mark.parametrize("degree", [25, 40])
def test_least_norm_does_not_move_along_nearly_null_directions(rng, degree):
    X, y = powers(rng, degree=degree)
    X = np.c_[np.repeat(rng.normal(size=(len(y), 1)), 2, axis=1), X * 10.0 ** np.arange(degree)]
    y += X[:, 0]
    model = Regressor().fit(X, y)
    assert model.summary().r2 >= Regressor(collinear="drop").fit(X, y).summary().r2 - 1e-9
    assert model.score(X, y) == pytest.approx(model.summary().r2, abs=1e-5)
    assert model.coef_[:2] == pytest.approx([0.5, 0.5], abs=0.01)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("columns", ["shares", "dummies", "ones", "trap", "none"])
def test_r2_is_centred_where_the_columns_span_a_constant(rng, kernel, dtype, columns):
    dummies = np.eye(3)[np.arange(90) % 3]
    X = {
        "shares": rng.dirichlet([1, 1, 1], 90),
        "dummies": dummies,
        "ones": np.c_[rng.normal(size=(90, 2)), np.ones(90)],
        "trap": np.c_[dummies, np.ones(90)],
        "none": rng.normal(100, 1, (90, 3)),
    }[columns].astype(dtype)
    y = 100 + X[:, 0].astype(float) + rng.normal(size=90)
    rss = np.sum((y - X @ np.linalg.lstsq(X.astype(float), y, rcond=None)[0]) ** 2)
    expected = 1 - rss / np.sum((y - y.mean() * (columns != "none")) ** 2)
    got = [
        Regressor(fit_intercept=False).fit(X, y).summary().r2,
        Regressor(fit_intercept=False, alpha=1e-12).fit(X, y).summary().r2,
        Regressor(fit_intercept=False, l1=1e-12).fit(X, y).summary().r2,
        gramian.fit_groups(X, y, np.zeros(90), fit_intercept=False).r2[0],
        gramian.fit_rolling(X, y, 90, fit_intercept=False).r2[-1],
    ]
    assert got == pytest.approx([expected] * 5, abs=1e-9)


@pytest.mark.parametrize("heavy", [1e20, 1e28, 1e30])
@pytest.mark.parametrize("batches", [1, 4])
def test_one_heavy_row_hides_no_spread_and_no_dependence(heavy, batches):
    rng = np.random.default_rng(5)
    X, w = 1e6 + rng.normal(size=(80, 3)), np.ones(80)
    y, w[37] = X @ [1, 2, 3] + rng.normal(size=80), heavy

    def fitted(X):
        model = Regressor()
        for rows in np.split(np.arange(80), batches):
            model.partial_fit(X[rows], y[rows], w[rows])
        return model

    np.testing.assert_allclose(fitted(X).coef_, exact.Fit(X, y, w).coef, rtol=1e-11)
    with pytest.warns(gramian.CollinearWarning):
        assert fitted(np.c_[X, 0.1 * X[:, 0] + X[:, 1]]).aliased_.tolist() == [3]
