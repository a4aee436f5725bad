"""A summary or an interval claims only what the data support, and says how it was made."""

import json
import pickle
import unicodedata

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import statsmodels.formula.api as smf

import exact
import gramian
from econometrics import HARD, close, exact_rows, hard_design
from gramian import CollinearWarning, GramianWarning, Regressor, ols
from gramian.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::gramian.CollinearWarning")


@pytest.fixture
def panel(rng):
    firm, year = np.divmod(np.arange(180), 6)
    x, noise = rng.normal(size=(2, 180))
    columns = {"firm": firm, "year": year, "x": x, "w": rng.uniform(5, 50, 180)}
    return pd.DataFrame(columns).assign(listed=firm % 3 == 0, y=x + firm / 9 + noise * (1 + x**2))


@pytest.mark.parametrize("formula", ["y ~ x + listed + C(firm)", "y ~ C(firm) + listed + x"])
@pytest.mark.parametrize("errors", [{}, {"cov": "HC1"}, {"cluster": "year"}])
def test_only_identified_coefficients_have_errors(panel, formula, errors):
    summary = ols(formula, panel, **errors).summary()
    table, smaller = summary.to_frame(), ols("y ~ x + C(firm)", panel, **errors).summary()
    # The base firm is listed, so a contrast with it is identified for the other listed firms.
    identified = ["x", *(f"C(firm)[T.{firm}]" for firm in range(3, 30, 3))]
    assert set(table.dropna().index) == set(identified)
    close(table.loc[identified], smaller.to_frame().loc[identified])
    assert np.isnan(summary.f_test("listed[T.True]").statistic)
    (note,) = (note for note in summary.notes if "depend on each other" in note)
    assert '"listed[T.True]"' in note
    assert '"C(firm)"' in note
    assert "C(firm)[" not in note


def test_a_column_in_a_dependence_has_infinite_inflation(panel):
    assert np.isinf(ols("y ~ x + w + I(2 * w)", panel).diagnostics().vif).tolist() == [0, 1, 1]


def test_separate_dependences_have_separate_notes(panel):
    notes = ols("y ~ x + I(2 * x) + w + I(w / 3) + year", panel).summary().notes
    named = [note.split(": ")[-1] for note in notes if "depend on each other" in note]
    assert named == ['"x", "I(2 * x)".', '"w", "I(w / 3)".']


