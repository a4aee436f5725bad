import dask.array as da
import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.stattools import durbin_watson, jarque_bera

from econometrics import close, peer, wages
from gramian import Regressor

X, y, data = wages()
X, y, counts = X.to_numpy(float), y.to_numpy(), data["numdep"].to_numpy()


def numbers(found):
    return [*found.breusch_pagan[:2], found.durbin_watson, *found.jarque_bera[:2]]


def expected(X, y, w=None, intercept=True):
    e = peer(X, y, w, intercept).wresid
    return [*het_breuschpagan(e, sm.add_constant(X))[:2], durbin_watson(e), *jarque_bera(e)[:2]]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("w", [None, counts + 0.5])
@pytest.mark.parametrize("unit", [1, 1e100])
def test_they_are_statsmodels(w, intercept, unit):
    found = Regressor(fit_intercept=intercept).fit(X, y * unit, w).diagnostics(X, y * unit, w)
    close(numbers(found), expected(X, y, w, intercept))
    assert (found.breusch_pagan.df, found.jarque_bera.df) == (6, 2)


def test_a_frequency_repeats_its_row():
    rows = np.repeat(np.arange(len(X)), counts)
    found = Regressor(weight_kind="frequency").fit(X, y, counts).diagnostics(X, y, counts)
    close(numbers(found), expected(X[rows], y[rows]))


def test_rows_left_out_do_not_count():
    holes, w = X.copy(), counts + 1.0
    holes[0, 0], holes[1, 1], w[1], w[2] = np.nan, np.inf, 0, np.nan
    found = Regressor(missing="drop").fit(holes, y, w).diagnostics(holes, y, w)
    close(numbers(found), expected(X[3:], y[3:], w[3:]))


def test_each_target_has_its_own_and_an_exact_fit_none():
    both = np.column_stack([y, X[:, 0]])
    model = Regressor().fit(X, both)
    found = model.diagnostics(X, both)
    close(found.breusch_pagan[0].statistic, expected(X, y)[0])
    assert "exact" in found.jarque_bera[1].reason
    np.testing.assert_allclose(model.residuals(X, both)[:, 0], peer(X, y).resid, atol=1e-13)


def test_residuals_of_dask_arrays():
    found = Regressor().fit(X, y).residuals(da.from_array(X, 200), da.from_array(y, 150))
    np.testing.assert_allclose(found, peer(X, y).resid, atol=1e-13)
