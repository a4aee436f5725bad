"""Robust errors, saving, merging, groups and Dask, through `ols`."""

import pickle
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from matplotlib import pyplot
from sklearn.linear_model import Lasso

import gramian
from gramian import ols
from gramian._fitting import storage
from houses import assert_params, make_houses, reference

FORMULA = "price ~ area * heating + district"
HOUSES = make_houses(200).sort_values("district", ascending=False, ignore_index=True)
GAPS = HOUSES.astype({"street": float, "weight": float})
for row, column in [(3, "area"), (60, "street"), (61, "weight"), (150, "district")]:
    GAPS.loc[row, column] = np.nan


def assert_errors(model, expected):
    summary = model.summary()
    assert_params(model, expected.params)
    np.testing.assert_allclose(summary.std_err, expected.bse[summary.names], rtol=1e-9)
    np.testing.assert_allclose(summary.p_value, expected.pvalues[summary.names], rtol=1e-6)
    assert summary.n == expected.nobs


@pytest.fixture(params=["frame", "files", "dask"])
def data(request, tmp_path):
    """GAPS, in pieces that see different districts."""
    if request.param == "dask":
        return dd.from_pandas(GAPS, npartitions=5)
    GAPS[:70].to_csv(tmp_path / "a.csv")
    GAPS[70:].astype({"street": int}).to_parquet(tmp_path / "b.parquet")
    return GAPS if request.param == "frame" else tmp_path


@pytest.mark.parametrize("cov", ["classical", "HC1", "HC3"])
def test_errors_are_those_of_statsmodels(cov, data):
    complete = GAPS.dropna(subset=["area", "district", "weight"])
    expected = reference(
        FORMULA, complete, "weight", cov_type=cov.replace("classical", "nonrobust")
    )
    model = ols(FORMULA, data, weights="weight", cov=cov)
    assert_errors(model, expected)
    assert model.summary().n_dropped == 3


@pytest.mark.parametrize("cluster", [["street"], ["district"], ["street", "rooms"]])
def test_rows_missing_a_cluster_or_a_weight_are_dropped_together(cluster, data):
    formula = "price ~ area + rooms"
    complete = GAPS.dropna(subset=["area", "weight", *cluster])
    groups = np.column_stack([pd.factorize(complete[name])[0] for name in cluster]).squeeze()
    expected = reference(
        formula, complete, "weight", cov_type="cluster", cov_kwds={"groups": groups}
    )
    assert_errors(ols(formula, data, weights="weight", cluster=cluster), expected)


def test_frequency_weights_repeat_rows():
    model = ols(FORMULA, HOUSES, weights="weight", weight_kind="frequency")
    assert_errors(model, reference(FORMULA, HOUSES.loc[HOUSES.index.repeat(HOUSES.weight)]))


def test_lasso_works_from_files(tmp_path):
    HOUSES.to_csv(tmp_path / "houses.csv")
    model = ols("price ~ area + district", tmp_path, l1=1500.0)
    x = pd.get_dummies(HOUSES[["area", "district"]], drop_first=True)
    peer = Lasso(1500.0, tol=1e-14, max_iter=100_000).fit(x, HOUSES.price)
    assert 0 in peer.coef_
    np.testing.assert_allclose(list(model.params.values()), [peer.intercept_, *peer.coef_])


@pytest.mark.parametrize(("kind", "prefix"), [("prediction", "obs"), ("confidence", "mean")])
def test_intervals_are_those_of_statsmodels(kind, prefix):
    frame = reference(FORMULA, HOUSES).get_prediction(HOUSES[:5], weights=1).summary_frame(0.1)
    expected = frame[[f"{prefix}_ci_lower", f"{prefix}_ci_upper"]].to_numpy(copy=True)
    expected[3] = np.nan
    np.testing.assert_allclose(ols(FORMULA, HOUSES).predict_interval(GAPS[:5], 0.9, kind), expected)


def test_plot_shows_the_complete_rows_against_their_fit(data, monkeypatch):
    model = ols(FORMULA, data)
    expected = reference(FORMULA, GAPS)
    points = np.column_stack([expected.fittedvalues, expected.model.endog])
    np.testing.assert_allclose(model.plot().axes[0].collections[0].get_offsets(), points)
    monkeypatch.setattr("gramian._formula.plotting._MAX_VALUES", 450)
    figure = model.plot(dd.from_pandas(GAPS, npartitions=3))
    shown = figure.axes[0].collections[0].get_offsets()
    assert figure.get_supxlabel() == f"a random {len(shown)} of 198 rows"
    np.testing.assert_allclose(shown[:, 0], [points[points[:, 1] == y, 0][0] for y in shown[:, 1]])
    pyplot.close("all")
    with pytest.raises(ValueError, match=r"plot\(data\)"):
        pickle.loads(pickle.dumps(model)).plot()


