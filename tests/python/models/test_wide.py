"""More columns than rows: against exact arithmetic, and against the same rows' sums."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.model_selection import TimeSeriesSplit

import exact
import gramian
from gramian import CollinearWarning, Regressor, RegressorCV

pytestmark = pytest.mark.filterwarnings(
    "ignore::gramian.CollinearWarning", "ignore::gramian.GridWarning"
)
ROWS, COLS = 10, 70


def data(seed=0, rows=ROWS, cols=COLS):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, cols)), rng.normal(size=rows), rng.uniform(0.5, 2, rows)


def exact_fit(X, y, w, alpha, intercept):
    """Coefficients, intercept, RSS and spreads. Least norm is a ridge far below any scale here."""
    X, y, w = (exact.fractions(np.asarray(a).astype(object)) for a in (X, y, w))
    means, mean = (w @ X / w.sum(), w @ y / w.sum()) if intercept else (0 * X[0], 0)
    Z, ridge = X - means, Fraction(alpha) or Fraction(1, 2**400)
    coef = Z.T @ exact.solve(Z @ Z.T + np.diag(ridge / w), y - mean)
    rss = w @ (y - mean - Z @ coef) ** 2
    spread = np.sqrt((w @ Z**2).astype(float))
    return coef.astype(float), float(mean - means @ coef), float(rss), spread


def hard(kind, X, w):
    rng = np.random.default_rng(1)
    if kind == "offsets":
        X += 10.0 ** rng.integers(0, 10, COLS)
    elif kind == "a few large":
        X[:, [3, 40]] *= [1e20, 1e9]
    elif kind == "graded":
        X *= 10.0 ** rng.permutation(np.linspace(-12, 12, COLS))
    elif kind == "repeated rows":
        X[[4, 7, 9]] = X[[0, 0, 2]]
    elif kind == "repeated and large":
        X[:, 5] *= 1e15
        X[:, 6], X[:, 7] = X[:, 5], 1e18
        X[8] = X[1]
    elif kind == "close rows":
        X[3] = X[2] + 1e-7 * X[3]
    elif kind == "low rank":
        X = rng.integers(-9, 9, (ROWS, 3)) @ rng.integers(-9, 9, (3, COLS))
    elif kind == "weights":
        w = 10.0 ** rng.uniform(-8, 8, ROWS)
    elif kind == "float32":
        X = (X + 100).astype(np.float32)
    elif kind == "nanoseconds":
        X = (X * 1e12).astype(np.int64) + 1_700_000_000_000_000_000
    return X, w


KINDS = "plain,offsets,a few large,graded,repeated rows,repeated and large,close rows,low rank"


@pytest.mark.parametrize("kind", [*KINDS.split(","), "weights", "float32", "nanoseconds"])
@pytest.mark.parametrize(("alpha", "intercept"), [(0, True), (0.5, True), (1e-9, False)])
def test_the_promise_holds(kind, alpha, intercept):
    X, y, w = data()
    X, w = hard(kind, X, w)
    model = Regressor(alpha=alpha, fit_intercept=intercept).fit(X, y, w)
    coef, constant, rss, spread = exact_fit(X, y, w, alpha, intercept)
    assert np.abs((model.coef_ - coef) * spread).max() <= 1e-11 * np.abs(coef * spread).max()
    assert abs(model.intercept_ - constant) <= 1e-11 * (np.abs(coef) @ np.abs(X[0]))
    assert model._fit.solution.rss[0] == pytest.approx(rss, rel=1e-10, abs=1e-18 * (w @ y**2))


def test_least_norm_from_the_sums_under_large_offsets():
    X, y, w = data(rows=3, cols=7)
    X[:, 2:] = X[:, [0]] * np.arange(1, 6) + 1e-7 * X[:, [1]]
    X[:, 6] += X[:, 1]
    X += 1e8
    coef = exact_fit(X, y, w, 0, True)[0]
    np.testing.assert_allclose(Regressor().fit(X, y).coef_, coef, rtol=0, atol=1e-11)


def test_least_norm_without_an_intercept_for_a_target_far_from_zero():
    for seed in range(12):
        X, y, w = data(seed, 6, 20)
        X, y = X * 10.0 ** np.linspace(-6, 6, 20), y + 1e7
        X[:, -1] = 10 * X[:, -2] + 1e-2 * X[:, -1]
        coef = exact_fit(X, y, w, 0, False)[0]
        model = Regressor(fit_intercept=False).fit(X, y, w)
        assert np.linalg.norm(model.coef_ - coef) <= 1e-10 * np.linalg.norm(coef)


def test_least_norm_whose_terms_are_far_larger_than_the_target():
    for seed in range(6):
        X, y, w = data(seed, 4, 12)
        X[:, 6:] = 100 * (X[:, 6:] + 1e7)
        coef = exact_fit(X, y, w, 0, False)[0]
        model = Regressor(fit_intercept=False).fit(X, y, w)
        assert np.linalg.norm(model.coef_ - coef) <= 1e-11 * np.linalg.norm(coef)


@pytest.mark.parametrize("convert", [np.asarray, pl.DataFrame, sparse.csr_array])
def test_the_rounding_of_float32_is_not_fitted(convert):
    X, y, _ = data(rows=30)
    X = X[:, :3] @ X[:3]
    model = Regressor().fit(convert(X.astype(np.float32)), y)
    assert model.rank_ == 3
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    np.testing.assert_allclose(model.coef_, expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "rank", "cols", "offset", "error"),
    [
        (np.float32, 3, 33_000, 0, 1e-5),
        (np.float32, 20, 300, 0, 1e-5),
        (np.float32, 4, 300, 3e4, 1e-2),
        (np.float16, 4, 300, 0, 1e-2),
    ],
)
def test_rounding_is_not_fitted_at_any_width_or_offset(dtype, rank, cols, offset, error):
    X, y, _ = data(rows=30, cols=cols)
    X = data(1, 30, rank)[0] @ X[:rank]
    stored = (X + offset).astype(dtype)
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    model = Regressor().fit(stored, y)
    assert model.rank_ == Regressor().partial_fit(stored[:, :300], y).rank_ == rank
    assert np.linalg.norm(model.coef_ - expected) <= error * np.linalg.norm(expected)
    for cv in (5, "loo") if cols < 1000 else ():
        search, plain = (RegressorCV([0, 1], cv=cv).fit(Z, y) for Z in (stored, X))
        for ours, theirs in [(search.mse_path_, plain.mse_path_), (search.coef_path_, [expected])]:
            assert np.linalg.norm(ours[0] - theirs[0]) <= 10 * error * np.linalg.norm(theirs[0])


@pytest.mark.parametrize(
    ("dtype", "offset"), [(np.float16, 0), (np.float16, 20), (np.float32, 1e6)]
)
def test_independent_coarse_rows_are_all_fitted(dtype, offset):
    X, y, _ = data(rows=90, cols=200)
    X = (X + offset).astype(dtype)
    model, plain = (Regressor().fit(Z, y) for Z in (X, X.astype(float)))
    assert model.rank_ == 89
    np.testing.assert_allclose(model.coef_, plain.coef_, rtol=0, atol=1e-11)


@pytest.mark.parametrize("large", [2, 6, 9])
@pytest.mark.parametrize("scale", [1e13, 1e16, 1e25])
def test_least_norm_from_the_sums_for_unlike_scales(large, scale):
    X, y, w = data(0, 5, 12)
    X[:, -large:] *= scale
    coef, _, _, spread = exact_fit(X, y, w, 0, True)
    found = Regressor().fit(X, y, w).coef_
    assert np.abs((found - coef) * spread).max() <= 1e-11 * np.abs(coef * spread).max()


def test_a_very_wide_search_keeps_its_path_in_a_pickle():
    X, y, _ = data(rows=5, cols=33_000)
    model = RegressorCV([1, 1e5], cv="loo").fit(X, y)
    copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(model))))
    np.testing.assert_allclose(copy.coef_path_[1], Regressor(alpha=1e5).fit(X, y).coef_)


@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
@pytest.mark.parametrize("order", ["C", "F"])
def test_very_wide_rows_are_predicted(dtype, order, kernel):
    X = np.asarray(3 * data(rows=261, cols=8300)[0], dtype, order=order)
    model = Regressor(alpha=1, missing="drop").fit(X[:5], data(1, 5, 2)[0])
    expected = X @ model.coef_.T + model.intercept_
    masked = np.ma.array(X, mask=False)
    masked[259, 8290], expected[259] = np.ma.masked, np.nan
    np.testing.assert_allclose(model.predict(masked), expected, rtol=0, atol=1e-13)
    with pytest.raises(ValueError, match=r"X\[259, 8290\] is NaN"):
        Regressor(alpha=1).fit(X[:5], X[:5, :2]).predict(masked)


@pytest.mark.parametrize("collinear", ["min_norm", "drop"])
@pytest.mark.parametrize("repeated", [False, True])
def test_the_rank_rule_is_that_of_the_sums(collinear, repeated):
    X, y, w = data()
    X[:, 2], X[:, 4], X[:, 5] = X[:, 0] / 10 + X[:, 1] / 10, 3.0, 0.0
    X[7] = X[1 if repeated else 7]
    with pytest.warns(CollinearWarning, match="fewer rows"):
        model = Regressor(collinear=collinear).fit(X, y, w)
    summed = Regressor(collinear=collinear).partial_fit(X, y, w)
    assert model.rank_ == ROWS - 1 - repeated
    np.testing.assert_array_equal(model.aliased_, summed.aliased_)
    np.testing.assert_allclose(model.coef_, summed.coef_, rtol=0, atol=1e-11)
    assert not model.coef_[[4, 5]].any()
    with pytest.raises(ValueError, match="collinear with earlier"):
        Regressor(collinear="raise").fit(X, y)


INPUTS = {
    "C": np.asarray,
    "Fortran": np.asfortranarray,
    "masked": np.ma.masked_invalid,
    "csr": sparse.csr_array,
    "csc": sparse.csc_array,
    "pandas": pd.DataFrame,
    "polars": lambda X: pl.DataFrame(X, nan_to_null=True).with_columns(pl.nth(0).cast(pl.Float32)),
}


@pytest.mark.parametrize("convert", INPUTS.values(), ids=INPUTS)
@pytest.mark.parametrize("alpha", [0, 1e-3, [0.5, 2, 0.5]])
def test_any_input_with_absent_rows(convert, alpha):
    X, _, w = data(rows=40, cols=600)
    X[np.abs(X) < np.linspace(0, 2.5, 600)] = 0
    X[:, 0] = X[:, 0].round()
    Y = data(1, 40, 3)[0]
    X[3, 500], X[20, 1], X[30], Y[8, 2], w[[30, 31]] = np.nan, np.nan, np.inf, np.nan, [0, np.nan]
    present = np.delete(np.arange(40), [3, 8, 20, 30, 31])
    expected = Regressor(alpha=alpha).partial_fit(X[present], Y[present], w[present])
    model = Regressor(alpha=alpha, missing="drop").fit(convert(X), Y, w)
    assert (model.n_samples_seen_, model.n_samples_dropped_) == (35, 4)
    np.testing.assert_allclose(model.coef_, expected.coef_, rtol=0, atol=1e-12)
    np.testing.assert_allclose(model.intercept_, expected.intercept_, rtol=0, atol=1e-11)
    with pytest.raises(ValueError, match=r"X\[3, \S*500\S*\] is NaN"):
        Regressor(alpha=alpha).fit(convert(X), Y, np.nan_to_num(w))


@pytest.mark.parametrize(
    ("value", "fault"), [(np.inf, "infinite"), (np.nan, "NaN"), (1e200, "large"), (1e-200, "small")]
)
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_bad_columns_are_named(value, fault, convert):
    X, y, _ = data()
    X[:, 66] = 0
    X[4, 66] = value
    with pytest.raises(ValueError, match=rf"X\[., 66\] is (too )?{fault}"):
        Regressor(alpha=1).fit(convert(X), y)


@pytest.mark.parametrize(("rows", "cols", "targets"), [(70, 9000, 9), (780, 1100, 1)])
def test_threads_change_no_bit(rows, cols, targets):
    X, Y = data(0, rows, cols)[0], data(1, rows, targets)[0]
    one, two = (Regressor(alpha=3, n_jobs=n).fit(X, Y).coef_ for n in (1, 2))
    np.testing.assert_array_equal(one, two)
    Z = X - X.mean(axis=0)
    expected = np.linalg.solve(Z @ Z.T + 3 * np.eye(rows), Y - Y.mean(axis=0)).T @ Z
    np.testing.assert_allclose(one, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_the_model_goes_on_after_its_rows_have_changed(convert, tmp_path):
    X, y, w = data(rows=100)
    whole = Regressor().fit(X, y, w)
    first = convert(X[:ROWS].copy()), y[:ROWS].copy(), w[:ROWS].copy()
    models = [Regressor().fit(*first) for _ in range(5)]
    for values in first:
        values *= 2
    models[0].save(tmp_path / "wide.gram")
    assert X[3, :2].tobytes() not in pickle.dumps(models[1]) + (tmp_path / "wide.gram").read_bytes()
    assert models[4].summary().n == ROWS
    rest = X[ROWS:], y[ROWS:], w[ROWS:]
    for model in (
        gramian.load(tmp_path / "wide.gram").partial_fit(*rest),
        pickle.loads(pickle.dumps(models[1])).partial_fit(*rest),
        models[2].partial_fit(*rest),
        Regressor().fit(*rest).merge(models[3]),
    ):
        np.testing.assert_allclose(model.coef_, whole.coef_, rtol=0, atol=1e-11)


@pytest.mark.parametrize("kind", ["plain", "offset", "weights", "dense part", "scales", "copies"])
@pytest.mark.parametrize(("alpha", "intercept"), [(1, True), (1e-3, False), (1e-12, True)])
def test_sparse_ridge_by_iteration_is_the_dense_fit(kind, alpha, intercept):
    rng = np.random.default_rng(2)
    X = sparse.random_array((700, 6000), density=3e-3, format="csr", rng=rng).toarray()
    Y, w = rng.normal(size=(700, 2)) * [1, 1e-100], None
    if kind == "offset":
        Y[:, 0] += 1e6
    elif kind == "weights":
        w = 10 ** rng.uniform(-2, 2, 700) * (np.arange(700) != 5)
    elif kind == "dense part":
        X[:, :3] = rng.normal(size=(700, 3)) + 100
    elif kind == "scales":
        X *= 10 ** rng.uniform(-1, 1, 6000)
    elif kind == "copies" and alpha > 1e-9:
        X[1], X[2] = X[0], 0
    one, two, dense = (
        Regressor(alpha=alpha, fit_intercept=intercept, n_jobs=n).fit(Z, Y, w)
        for Z, n in [(sparse.csr_array(X), 1), (sparse.csr_array(X), 2), (X, 2)]
    )
    np.testing.assert_array_equal(one.coef_, two.coef_)
    scaled = np.abs(np.array([one.coef_ - dense.coef_, dense.coef_]) * X.std(axis=0)).max(axis=2)
    assert (scaled[0] <= 1e-11 * scaled[1]).all()
    np.testing.assert_allclose(one.intercept_, dense.intercept_, rtol=1e-9)
    np.testing.assert_allclose(one._fit.solution.rss, dense._fit.solution.rss, rtol=1e-10)


def test_sparse_ridge_needs_no_room_for_the_rows_products():
    rng = np.random.default_rng(3)
    X = sparse.random_array((200_000, 300_000), density=1e-5, format="csr", rng=rng)
    y = rng.normal(size=200_000)
    model = Regressor(alpha=2).fit(X, y)
    residuals = y - model.predict(X)
    np.testing.assert_allclose(X.T @ residuals, 2 * model.coef_, rtol=0, atol=1e-11)
    assert abs(residuals.mean()) < 1e-13


def test_sparse_ridge_that_cannot_iterate_names_the_cure():
    rng = np.random.default_rng(4)
    X = sparse.random_array((200_000, 200_001), density=1e-6, format="csr", rng=rng)
    price, y = np.eye(200_000, 1) + np.eye(200_000, 1, -1), rng.normal(size=200_000)
    unlike, alike = (sparse.hstack([X, size * price], format="csr") for size in (1e7, 1))
    with pytest.raises(ValueError, match="scale the columns to like sizes, or raise alpha"):
        Regressor(alpha=20).fit(unlike, y)
    for Z, alpha in [(alike, 20), (unlike, 1e14)]:
        model = Regressor(alpha=alpha).fit(Z, y)
        gradient = Z.T @ (y - model.predict(Z))
        np.testing.assert_allclose(gradient, alpha * model.coef_, rtol=1e-7, atol=1e-11)


def test_a_million_columns(tmp_path):
    X, y, _ = data(rows=4, cols=10**6)
    model = Regressor(alpha=1e5).fit(X, y)
    Z = X - X.mean(axis=0)
    expected = np.linalg.solve(Z @ Z.T + 1e5 * np.eye(4), y - y.mean()) @ Z
    np.testing.assert_allclose(model.coef_, expected, rtol=0, atol=1e-17)
    model.save(tmp_path / "wide.gram")
    for other in (gramian.load(tmp_path / "wide.gram"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(other.predict(X), model.predict(X))
        assert other.n_samples_seen_ == 4
        with pytest.raises(ValueError, match="call fit with all of them"):
            Regressor().merge(other)
        with pytest.raises(ValueError, match="call fit with all of them"):
            other.partial_fit(X, y)


@pytest.mark.parametrize("kind", ["plain", "a few large", "repeated rows"])
@pytest.mark.parametrize("cv", [3, TimeSeriesSplit(3), [([0, 0, 1, 5], [2, 2, 3]), ([], [1])]])
def test_folds_are_those_of_the_sums(kind, cv):
    X, _, w = data()
    X, w = hard(kind, X, w)
    Y, w[6] = data(1, ROWS, 2)[0], 0
    arguments = {"cv": cv, "alpha_per_target": True}
    model = RegressorCV([100, 1e-3], **arguments).fit(X, Y, w)
    summed = RegressorCV([100, 1e-3], [0], **arguments).fit(X, Y, w)
    X[:] = 0
    np.testing.assert_allclose(model.mse_path_, summed.mse_path_[:, 0], rtol=1e-6)
    np.testing.assert_allclose(model.coef_path_, summed.coef_path_[:, 0], rtol=1e-6)
    np.testing.assert_array_equal(model.alpha_, summed.alpha_)
