import numpy as np
import pytest
import scipy.sparse
import scipy.stats
import statsmodels.api as sm
from statsmodels.stats.outliers_influence import variance_inflation_factor

import exact
from econometrics import HARD, close, exact_rows, hard_design, peer, wages
from gramian import CollinearWarning, Regressor

X, y, data = wages()
X, y = X.to_numpy(float), y.to_numpy()
weights = (1.0 + data["numdep"].to_numpy()) / 3


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("w", [None, weights])
def test_intervals_are_statsmodels(w, intercept, form):
    model = Regressor(fit_intercept=intercept).fit(X, y, w)
    theirs = peer(X, y, w, intercept).get_prediction()
    close(model.predict_interval(form(X), sample_weight=w), theirs.conf_int(obs=True))
    close(model.predict_interval(form(X), 0.5, "confidence"), theirs.conf_int(alpha=0.5))


@pytest.mark.parametrize("w", [np.ones(len(X)), weights])
def test_influence_is_statsmodels(w):
    ours, roots = Regressor().fit(X, y, w).diagnostics(X, y, w), np.sqrt(w)
    theirs = sm.OLS(y * roots, sm.add_constant(X) * roots[:, None]).fit().get_influence()
    close(ours.leverage, theirs.hat_matrix_diag)
    close(ours.residuals * roots, theirs.resid)
    close(ours.standardized, theirs.resid_studentized_internal)
    close(ours.studentized, theirs.resid_studentized_external)
    close(ours.cooks_distance, theirs.cooks_distance[0])


def test_variance_inflation():
    expected = [variance_inflation_factor(sm.add_constant(X), j) for j in range(1, 7)]
    close(Regressor().fit(X, y).diagnostics(X, y).vif, expected)
    wider = np.column_stack([X, 1 - X[:, 5], np.ones(len(X))])
    with pytest.warns(CollinearWarning):
        vif = Regressor().fit(wider, y).diagnostics(wider, y).vif
    close(vif, [*expected[:5], np.inf, np.inf, np.nan])


@pytest.mark.parametrize("name", HARD)
def test_hard_designs_keep_their_digits(name):
    design, target = hard_design(name)
    model, truth = Regressor().fit(design, target), exact.Fit(design, target)
    _, residuals, _, reach = exact_rows(design, target)
    ours = model.diagnostics(design, target)
    assert exact.digits(ours.leverage, reach) >= 12
    assert np.abs(ours.residuals - residuals.astype(float)).max() <= 1e-12 * truth.sigma
    half = scipy.stats.t.ppf(0.975, truth.df_resid) * truth.sigma * np.sqrt(reach.astype(float))
    fitted = (exact.fractions(target) - residuals).astype(float)
    ends = model.predict_interval(design, kind="confidence")
    miss = np.abs(ends - np.column_stack([fitted - half, fitted + half]))
    assert miss.max() <= 4 * np.spacing(np.abs(target).max()) + 1e-11 * half.max()


def test_frequency_weights_speak_of_one_repeat():
    counts = data["numdep"].to_numpy() + 1
    repeats = np.repeat(X, counts, axis=0), np.repeat(y, counts)
    model, repeated = (
        Regressor(weight_kind="frequency").fit(X, y, counts),
        Regressor().fit(*repeats),
    )
    close(model.predict_interval(X), repeated.predict_interval(X))
    ours = np.repeat(model.diagnostics(X, y, counts)[:5], counts, axis=1)
    close(ours, repeated.diagnostics(*repeats)[:5])


def test_rows_left_out_are_nan_and_targets_get_an_axis():
    holes, both = X.copy(), np.column_stack([y, 2 * y])
    holes[0, 0] = np.nan
    model, rest = Regressor(missing="drop").fit(holes, both), Regressor().fit(X[1:], y[1:])
    close(model.predict_interval(holes)[:, 1], [[np.nan] * 2, *2 * rest.predict_interval(X[1:])])
    close(model.predict_interval(holes, kind="confidence")[0], np.full((2, 2), np.nan))
    studentized = model.diagnostics(holes, both).studentized
    close(studentized[:, 1], [np.nan, *rest.diagnostics(X[1:], y[1:]).studentized])
    assert rest.predict_interval(X[:0]).shape == (0, 2)
    with pytest.raises(ValueError, match=r"X\[0, 0\] is NaN"):
        rest.predict_interval(holes)


def test_a_row_that_breaks_a_dependence_has_no_interval():
    wider = np.column_stack([X, X[:, 0] / 10 + X[:, 1] / 10])
    with pytest.warns(CollinearWarning):
        model = Regressor().fit(wider, y)
    wider[0, -1] += 1e-6
    expected = Regressor().fit(X, y).predict_interval(X)
    close(model.predict_interval(wider), [[np.nan] * 2, *expected[1:]])


def test_refusals():
    with pytest.raises(ValueError, match="not the rows that were fitted"):
        Regressor().fit(X, y).diagnostics(X, y + 0.01)
    with pytest.raises(ValueError, match="kind must be one of"):
        Regressor().fit(X, y).predict_interval(X, kind="mean")
    with pytest.raises(ValueError, match="least squares only"):
        Regressor(l1=0.1).fit(X, y).predict_interval(X)