def test_the_summary_states_the_unit_of_dates_and_names_a_factor_that_never_varies():
    text = str(ols("price ~ sold + heating", HOUSES.assign(heating="gas")).summary())
    assert "sold counts days" in text
    assert "heating is 'gas' in every row" in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov": "HC9"}, "cov must be one of"),
        ({"cluster": "stret"}, "no column 'stret'"),
        ({"cluster": ["street", "rooms", "id"]}, "at most 2"),
        ({"weights": HOUSES.weight}, "name of a column"),
        ({"weights": "district"}, "holds text"),
        ({"by": "heating", "alpha": 1}, "cannot take alpha=1"),
        ({"alpha": 1, "cluster": "street"}, "no standard errors"),
        ({"weight": "weight"}, "unexpected keyword argument 'weight'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ols("price ~ area", HOUSES, **options)


def test_saved_and_pickled_models_give_the_same_bits(tmp_path):
    frame = HOUSES.assign(heating=pd.Categorical(HOUSES.heating, ["oil", "gas"]))
    frame = frame.drop(columns=["id", "area"]).assign(size=HOUSES.area)
    formula = "log(price) ~ . - size - rooms + bs(size, df=4) + scale(rooms):heating"
    model = ols(formula, frame, weights="weight", cluster="street")
    model.save(tmp_path / "model.gram")
    for copy in (gramian.load(tmp_path / "model.gram"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(frame), model.predict(frame))
        np.testing.assert_array_equal(copy.summary().std_err, model.summary().std_err)
        assert (str(copy.summary()), copy.levels) == (str(model.summary()), model.levels)


def test_a_saved_model_does_not_grow_with_the_rows(tmp_path):
    for rows in (200, 20_000):
        ols(FORMULA, make_houses(rows), cluster="id").save(tmp_path / str(rows))
    assert abs((tmp_path / "200").stat().st_size - (tmp_path / "20000").stat().st_size) < 50


def test_the_file_of_format_1_still_loads_and_goes_on():
    # Saved from these rows, on which y = 1 + 2 x + 10 [g is b] exactly.
    rows = {"y": [3, 5, 17, 19, 11], "x": [1, 2, 3, 4, 5], "g": list("aabba")}
    model = gramian.load(Path(__file__).parents[1] / "saved" / "formula-1.gram")
    assert (model.formula, model.summary().cov_type) == ("y ~ center(x) + g", "HC1")
    np.testing.assert_allclose(model.predict(rows), rows["y"])
    with pytest.warns(gramian.GramianWarning, match="classical"):
        model.partial_fit({"y": [100], "x": [0], "g": ["A"]})
    assert_params(model, {"Intercept": 106, "center(x)": 2, "g[T.a]": -99, "g[T.b]": -89})


@pytest.mark.parametrize("text", ["price ~ open('ran', 'w')", "price ~ area + rooms"])
def test_a_saved_formula_that_was_replaced_is_refused(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ols("price ~ area", HOUSES).save("model.gram")
    fit, formula = gramian.load("model.gram")._fitted(), storage.read("model.gram", dict)["formula"]
    storage.write("model.gram", fit, formula | {"text": text})
    with pytest.raises(ValueError, match="damaged formula"):
        gramian.load("model.gram")
    assert not Path("ran").exists()


@pytest.mark.filterwarnings("ignore::gramian.CollinearWarning")
@pytest.mark.parametrize("formula", [FORMULA, "price ~ 0 + district:heating + C(rooms):area"])
def test_models_that_saw_different_levels_merge_into_one_fit(formula):
    parts = [part for _, part in HOUSES.groupby("district")]
    for order in (parts, parts[::-1]):
        merged, extended = ols(formula, order[0]), ols(formula, order[0])
        for part in order[1:]:
            merged.merge(pickle.loads(pickle.dumps(ols(formula, part))))
            extended.partial_fit(part)
        assert_errors(merged, reference(formula, HOUSES))
        assert_errors(extended, reference(formula, HOUSES))


def test_models_merge_whatever_the_order_of_their_columns():
    frame = HOUSES[["price", "area", "district", "rooms"]]
    model = ols("price ~ .", frame[:100]).merge(ols("price ~ .", frame.iloc[100:, ::-1]))
    assert_errors(model, reference("price ~ area + district + rooms", frame))


@pytest.mark.parametrize(
    ("formula", "frame", "options", "message"),
    [
        ("id ~ center(area) + rooms", HOUSES, {}, "price and the other id"),
        ("price ~ center(area)", HOUSES, {}, 'only one of them has "rooms"'),
        ("price ~ 0 + center(area) + rooms", HOUSES, {}, '"Intercept"'),
        (None, HOUSES, {"weights": "weight"}, "weights='weight'"),
        (None, HOUSES, {"weight_kind": "frequency"}, "weight_kind"),
        (None, HOUSES.assign(rooms=HOUSES.heating), {}, "'rooms' holds numbers in one"),
        (None, HOUSES[:50], {}, r"center\(area\) was learned from different rows"),
    ],
)
def test_a_refused_merge_names_the_difference_and_changes_nothing(formula, frame, options, message):
    model = ols("price ~ center(area) + rooms", HOUSES)
    before = str(model.summary())
    with pytest.raises(ValueError, match=message):
        model.merge(ols(formula or model.formula, frame, **options))
    assert str(model.summary()) == before


@pytest.mark.parametrize("by", [["rooms"], ["garden", "rooms"]])
def test_by_fits_each_group_as_if_alone(by, data):
    formula = "price ~ area + heating"
    fits = ols(formula, data, by=by, weights="weight")
    groups = list(GAPS.dropna(subset=["area", "weight"]).groupby(by))
    tidy = fits.to_frame()
    assert list(tidy.columns[: len(by)]) == by
    assert tidy.rooms[::3].tolist() == [key[-1] for key, _ in groups]
    for k, (_, group) in enumerate(groups):
        expected, rows = reference(formula, group, "weight"), tidy[3 * k : 3 * k + 3]
        np.testing.assert_allclose(rows.coef, expected.params[rows.term], rtol=1e-9)
        np.testing.assert_allclose(rows.std_err, expected.bse[rows.term], rtol=1e-9)


def test_by_flags_a_tiny_group_and_reports_rows_without_a_key():
    frame = {"y": [1, 2, 3, 9, 5], "x": [1, 2, 3, 1, 1], "g": ["b", "b", "b", "a", None]}
    with pytest.warns(gramian.GramianWarning, match="1 row without a value of g"):
        fits = ols("y ~ x", frame, by="g")
    assert (list(fits.keys), list(fits.status)) == (["a", "b"], ["collinear", "ok"])
    assert fits.coef[1] == pytest.approx([1])


def test_dask_computes_each_partition_once_a_pass_and_predicts_lazily():
    computed = []

    def read(start):
        computed.append(start)
        return HOUSES[start : start + 50]

    frame = dd.from_map(read, [0, 50, 100, 150, 200], meta=HOUSES[:0])  # The last one is empty.
    model = ols(FORMULA, frame, cov="HC1")
    predicted = model.predict(frame)
    assert sorted(computed) == sorted([0, 50, 100, 150, 200] * 2)
    np.testing.assert_allclose(predicted.compute(), reference(FORMULA, HOUSES).fittedvalues)
    assert model.predict_interval(frame).compute().shape == (200, 2)


def test_dask_on_worker_processes():
    formula, frame = "price ~ center(area) + district", dd.from_pandas(HOUSES, npartitions=4)
    with (
        LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster),
    ):
        model = ols(formula, frame, cluster="street")
        fits = ols("price ~ area", frame, by="heating")
        predicted = model.predict(frame).compute()
    expected = reference(formula, HOUSES, cov_type="cluster", cov_kwds={"groups": HOUSES.street})
    assert_errors(model, expected)
    np.testing.assert_allclose(predicted, expected.fittedvalues)
    assert fits.n.tolist() == HOUSES.groupby("heating").size().tolist()


def test_a_formula_model_has_the_results_of_a_regressor(tmp_path):
    GAPS.to_csv(tmp_path / "gaps.csv", index=False)
    model, expected = ols(FORMULA, tmp_path / "gaps.csv"), reference(FORMULA, GAPS)
    assert (model.n_samples_seen_, model.n_samples_dropped_) == (198, 2)
    assert model.intercept_ == pytest.approx(expected.params["Intercept"])
    assert [model.score(), model.score(GAPS)] == pytest.approx([expected.rsquared] * 2)
    found = model.diagnostics()
    np.testing.assert_allclose(found.residuals, expected.resid.reindex(GAPS.index), rtol=1e-7)


def test_a_new_row_finds_its_weight_as_it_finds_any_column(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(1, 2, (30, 4)), columns=["y", "x", "w", "W"])
    model = ols("y ~ x", frame, weights="w")
    new = pd.DataFrame({"x": [1.0, 2.0], "w": [9.0, 0.1]})
    own, mean = model.predict_interval(new), model.predict_interval(new[["x"]])
    assert not np.allclose(own, mean)
    for rows in new.rename(columns=str.upper), new.set_index("w"):
        np.testing.assert_allclose(model.predict_interval(rows), own)
    paths = [tmp_path / name for name in ("a.csv", "b.csv", "c.parquet", "d.parquet")]
    new[["x"]].to_csv(paths[0], index=False)
    new.rename(columns=str.upper).to_csv(paths[1], index=False)
    new[["x"]].to_parquet(paths[2])
    new.set_index("w").to_parquet(paths[3])
    np.testing.assert_allclose(model.predict_interval(paths), np.vstack([mean, own] * 2))
    np.testing.assert_allclose(model.predict_interval(paths[1:3]), np.vstack([own, mean]))
    # A predictor that differs only by its letter case is not the weight.
    model = ols("y ~ W", frame, weights="w")
    np.testing.assert_allclose(
        model.predict_interval({"W": 5}), model.predict_interval({"W": 5, "w": frame.w.mean()})
    )