def test_a_dropped_coefficient_shows_as_missing(panel, tmp_path, capsys):
    model = ols("y ~ x + twice", panel.assign(twice=2 * panel.x))
    summary = model.summary()
    assert model.coef_[1] == 0
    assert summary.to_frame().loc["twice"].isna().all()
    assert str(summary).splitlines()[5].split() == ["twice", *["nan"] * 6]
    panel.assign(twice=2 * panel.x).to_parquet(tmp_path / "rows.parquet")
    assert main(["fit", "y ~ x + twice", str(tmp_path / "rows.parquet"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["coef"][2] is None


@pytest.mark.parametrize("collinear", ["drop", "min_norm"])
@pytest.mark.parametrize("broken", [2, 3, 4])
def test_no_interval_for_a_row_unlike_all_the_fitted_ones(panel, collinear, broken):
    X = np.column_stack([panel.x, panel.w, panel.x + panel.w, np.zeros(180), np.full(180, 0.7)])
    model = Regressor(collinear=collinear).fit(X, panel.y)
    expected = Regressor().fit(X[:, :2], panel.y).predict_interval(X[:, :2])
    X[0, broken] += 1e-6
    close(model.predict_interval(X), [[np.nan] * 2, *expected[1:]])


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("cov", ["HC0", "HC3", "cluster"])
def test_intervals_are_statsmodels_under_the_models_covariance(panel, cov, weights):
    formula, clustered = "y ~ x + C(year)", cov == "cluster"
    model = ols(formula, panel, weights, cov, "firm" if clustered else None)
    w = panel.w if weights else np.ones(180)
    theirs = smf.wls(formula, panel, weights=w).fit(
        cov_type=cov, cov_kwds={"groups": panel.firm} if clustered else None, use_t=True
    )
    found = theirs.get_prediction(panel, weights=np.asarray(w))
    t = scipy.stats.t.ppf([0.05, 0.95], 29 if clustered else theirs.df_resid)
    for kind, error in [("confidence", found.se_mean), ("prediction", found.se_obs)]:
        expected = found.predicted_mean[:, None] + np.outer(error, t)
        close(pickle.loads(pickle.dumps(model)).predict_interval(panel, 0.9, kind), expected)


@pytest.mark.parametrize("name", HARD)
def test_robust_intervals_keep_their_digits(name):
    X, y = hard_design(name, 40)
    pulls, residuals, _, _ = exact_rows(X, y)
    hat = pulls @ exact.fractions(np.column_stack([np.ones(40), X])).T
    variance = ((hat * residuals) ** 2).sum(axis=1).astype(float)
    half = scipy.stats.t.ppf(0.975, 39 - X.shape[1]) * np.sqrt(variance)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    lower, upper = ols("y ~ .", frame, cov="HC0").predict_interval(frame, kind="confidence").T
    assert (np.abs((upper - lower) / 2 - half) <= np.spacing(np.abs(y).max()) + 1e-10 * half).all()


def test_no_interval_rests_on_a_row_of_leverage_one(panel):
    panel.loc[0, "year"] = 99
    ends = ols("y ~ x + C(year)", panel, cov="HC3").predict_interval(panel)
    assert np.isnan(ends).any(axis=1).tolist() == [True] + [False] * 179


def test_a_new_rows_weight_is_its_own_or_the_mean(panel):
    model, new = ols("y ~ x", panel, "w"), pd.DataFrame({"x": 1.0, "w": [3.0, np.nan, 70]})
    theirs = smf.wls("y ~ x", panel, weights=panel.w).fit()
    expected = theirs.get_prediction(new, weights=[3, panel.w.mean(), 70]).conf_int(obs=True)
    close(model.predict_interval(new), expected)
    close(model.predict_interval({"x": 1})[0], expected[1])
    close(
        Regressor().fit(panel[["x"]], panel.y, panel.w).predict_interval(new[["x"]])[0], expected[1]
    )
    with pytest.raises(ValueError, match="the weight 'w' is -1"):
        model.predict_interval({"x": 1, "w": -1})
    counted = ols("y ~ x", panel.assign(w=2), "w", weight_kind="frequency")
    close(counted.predict_interval(new), ols("y ~ x", pd.concat([panel] * 2)).predict_interval(new))


def test_the_command_line_gives_the_models_intervals(panel, tmp_path, capsys):
    model = ols("y ~ x", panel, "w", cluster="firm")
    model.save(saved := tmp_path / "model.gram")
    panel.to_csv(rows := tmp_path / "rows.csv", index=False)
    assert main(["predict", str(saved), str(rows), "--interval", "prediction"]) == 0
    printed = np.loadtxt(capsys.readouterr().out.splitlines()[1:], delimiter=",")
    close(printed[:, 1:], model.predict_interval(panel))


def test_a_plots_band_is_the_models(panel):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    model = ols("y ~ x", panel, "w", cluster="firm")
    figure = model.plot()
    grid, lower = figure.axes[0].lines[1].get_data()
    pyplot.close(figure)
    close(lower, model.predict_interval({"x": grid})[:, 0])


@pytest.mark.parametrize("level", [0.01, 0.2])
def test_a_level_that_looks_like_an_alpha_is_refused(panel, level):
    model = ols("y ~ x", panel)
    for call in (model.summary, model.summary().conf_int):
        with pytest.raises(ValueError, match=f"pass level={1 - level:g}"):
            call(level=level)
    with pytest.raises(ValueError, match="alpha"):
        model.predict_interval(panel, level)


def test_the_title_names_the_weights_and_the_clusters(panel, tmp_path):
    ols("y ~ x", panel, "w", cluster=["firm", "year"]).save(tmp_path / "model.gram")
    title = str(gramian.load(tmp_path / "model.gram").summary()).splitlines()[0]
    assert title.endswith("weighted by w, errors clustered in 30 and 6 groups by firm and year")
    X, y = panel[["x"]], panel.y
    model = Regressor().fit(X, y)
    for cluster in (panel[["firm", "year"]], (panel.firm, panel.year)):
        assert model.summary(X, y, cluster=cluster).cluster_names == ("firm", "year")
    assert model.summary(X, y, cluster=panel.firm.to_numpy()).cluster_names == ()
    assert "weighted" not in str(model.summary())
    assert ", weighted" in str(Regressor(alpha=1).fit(X, y, panel.w).summary())
    assert "frequency-weighted" in str(Regressor(weight_kind="frequency").fit(X, y, 2).summary())


@pytest.mark.parametrize("robust_first", [True, False])
def test_lost_errors_are_never_forgotten(panel, tmp_path, robust_first):
    models = [ols("y ~ x", panel[:50]), ols("y ~ x", panel[50:100], cov="HC2")]
    with pytest.warns(GramianWarning, match="classical"):
        merged = models[robust_first].merge(models[not robust_first])
    merged.partial_fit(panel[100:140]).save(tmp_path / "model.gram")
    last = ols("y ~ x", panel[140:]).merge(gramian.load(tmp_path / "model.gram"))
    assert "HC2 errors were lost" in str(pickle.loads(pickle.dumps(last)).summary())


@pytest.mark.parametrize("name", ["\x1b[2Ja", "a\rb", "a\u202eb", "a\x9bb", "a\u2028b"])
def test_names_stay_text(panel, name):
    X, y = pd.DataFrame({name: panel.x, f"{name}2": 2 * panel.x}), panel.y.rename(name + "y")
    with pytest.warns(CollinearWarning) as caught:
        model = Regressor().fit(X, y)
    single = Regressor().fit(X[[name]], y)
    summary = model.summary(X, y, cluster=panel.firm.rename(name))
    texts = [summary, summary._repr_html_(), model.explain(), single.explain(), caught[0].message]
    for call in [
        lambda: model.predict(X.assign(**{name: np.nan})),
        lambda: model.predict(X.add_suffix("?")),
        lambda: summary.f_test("unknown"),
        lambda: ols("y ~ .", {"y": panel.y, name: [f"row {i}" for i in range(180)]}),
        lambda: ols("y ~ .", {"y": panel.y, name: panel.x * np.inf}),
    ]:
        with pytest.raises(ValueError, match=r"\\") as error:
            call()
        texts.append(error.value)
    assert all(str(text).replace("\n", "").isprintable() for text in texts)


def test_wide_and_combining_characters_align(panel):
    X = panel[["x", "w", "year"]].set_axis(["面積", "cafe\u0301", "plain"], axis=1)
    lines = str(Regressor().fit(X, panel.y).summary()).splitlines()[2:7]
    shown = [unicodedata.normalize("NFC", line).replace("面積", "four") for line in lines]
    points = {tuple(i for i, char in enumerate(line) if char == ".") for line in shown[1:]}
    assert [len(places) for places in points] == [6]
