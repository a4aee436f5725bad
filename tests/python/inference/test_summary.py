import pickle

import numpy as np
import pandas as pd
import pytest

import exact
import gramian
import strd
from econometrics import close, peer, same_table, wages
from gramian import CollinearWarning, Regressor

X, y, data = wages()
weights = 1.0 + data["numdep"]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("w", [None, weights / 3])
def test_every_statistic_is_statsmodels(w, intercept):
    summary = Regressor(fit_intercept=intercept).fit(X, y, w).summary()
    same_table(summary, peer(X, y, w, intercept))
    assert summary.names == ["Intercept"] * intercept + list(X)
    assert ("uncentred R²" in str(summary)) != intercept


def test_the_published_wage_equation():
    summary = Regressor().fit(X, y).summary()
    assert summary.coef[1] == pytest.approx(0.0801966488, abs=5e-11)
    assert summary.std_err[1] == pytest.approx(0.0067572542, abs=5e-11)
    test = summary.f_test("exper = 0, expersq = 0")
    assert (test.statistic, test.df) == (pytest.approx(17.659852, abs=5e-7), (2, 519))


def test_a_constant_among_the_columns_centres_the_statistics():
    spanning = X.assign(male=1 - X["female"])
    summary = Regressor(fit_intercept=False).fit(spanning, y).summary()
    same_table(summary, peer(spanning, y, intercept=False))
    assert summary.centered


def test_batches_and_merges_give_the_same_table():
    model = Regressor().partial_fit(X[:3], y[:3]).partial_fit(X[3:200], y[3:200])
    model.summary()
    same_table(model.merge(Regressor().fit(X[200:], y[200:])).summary(), peer(X, y))


def test_a_frequency_weight_repeats_its_row():
    counts = data["numdep"]
    rows = np.repeat(np.arange(len(X)), counts)
    summary = Regressor(weight_kind="frequency").fit(X, y, counts).summary()
    same_table(summary, peer(X.iloc[rows], y[rows]))


def test_absent_and_dropped_rows_do_not_count():
    holes, w = X.astype(float), weights.copy()
    holes.iloc[:7, 1], w[5:20] = np.nan, 0
    summary = Regressor(missing="drop").fit(holes, y, w).summary()
    same_table(summary, peer(X[20:], y[20:], w[20:]))
    assert summary.n_dropped == 5
    assert "5 rows dropped" in str(summary)


@strd.needed
@pytest.mark.parametrize("name", strd.NAMES)
def test_nist_errors(name):
    nist = strd.load(name)
    summary = Regressor(fit_intercept=nist.intercept).fit(nist.X, nist.y).summary()
    if name in ("Wampler1", "Wampler2"):
        assert np.all(summary.std_err <= 1e-13 * np.abs(nist.theta))
        return
    truth = exact.Fit(nist.X, nist.y, intercept=nist.intercept)
    assert exact.digits(summary.std_err, truth.std_err) >= (11 if name == "Filip" else 13)
    assert exact.digits(summary.std_err, nist.std_err) >= (7 if name == "Filip" else 12)


@pytest.mark.parametrize("rows", [50, 20_000])
@pytest.mark.parametrize("noise", [1, 1e-7])
def test_offsets_and_near_perfect_fits(rows, noise):
    rng = np.random.default_rng(0)
    year = rng.integers(1990, 2025, rows).astype(float)
    design = np.column_stack([year, year**2, year**3, 1.7e12 + rng.integers(0, 1e6, rows)])
    target = year + (design[:, 3] - 1.7e12) / 1e5 + noise * rng.standard_normal(rows)
    summary, truth = Regressor().fit(design, target).summary(), exact.Fit(design, target)
    assert exact.digits(summary.std_err, truth.std_err) >= 10
    close(summary.f_test("x0, x1, x2, x3").statistic, summary.f_value)
    close(summary.f_test("Intercept").statistic, summary.t[0] ** 2)


@pytest.mark.parametrize(
    ("text", "rows", "values"),
    [
        ("educ", [[0, 1, 0, 0, 0, 0, 0]], [0]),
        (["educ == 0.1", "Intercept"], [[0, 1, 0, 0, 0, 0, 0], [1, 0, 0, 0, 0, 0, 0]], [0.1, 0]),
        ("exper = tenure = 3e-2", [[0, 0, 1, 0, 0, 0, 0], [0, 0, 0, 0, 1, 0, 0]], [0.03, 0.03]),
        ("2 * (educ - exper) / 4 + 1 = -female", [[0, 0.5, -0.5, 0, 0, 0, 1]], [-1]),
    ],
)
def test_restrictions(text, rows, values):
    ours = Regressor().fit(X, y).summary().f_test(text)
    theirs = peer(X, y).f_test((np.array(rows), np.array(values)))
    close([ours.statistic, ours.p_value], [theirs.fvalue, theirs.pvalue])
    assert ours.df == (theirs.df_num, theirs.df_denom)


