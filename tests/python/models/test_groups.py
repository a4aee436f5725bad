"""fit_groups: the promise in every group, degenerate groups, keys and inputs."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import exact
from gramian import AccuracyWarning, Regressor, _core, fit_groups
from gramian._data.design import Design, Indicator
from gramian._data.inputs import read_batch
from gramian._fitting.settings import Settings
from gramian._models.groups import GroupFits
from gramian._models.many import fit_options
from hard_rows import (
    KINDS,
    NUMBERS,
    assert_same_bits,
    check_promise,
    ill_conditioned,
    ordinary,
    outliers,
    time_stamps,
)

# Either side of a block, of a vector of groups, and of the change from lanes to accumulators.
SIZES = [12, 13, 20, 31, 64, 255, 256, 257, 258, 600, 1024, 1025, 3000]


def shuffled_labels(rng, sizes):
    return rng.permutation(np.repeat(np.arange(len(sizes)), sizes))


@pytest.mark.parametrize("kind", KINDS)
def test_every_group_keeps_the_promise(kind, rng, kernel):
    groups = shuffled_labels(rng, SIZES)
    X, y = kind(rng, len(groups))
    fits = fit_groups(X, y, groups)
    for k in fits.keys:
        check_promise(fits, k, X[groups == k], y[groups == k])


@pytest.mark.parametrize("intercept", [True, False])
def test_weights_of_any_size(intercept, rng):
    groups = shuffled_labels(rng, [20, 40, 300, 1500])
    X, y = ordinary(rng, len(groups))
    weights = rng.random(len(y))
    weights[::7], weights[3::50], weights[5::600] = 0, 1e-14, 1e14
    junk = np.where(weights[:, None] > 0, X, [np.nan, np.inf, 1e300])
    fits = fit_groups(junk, y, groups, weights, fit_intercept=intercept)
    assert not fits.n_dropped.any()
    for k in fits.keys:
        check_promise(fits, k, X[groups == k], y[groups == k], weights[groups == k], intercept)


@pytest.mark.parametrize("features", [1, 20, 130])
def test_widths_and_targets_agree_with_statsmodels(features, rng):
    groups = shuffled_labels(rng, [200, 1100])
    X, Y = rng.normal(size=(1300, features)), rng.normal(size=(1300, 2))
    fits = fit_groups(X, Y, groups)
    assert fits.coef.shape == (2, 2, features)
    frame = fits.to_frame()
    for (key, target), rows in frame.groupby(["key", "target"]):
        peer = sm.OLS(Y[groups == key, int(target[1])], sm.add_constant(X[groups == key])).fit()
        expected = np.column_stack([peer.params, peer.bse, peer.tvalues, peer.pvalues])
        assert_allclose(rows[["coef", "std_err", "t", "p_value"]], expected, 1e-8, 1e-12)
        assert_allclose(rows.r2, peer.rsquared, 1e-9)


def test_weights_that_decay_to_nothing(rng, kernel):
    X, y = ordinary(rng, 540)
    weights = 0.25 ** np.arange(540.0)[::-1]
    fits = fit_groups(X, y, np.zeros(540, int), weights)
    assert exact.Fit(X[-60:], y[-60:], weights[-60:]).coef_digits(fits.coef[0]) >= 11


@pytest.mark.filterwarnings("ignore::gramian.GramianWarning")
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rank_is_that_of_a_regressor_on_either_side_of_rounding(dtype, intercept, rng):
    groups = np.arange(6000) // 20
    X, y = ordinary(rng, len(groups))
    X += 10.0 ** rng.integers(0, 4, 300)[groups, None]
    X[:, 2] = X[:, 0] - X[:, 1] + np.logspace(-17, -1, 300)[groups] * rng.normal(size=6000)
    X = X.astype(dtype)
    fits = fit_groups(X, y, groups, fit_intercept=intercept)
    model = Regressor(fit_intercept=intercept)
    ranks = [model.fit(X[groups == k], y[groups == k]).rank_ for k in range(300)]
    assert list(fits.rank) == ranks and set(ranks) == {2, 3}


def dependent_columns(rng, kind, rows):
    X = rng.normal(size=(rows, 7)) * 10.0 ** rng.integers(-2, 3, 7) + rng.choice([0, 50], 7)
    if kind == "dummies":
        X[:, 1:4] = np.eye(3)[rng.integers(0, 3, rows)]
    elif kind == "copies":
        X[:, 2], X[:, 6], X[:, 3] = X[:, 0], 1000 * X[:, 0], 0.1
    elif kind == "shifted":
        X[:, 4] = X[:, 1] + 32
    else:
        X[:, 2], X[:, 5] = X[:, 0] + X[:, 1], 0.3 * X[:, 1] - X[:, 4]
    return X.astype(np.float32 if kind == "float32 totals" else float)


@pytest.mark.filterwarnings("ignore::gramian.GramianWarning")
@pytest.mark.parametrize("kind", ["dummies", "copies", "shifted", "totals", "float32 totals"])
@pytest.mark.parametrize("collinear", ["min_norm", "drop"])
@pytest.mark.parametrize("intercept", [True, False])
def test_collinear_groups_are_fitted_as_each_is_alone(kind, collinear, intercept, rng, kernel):
    sizes = [2, 3, 5, 7, 9, 12, 20, 40, 90, 200]
    parts = [dependent_columns(rng, kind, size) for size in sizes]
    parts[6] = rng.normal(size=(20, 7)).astype(parts[0].dtype)
    X, groups = np.vstack(parts), np.repeat(np.arange(len(sizes)), sizes)
    y, weights = X @ rng.normal(size=7) + rng.normal(size=len(X)), rng.uniform(1, 3, len(X))
    options = {"collinear": collinear, "fit_intercept": intercept}
    fits = fit_groups(X, y, groups, weights, **options)
    for k, rows in enumerate(groups == np.arange(len(sizes))[:, None]):
        alone = Regressor(**options).fit(X[rows], y[rows], weights[rows])
        assert fits.rank[k] == alone.rank_
        assert_allclose(fits.coef[k], alone.coef_, 1e-10, 1e-13 * abs(alone.coef_).max())
        assert_allclose(fits.intercept[k], alone.intercept_, 1e-10, 1e-10)
        if fits.df_resid[k] > 0:
            summary = alone.summary()
            errors = np.r_[fits.intercept_std_err[k], fits.std_err[k]][-len(summary.std_err) :]
            assert_allclose(errors, summary.std_err, 1e-10)
            assert_allclose([fits.sigma[k], fits.r2[k]], [summary.sigma, summary.r2], 1e-10)


@pytest.mark.filterwarnings("ignore::gramian.GramianWarning")
def test_groups_of_fewer_rows_than_columns_have_the_least_norm(rng, kernel):
    X, y = rng.normal(size=(30, 4, 9)), rng.normal(size=(30, 4, 1))
    fits = fit_groups(X.reshape(-1, 9), y.ravel(), np.arange(120) // 4, fit_intercept=False)
    assert_allclose(fits.coef, (np.linalg.pinv(X) @ y)[..., 0], 0, 1e-13)


def test_frequency_weights_repeat_rows(rng):
    groups = shuffled_labels(rng, [9, 1100])
    X, y = ordinary(rng, len(groups))
    counts = rng.integers(1, 4, len(y))
    weighted = fit_groups(X, y, groups, counts, weight_kind="frequency")
    repeated = fit_groups(*(np.repeat(a, counts, axis=0) for a in (X, y, groups)))
    for name in (*NUMBERS, "df_resid"):
        assert_allclose(getattr(weighted, name), getattr(repeated, name), 1e-11)


@pytest.mark.parametrize("size", [40, 1100])
def test_degenerate_groups_are_flagged_and_the_rest_are_right(size, rng, kernel):
    groups = shuffled_labels(rng, [size, 1, 2, 3, 4, size, size, size, size])
    X, y = ordinary(rng, len(groups))
    X[groups == 5, 1] = 0.1
    cents = np.round(X[groups == 6, :2], 2)
    X[groups == 6] = np.column_stack([cents, np.round(cents.sum(axis=1), 2)])
    y[groups == 7] = np.nan
    y[groups == 8] = 0.3
    fits = fit_groups(X, y, groups, missing="drop")
    assert list(fits.rank) == [3, 0, 1, 2, 3, 2, 2, 0, 3]
    assert list(fits.ok) == [True, False, False, False, True, False, False, False, True]
    assert set(fits.status[[1, 2, 3, 5, 6]]) == {"collinear"}
    assert (fits.status[7], fits.n[7], fits.n_dropped[7]) == ("too few rows", 0, size)
    check_promise(fits, 0, X[groups == 0], y[groups == 0])
    for k in range(1, 7):
        rows, target = X[groups == k], y[groups == k]
        least_norm = np.linalg.pinv(rows - rows.mean(axis=0), 1e-10) @ target if k > 1 else 0
        assert_allclose(fits.coef[k], least_norm, atol=1e-9)
        assert_allclose(fits.intercept[k], np.mean(target - rows @ fits.coef[k]), atol=1e-9)
    assert np.isnan(fits.std_err[[1, 2, 3, 4, 6, 7]]).all() and np.isnan(fits.coef[7]).all()
    assert list(np.isnan(fits.std_err[5])) == [False, True, False]
    assert not fits.coef[8].any() and fits.intercept[8] == 0.3 and np.isnan(fits.r2[8])

    dropping = fit_groups(X, y, groups, missing="drop", collinear="drop")
    truth = exact.Fit(X[groups == 6, :2], y[groups == 6])
    assert_allclose(dropping.coef[6], [*truth.coef, 0], 1e-11)
    assert_allclose(dropping.std_err[6], [*truth.std_err[1:], np.nan], 1e-11)


@pytest.mark.parametrize("size", [30, 1100])
@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_a_group_out_of_range_stops_no_other(scale, size, rng):
    groups = shuffled_labels(rng, [size, size])
    X, y = ordinary(rng, len(groups))
    X[groups == 0, 1] *= scale
    with pytest.warns(AccuracyWarning, match="1 of 2 groups hold values whose squares"):
        fits = fit_groups(X, y, groups)
    assert fits.status[0] == "out of range" and np.isnan(fits.coef[0]).all()
    check_promise(fits, 1, X[groups == 1], y[groups == 1])
    X[groups == 1, 1] *= scale
    with pytest.raises(ValueError, match=r"X\[:, 1\] is too (large|small)"):
        fit_groups(X, y, groups)


def test_an_ill_conditioned_group_warns(rng):
    X, y = ordinary(rng, 100)
    X[:50, 1] = X[:50, 0] + 1e-13 * X[:50, 1]
    with pytest.warns(AccuracyWarning, match="1 of 2 groups are so ill-conditioned"):
        assert list(fit_groups(X, y, np.arange(100) // 50).status) == ["inaccurate", "ok"]


@pytest.mark.parametrize("kind", [ill_conditioned, outliers, time_stamps])
def test_many_well_mixed_groups_keep_the_promise(kind, rng, kernel):
    # These are summed without sorting.
    groups = rng.integers(0, 1001, 70_003)
    X, y = kind(rng, len(groups))
    groups[5000:5040] = 1000
    weights = rng.integers(0, 3, len(y))
    y[::97] = np.nan
    keys = np.ma.array(groups, mask=np.arange(len(y)) % 50 == 0)
    fits = fit_groups(X, y, keys, weights, missing="drop", n_jobs=1)
    assert_same_bits(fits, fit_groups(X, y, keys, weights, missing="drop", n_jobs=3))
    used = ~keys.mask & ~np.isnan(y) & (weights > 0)
    assert_array_equal(fits.n, np.bincount(groups[used]))
    for k in (0, 1000, groups[-1]):
        rows = used & (groups == k)
        check_promise(fits, k, X[rows], y[rows], weights[rows])
    X[50] = np.inf
    assert_array_equal(fit_groups(X, y, keys, weights + 1, missing="drop").ok, True)
    with pytest.raises(ValueError, match=r"y\[\d+\] is NaN"):
        fit_groups(X[51:], y[51:], groups[51:])


def test_threads_change_no_bit(rng):
    groups = shuffled_labels(rng, [*rng.integers(1, 60, 3000), 40_000, 70_000])
    X, y = ordinary(rng, len(groups))
    assert_same_bits(fit_groups(X, y, groups, n_jobs=1), fit_groups(X, y, groups, n_jobs=5))


DAYS = [datetime.date(2024, 1, day) for day in (1, 5, 9)]
SORTED_KEYS = {
    "gaps": np.array([-3, 0, 9]),
    "far apart": np.array([-(2**63), 2**62, 2**62 + 1]),
    "unsigned": np.array([2**64 - 4, 2**64 - 2, 2**64 - 1], np.uint64),
    "narrow": np.array([-128, 0, 127], np.int8),
    "big-endian": np.array([1, 2, 256], ">i4"),
    "floats": np.array([-1.5, 0, np.inf]),
    "text": np.array(["", "a long name", "a long name too"]),
    "bytes": np.array([b"a", b"ab", b"abc"]),
    "dates": np.array(DAYS, "datetime64[ns]"),
    "list": [1, 2**63, 2**63 + 1],
    "mixed": [1, "1", "a"],
    "tuples": [("a", 1), ("a", 2), ("b", 1)],
    "pandas text": pd.Series(["a", "b", "é"]),
    "pandas categories": pd.Series(pd.Categorical(["a", "b", "c"], ["c", "unused", "b", "a"])),
    "pandas zoned": pd.Series(pd.to_datetime(DAYS).tz_localize("Asia/Tokyo")),
    "polars text": pl.Series(["a", "b", "é"]),
    "polars categories": pl.Series(["a", "b", "c"], dtype=pl.Categorical),
    "polars enum": pl.Series(["a", "b", "c"], dtype=pl.Enum(["c", "unused", "b", "a"])),
    "polars dates": pl.Series(DAYS),
    "arrow text": pa.chunked_array([["a"], ["b", "c"]]),
    "arrow dictionary": pa.chunked_array([pa.array(["a", "b", "c"]).dictionary_encode()]),
    "arrow array": pa.array(["a", "b", "c"]),
}


def taken(keys, rows):
    if isinstance(keys, list):
        return [keys[row] for row in rows]
    return keys[rows] if isinstance(keys, pl.Series) else keys.take(rows)


@pytest.mark.parametrize("name", SORTED_KEYS)
def test_keys_of_any_type(name, rng):
    keys, labels = SORTED_KEYS[name], shuffled_labels(rng, [10, 11, 12])
    X, y = ordinary(rng, len(labels))
    fits = fit_groups(X, y, taken(keys, labels))
    assert list(fits.keys) == (keys if isinstance(keys, list) else list(np.asarray(keys)))
    assert_same_bits(fits, fit_groups(X, y, labels))
    assert len(fits.to_frame()) == 12


def test_many_scattered_keys(rng):
    keys = rng.choice(rng.integers(-(2**62), 2**62, 40_000), 90_000)
    for groups in (keys, keys.astype(str)):
        fits = fit_groups(np.ones((len(keys), 1)), np.ones(len(keys)), groups)
        assert_array_equal(np.unique(groups, return_counts=True)[0], fits.keys)
        assert_array_equal(np.unique(groups, return_counts=True)[1], fits.n)


@pytest.mark.parametrize(
    "groups",
    [
        np.array([0.0, -0.0, np.nan, 1]),
        np.ma.array([1, 1, 1, 2], mask=[0, 0, 1, 0]),
        np.array(["2020", "2020", "NaT", "2021"], "datetime64[D]"),
        ["a", "a", None, "b"],
        ["a", "a", pd.NA, "b"],
        pd.Series([1, 1, None, 2], dtype="Int64"),
        pd.DataFrame({"a": [1, 1, 1, 1], "b": ["u", "u", None, "v"]}),
        pl.Series([2**60, 2**60, None, 2**60 + 1]),
        pl.Series(["a", "a", None, "b"]),
        pl.Series([False, False, None, True]),
        pa.chunked_array([["a", "a", None, "b"]]),
        pa.array([2**60, 2**60, None, 2**60 + 1]),
    ],
)
def test_missing_keys(groups):
    X, y = np.arange(4.0)[:, None], np.ones(4)
    with pytest.raises(ValueError, match=r"groups\[2\] is NaN or missing"):
        fit_groups(X, y, groups)
    assert list(fit_groups(X, y, groups, missing="drop").n) == [2, 1]
    assert list(fit_groups(X, y, groups, [1, 1, 0, 1]).n) == [2, 1]


def test_frames_keep_their_names(rng):
    X, y = ordinary(rng, 200)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    keys = pd.DataFrame({"firm": rng.choice(["p", "q"], 200), "term": rng.integers(1, 3, 200)})
    fits = pickle.loads(pickle.dumps(fit_groups(frame, y, keys)))
    assert list(fits.keys) == [("p", 1), ("p", 2), ("q", 1), ("q", 2)]
    rows = (keys.firm == "q") & (keys.term == 1)
    check_promise(fits, 2, X[rows], y[rows])
    tidy = fits.to_frame()
    assert list(tidy.iloc[9][["firm", "term_", "term", "coef"]]) == ["q", 1, "a", fits.coef[2, 0]]
    assert repr(fits) == "<GroupFits of 4 groups: 4 ok>"


@pytest.mark.parametrize("size", [60, 1500])
def test_every_kind_of_input_gives_the_dense_answer(size, rng):
    groups = shuffled_labels(rng, [size] * 3)
    n = len(groups)
    codes = rng.integers(0, 3, n)
    X = np.column_stack([rng.integers(0, 4, n), codes == 1, codes == 2]).astype(float)
    y, gaps = rng.normal(size=n), rng.random(n) < 0.1
    holed = np.where(gaps[:, None] & [True, False, False], np.nan, X)
    table = pa.table({str(j): pa.array(holed[:, j], from_pandas=True) for j in range(3)})
    expected = fit_groups(X[~gaps], y[~gaps], groups[~gaps])
    for given in (
        np.asfortranarray(holed),
        holed.astype(">f2"),
        holed[::-1, ::-1].copy()[::-1, ::-1],
        np.ma.array(X.astype(np.uint8), mask=np.isnan(holed)),
        scipy.sparse.csr_matrix(holed),
        pa.concat_tables([table[:13], table[13:]]),
        pl.from_arrow(table),
        Design([X[:, 0], Indicator(np.where(gaps, -1, codes), 2, np.array([-1, 0, 1]))]),
    ):
        fits = fit_groups(given, y, groups, missing="drop")
        assert_allclose(fits.coef, expected.coef, 1e-11)
        assert_array_equal(fits.n_dropped, np.bincount(groups[gaps]))


@pytest.mark.parametrize("size", [50, 2000])
def test_errors_name_the_cause(size, rng):
    groups = shuffled_labels(rng, [size] * 3)
    X, y = ordinary(rng, len(groups))
    with pytest.raises(ValueError, match=r"sample_weight\[77\] is negative"):
        fit_groups(X, y, groups, np.where(np.arange(len(y)) == 77, -1, 1))
    with pytest.raises(ValueError, match="rows, but groups has 5"):
        fit_groups(X, y, groups[:5])
    with pytest.raises(ValueError, match="different pandas indexes"):
        fit_groups(pd.DataFrame(X), y, pd.Series(groups)[::-1])
    with pytest.raises(ValueError, match="collinear must be one of"):
        fit_groups(X, y, groups, collinear="raise")
    X[91, 2] = np.nan
    with pytest.raises(ValueError, match=r"X\[91, 2\] is NaN"):
        fit_groups(X, y, groups)
    y[140] = np.inf
    with pytest.raises(ValueError, match=r"y\[140\] is infinite"):
        fit_groups(X, y, groups, missing="drop")
    with pytest.raises(ValueError, match="not a whole number below 2"):
        _core.accumulate_groups(X, y, groups, 2)


def test_no_rows():
    fits = fit_groups(np.empty((0, 2)), np.empty(0), [])
    assert fits.coef.shape == (0, 2) and fits.to_frame().empty


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("largest", "pieces"), [(700, 9), (2300, 2)])
def test_batches_keep_the_promise(kind, rng, largest, pieces):
    groups = np.sort(shuffled_labels(rng, [30, largest, 70]))[::-1]
    X, y = kind(rng, len(groups))
    total = _core.GroupSums(3, X.shape[1], 1)
    for rows in np.array_split(np.arange(len(y)), pieces):
        part = _core.GroupSums(3, X.shape[1], 1)
        part.add(X[rows], y[rows], 2 - groups[rows], None, False, 0)
        total.merge(
            pickle.loads(pickle.dumps(part)), np.array([2, 1, 0]), list(range(X.shape[1])), 0
        )
    arrays = total.fit(fit_options(Settings()), 0)
    fits = GroupFits(arrays, read_batch(X, y).schema, Settings(), np.arange(3), ("key",))
    for k in range(3):
        check_promise(fits, k, X[groups == k], y[groups == k])


@pytest.mark.parametrize("column", [pd.Series, pl.Series, np.array, list])
def test_a_list_of_columns_gives_their_combinations(rng, column):
    X, y = ordinary(rng, 200)
    shop, late = rng.choice(["a", "b"], 200), np.arange(200) >= 90
    fits = fit_groups(X, y, [pd.Series(shop, name="shop"), column(late)])
    assert fits.keys.tolist() == [("a", False), ("a", True), ("b", False), ("b", True)]
    assert fits.key_names == ("shop", "key1")
    rows = (shop == "b") & ~late
    expected = np.linalg.lstsq(np.c_[np.ones(200), X][rows], y[rows], rcond=None)[0]
    np.testing.assert_allclose(fits.coef[2], expected[1:], 1e-9)


def test_a_name_in_place_of_the_keys_is_shown(rng):
    with pytest.raises(ValueError, match="one label for each row, but is 'shop'"):
        fit_groups(*ordinary(rng, 4), "shop")


def test_a_short_column_among_the_keys_is_named(rng):
    with pytest.raises(ValueError, match=r"X has 4 rows, but groups\[1\] has 3"):
        fit_groups(*ordinary(rng, 4), [np.arange(4), np.arange(3)])


def test_errors_keep_their_digits_in_groups_of_every_condition(kernel, rng):
    keys = np.repeat(np.arange(12), 30)
    X = 10.0 ** (-keys[:, None] / 2) * rng.normal(size=(360, 9)) + rng.normal(size=(360, 1))
    X *= np.geomspace(1e-6, 1e6, 9)
    y = rng.normal(size=360)
    fits = fit_groups(X, y, keys)
    for k in range(12):
        truth = exact.Fit(X[keys == k], y[keys == k])
        assert_allclose(fits.std_err[k], truth.std_err[1:], 1e-12)
