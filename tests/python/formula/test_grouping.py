"""Keys of groups and clusters, over many batches and files."""

import itertools
import pickle
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import statsmodels.formula.api as smf

from gramian import AccuracyWarning, GramianWarning, Regressor, ols


def panel(rng, rows, groups):
    frame = pd.DataFrame({"g": rng.integers(0, groups, rows), "x": rng.normal(size=rows) + 1e4})
    return frame.assign(y=frame.x * (frame.g % 5) + rng.normal(size=rows))


def files(folder, frames):
    paths = [folder / f"{k:02}.parquet" for k in range(len(frames))]
    for frame, path in zip(frames, paths, strict=True):
        pq.write_table(pa.Table.from_pandas(frame, preserve_index=False), path)
    return paths


def pieces(frame, count):
    return [frame.iloc[rows] for rows in np.array_split(np.arange(len(frame)), count)]


@pytest.mark.parametrize("groups", [2, 30, 300])
@pytest.mark.parametrize("order", ["g", "kind", "x"])
def test_groups_from_many_files_are_fitted_as_if_alone(tmp_path, rng, groups, order):
    frame = panel(rng, 15_000, groups).assign(kind=rng.choice(list("abc"), 15_000))
    frame = frame.assign(g="firm " + frame.g.astype(str), w=rng.uniform(1, 2, len(frame)))
    frame.loc[::50, "x"] = np.nan
    paths = files(tmp_path, pieces(frame.sort_values(order), 40 if groups == 300 else 5))
    fits = ols("y ~ kind + x", paths, by="g", weights="w")
    assert fits.keys.tolist() == sorted(set(frame.g))
    assert fits.n_dropped.tolist() == frame.x.isna().groupby(frame.g).sum().tolist()
    for k in (0, groups - 1):
        own = frame[frame.g == fits.keys[k]].dropna()
        peer = smf.wls("y ~ kind + I(x - 1e4)", own, weights=own.w).fit()
        np.testing.assert_allclose(fits.coef[k], peer.params[1:], rtol=1e-7, atol=1e-10)
        np.testing.assert_allclose(fits.std_err[k], peer.bse[1:], rtol=1e-8)
    alone = ols("y ~ kind + x", paths, by="g", weights="w", n_jobs=1)
    assert np.array_equal(alone.coef, fits.coef)


def test_groups_with_many_columns(tmp_path, rng):
    frame = panel(rng, 2600, 2).assign(kind=np.arange(2600) % 130)
    fits = ols("y ~ C(kind) + x", files(tmp_path, pieces(frame, 3)), by="g")
    peer = smf.ols("y ~ C(kind) + I(x - 1e4)", frame[frame.g == 1]).fit()
    np.testing.assert_allclose(fits.coef[1], peer.params[1:], atol=1e-8)


@pytest.mark.parametrize("rows", [60, 9000])
def test_a_group_that_overflows_in_a_file_stops_no_other(tmp_path, rng, rows):
    frame = panel(rng, rows, 2)
    frame.loc[frame.g == 0, "x"] *= 1e200
    with pytest.warns(AccuracyWarning, match="1 of 2 groups"):
        fits = ols("y ~ x", files(tmp_path, pieces(frame, 3)), by="g")
    assert fits.status.tolist() == ["out of range", "ok"]
    assert fits.n.tolist() == frame.groupby("g").size().tolist()


MOMENTS = pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(np.arange(12), "h")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (np.arange(12), np.arange(12.0)),
        (np.arange(12), np.arange(12).astype(str)),
        (-np.arange(12.0), -np.arange(12, dtype=np.float32) + 0),
        (2**62 + np.arange(12), 2**62 + np.arange(12, dtype=np.uint64)),
        (MOMENTS.as_unit("ns"), MOMENTS.as_unit("ms").tz_convert("Asia/Tokyo")),
    ],
)
def test_a_key_is_one_key_in_files_of_different_types(tmp_path, rng, first, second):
    frame = panel(rng, 400, 12)
    halves = zip(pieces(frame, 2), (first, second), strict=True)
    paths = files(tmp_path, [half.assign(g=keys[half.g.to_numpy()]) for half, keys in halves])
    assert sorted(ols("y ~ x", paths, by="g").n) == sorted(frame.groupby("g").size())
    peer = smf.ols("y ~ x", frame).fit(cov_type="cluster", cov_kwds={"groups": frame.g})
    np.testing.assert_allclose(ols("y ~ x", paths, cluster="g").summary().std_err, peer.bse, 1e-5)