def test_restrictions_take_any_name():
    names = ["years, at school", "exper", "I(exper ** 2)", "C(a)[T.x=1]", "0", "class"]
    summary = Regressor().fit(X.set_axis(names, axis=1), y).summary()
    for j, name in enumerate(
        ["years, at school", "exper", "I(exper**2)", names[3], "`0`", "class"]
    ):
        close(summary.f_test(f"{name} = 0").statistic, summary.t[1 + j] ** 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("edu = 0", 'no coefficient is named "edu"'),
        ("educ * exper = 0", "linear restrictions"),
        ("educ > 0", "linear restrictions"),
        ("", "linear restrictions"),
        ("educ = 0, 2 * educ = 1", "restriction 2 .* contradicts"),
    ],
)
def test_bad_restrictions(text, message):
    with pytest.raises(ValueError, match=message):
        Regressor().fit(X, y).summary().f_test(text)


def test_dropped_columns_leave_the_smaller_model():
    with pytest.warns(CollinearWarning):
        summary = Regressor(collinear="drop").fit(X.assign(male=1 - X["female"]), y).summary()
    smaller = peer(X, y)
    close(summary.std_err, [*smaller.bse, np.nan])
    close([summary.df_resid, summary.f_value, summary.aic], [519, smaller.fvalue, smaller.aic])
    assert summary.aliased == ["male"]
    assert 'held at 0: "male"' in str(summary)


def test_least_norm_has_errors_only_where_all_solutions_agree():
    parts = X.assign(total=X["exper"] / 100 + X["tenure"] / 100, one=1.0)
    with pytest.warns(CollinearWarning):
        model = Regressor().fit(parts, y)
    summary, smaller = model.summary(), peer(X, y)
    close(summary.coef[1:], model.coef_, 0)
    close(summary.std_err, [*np.where([0, 0, 1, 0, 1, 0, 0], np.nan, smaller.bse), np.nan, np.nan])
    close(summary.f_test("exper + total / 100").statistic, smaller.tvalues[2] ** 2)
    assert "collinear" in summary.f_test("exper").reason
    assert np.isnan(summary.cov[2]).all()


def test_what_cannot_be_estimated_says_why():
    constant = Regressor().fit(X, np.full(len(X), 0.1)).summary()
    assert np.isnan([constant.r2, constant.f_value, constant.t[1]]).all()
    assert "y is constant" in str(constant)
    saturated = Regressor().fit([[1], [2]], [3, 5]).summary()
    assert np.isnan([*saturated.std_err, *saturated.p_value, saturated.sigma]).all()
    assert "no degrees of freedom" in str(saturated)


def test_a_penalised_fit_has_no_p_values():
    model = Regressor(alpha=30).fit(X, y)
    summary = model.summary()
    close([*summary.coef, summary.r2], [model.intercept_, *model.coef_, model.score(X, y)])
    assert np.isnan([*summary.p_value, *summary.std_err, summary.f_p_value]).all()
    assert "std err" not in str(summary)
    with pytest.raises(ValueError, match="alpha=30"):
        summary.f_test("educ")


def test_each_target_has_its_summary():
    summaries = Regressor().fit(X, pd.DataFrame({"log": y, "wage": data["wage"]})).summary()
    assert [summary.target for summary in summaries] == ["log", "wage"]
    same_table(summaries[1], peer(X, data["wage"]))


def test_text_html_frame_and_pickle():
    summary = Regressor().fit(X.rename(columns={"educ": "<b>&"}), y).summary(level=0.9)
    assert "<b>&" in str(summary)
    assert "classical" in str(summary)
    assert "&lt;b&gt;&amp;" in summary._repr_html_()
    assert "<b>&" not in summary._repr_html_()
    close(summary.to_frame().loc["<b>&", ["lower", "upper"]], peer(X, y).conf_int(0.1)[1])
    close(pickle.loads(pickle.dumps(summary)).cov, summary.cov, 0)
    with pytest.raises(ValueError, match="level"):
        Regressor().fit(X, y).summary(level=95)


@pytest.mark.parametrize("argument", ["y", "sample_weight"])
def test_rows_without_x_are_not_ignored(rng, argument):
    model = Regressor().fit(rng.normal(size=(9, 1)), rng.normal(size=9))
    with pytest.raises(ValueError, match="only beside X"):
        model.summary(**{argument: np.arange(9)})


def test_the_degrees_of_freedom_of_f_read_as_two_numbers(rng):
    summary = Regressor().fit(rng.normal(size=(1236, 1)), rng.normal(size=1236)).summary()
    assert isinstance(summary, gramian.Summary)
    assert "F(1, 1234) = " in repr(summary)