def test_partitions_tell_clusters_apart_as_one_array_does(rng):
    frame = panel(rng, 400, 6).sort_values("g", ignore_index=True)
    labels = np.array([1, "1", 2**70, 2**70 + 1, 0.5, "0.5"], object)[frame.g]
    X = dd.from_pandas(frame[["x"]], npartitions=7)
    summary = Regressor().fit(X, frame.y).summary(X, frame.y.to_numpy(), cluster=labels)
    peer = smf.ols("y ~ x", frame).fit(cov_type="cluster", cov_kwds={"groups": frame.g})
    np.testing.assert_allclose(summary.std_err, peer.bse, 1e-5)


def test_keys_from_text_are_numbers_only_if_they_are_spelled_so(tmp_path):
    for keys, found in [([10, 9], [9, 10]), ([1.5, 10], [1.5, 10]), (["07", "7"], ["07", "7"])]:
        path = tmp_path / "keys.csv"
        path.write_text("g,x,y\n" + "".join(f"{g},{x},{x * x}\n" for g in keys for x in range(3)))
        assert ols("y ~ x", path, by="g").keys.tolist() == found


@pytest.mark.parametrize(
    ("term", "cure"),
    [
        ("center(x)", "I((x - 5) / 2)"),
        ("scale(x)", "I((x - 5) / 2)"),
        ("poly(x, 2)", "poly(x, 2, raw=True)"),
        ("bs(x, df=5)", "bs(x, knots=[4, 6], lower_bound=0, upper_bound=10)"),
    ],
)
def test_no_term_learns_from_other_groups(rng, term, cure):
    frame = panel(rng, 200, 2).assign(x=rng.uniform(0, 10, 200))
    with pytest.raises(ValueError, match="all groups' rows together") as refusal:
        ols(f"y ~ {term}", frame, by="g")
    assert cure in str(refusal.value)
    alone = ols(f"y ~ {cure}", frame[frame.g == 0]).summary().coef[1:]
    np.testing.assert_allclose(ols(f"y ~ {cure}", frame, by="g").coef[0], alone, 1e-8)


@pytest.mark.parametrize("from_files", [False, True])
def test_a_group_without_the_base_level_claims_no_contrast_with_it(tmp_path, rng, from_files):
    frame = panel(rng, 60, 1).assign(g=np.repeat([0, 1], 30), size=list("abc" * 10 + "bc" * 15))
    fits = ols("y ~ size + x", files(tmp_path, pieces(frame, 3)) if from_files else frame, by="g")
    whole, lacking = (rows.set_index("term") for _, rows in fits.to_frame().groupby("g"))
    assert whole[["coef", "p_value"]].notna().all(axis=None)
    assert lacking.std_err.isna().tolist() == lacking.p_value.isna().tolist() == [1, 1, 1, 0]
    assert lacking.coef.isna().tolist() == [0, 0, 1, 0] and fits.coef[1, 1] == 0
    peer = smf.ols("y ~ size + I(x - 1e4)", frame[30:]).fit()
    assert lacking.std_err["x"] == pytest.approx(peer.bse.iloc[-1])


def test_a_file_without_any_key_adds_no_group(tmp_path, rng):
    frame = panel(rng, 60, 3).astype({"g": str})
    paths = files(tmp_path, [frame.assign(g=None), frame, frame.assign(g=None)])
    with pytest.warns(GramianWarning, match="120 rows without a value of g"):
        assert ols("y ~ x", paths, by="g").n.tolist() == frame.groupby("g").size().tolist()


def test_objects_are_equal_in_a_formula_as_beside_arrays(rng):
    frame = panel(rng, 200, 4)

    def keyed(*values):
        return frame.assign(g=np.array(values, object)[frame.g])

    assert len(ols("y ~ x", keyed(1, 1.0, True, "a"), by="g")) == 2
    assert len(ols("y ~ x", keyed(2**70, 2**70 + 1, 1, 2), by="g")) == 4
    alike = keyed(1, "1", 2, 3)
    with pytest.raises(ValueError, match=r"all written '1'.*astype\(str\)"):
        ols("y ~ x", alike, by="g")
    assert len(ols("y ~ x", alike.astype({"g": str}), by="g")) == 3


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (MOMENTS[:2], MOMENTS[:2].tz_convert("Asia/Tokyo")),
        (np.array([False, True]), np.array([0, 1])),
        (np.array([Decimal("1.5"), Decimal("2.5")]), np.array([Decimal("1.50"), Decimal("2.50")])),
    ],
)
def test_a_level_is_never_doubled_by_its_type(tmp_path, rng, first, second):
    frame = panel(rng, 40, 2)

    def fit(*types):
        frames = [frame.assign(g=keys[frame.g.to_numpy()]) for keys in types]
        return ols("y ~ C(g)", files(tmp_path, frames))

    with pytest.raises(ValueError, match="same type, unit and time zone"):
        fit(first, second)
    assert len(fit(second, second).summary().coef) == 2


@pytest.mark.parametrize("from_files", [False, True])
@pytest.mark.parametrize("others", ["C(unit) + C(period)", "C(period)"])
def test_groups_leave_out_a_chosen_base_level_as_a_single_fit_does(tmp_path, from_files, others):
    row = np.arange(96)
    frame = pd.DataFrame({"unit": row // 4, "period": row % 4, "g": row // 48})
    frame = frame.assign(treated=frame.unit % 2, y=np.random.default_rng(0).normal(size=96))
    formula = f"y ~ {others} + C(period, Treatment(1)):treated"
    frame["unit"] %= 12
    fits = ols(formula, files(tmp_path, pieces(frame, 3)) if from_files else frame, by="g")
    events = "C(period, Treatment(1))"
    kept = [0, 2, 3] if "unit" in others else [1, 0, 2, 3]
    for g, rows in frame.groupby("g"):
        terms = " + ".join(f"I((period == {k}) * treated)" for k in kept)
        expected = smf.ols(f"y ~ {others} + {terms}", rows).fit()
        own = [name.startswith(events) for name in fits.names]
        np.testing.assert_allclose(fits.coef[g, own], expected.params[-len(kept) :])
        np.testing.assert_allclose(fits.std_err[g, own], expected.bse[-len(kept) :])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([False, True], [0, 1]),
        (np.float32([0.1, 0.2]), [0.1, 0.3]),
        (pd.date_range("2024", periods=2), pd.date_range("2024", periods=2, tz="UTC")),
        ([Decimal("1.5"), Decimal("10.0")], [Decimal("1.50"), Decimal("3.25")]),
        ([Decimal("1.5"), Decimal("10.0")], [10, 20]),
        (
            pd.date_range("2024-01-01", periods=2, tz="Asia/Tokyo"),
            pd.date_range("2024-01-01", periods=2, tz="Asia/Tokyo").tz_convert("UTC"),
        ),
    ],
)
def test_a_merge_does_not_make_two_levels_of_one_value(first, second):
    models = [ols("y ~ C(g)", {"y": [1, 2], "g": g}) for g in (first, second)]
    for one, other in itertools.permutations(pickle.loads(pickle.dumps(models))):
        with pytest.raises(ValueError, match="has one value as"):
            one.merge(other)


def test_the_hour_that_a_clock_repeats_is_two_levels():
    hours = pd.date_range("2020-11-01", periods=4, freq="h", tz="America/New_York")
    frame = pd.DataFrame({"hour": hours, "y": [1.0, 2, 4, 8]})
    model = ols("y ~ C(hour)", dd.from_pandas(frame, npartitions=2))
    np.testing.assert_allclose(model.predict(frame), frame.y)


@pytest.mark.parametrize(
    "keys", [[b"a", b"b", None], pd.arrays.IntervalArray.from_tuples([(0, 1), (1, 2), None])]
)
def test_missing_bytes_and_intervals_of_polars_are_missing(keys):
    frame = pd.DataFrame({"g": keys, "y": [1.0, 3, 9]})
    if not isinstance(keys, list):
        frame = frame.astype({"g": "category"})
    model = ols("y ~ C(g)", pl.from_pandas(frame))
    assert list(model.params.values()) == pytest.approx([1, 2])


def test_long_keys_are_not_rounded_for_being_predictors_too():
    frame = panel(np.random.default_rng(0), 40, 4)
    frame["g"] = frame.g + 2**60 * (frame.index > 0)
    with pytest.raises(ValueError, match="copy of the column"):
        ols("y ~ x + I(g > 9)", frame, cluster="g")
    model = ols("y ~ x + I(g > 9)", frame.assign(copy=frame.g), cluster="copy")
    assert model.summary().clusters == (frame.g.nunique(),)
