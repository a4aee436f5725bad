import numpy as np
import pandas as pd
import pytest

import exact
from econometrics import close, hard_design, wages
from gramian import CollinearWarning, Regressor

X, y, data = wages()


def houses(size="size"):
    return Regressor().fit(pd.DataFrame({size: [1, 2, 3]}), pd.Series([15, 20, 25], name="price"))


def test_three_houses():
    steps = houses().explain()
    assert steps.xtx.tolist() == [[3, 6], [6, 14]]
    assert steps.xty.tolist() == [60, 130]
    assert steps.xtx_inv.tolist() == [[7 / 3, -1], [-1, 1 / 2]]
    assert steps.theta.tolist() == [10, 5]
    assert steps.equation == "price = 5 × size + 10"
    for shown in str(steps), steps._repr_html_():
        for words in ["column of ones", "7/3", "130", steps.equation, "mean(size) = 2"]:
            assert words in shown
        assert "variance(size) = 3.333333 ÷ 0.6666667 = 5" in shown


def test_names_stay_text_in_html():
    html = houses("<i>$a$").explain()._repr_html_()
    assert "<i>" not in html
    assert "$a$" not in html
    assert "&lt;i&gt;" in html


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_the_matrices_are_exact(intercept, weighted):
    design, target = hard_design("cubic")
    w = np.linspace(0.5, 1.5, len(target)) if weighted else None
    steps = Regressor(fit_intercept=intercept).fit(design, target, w).explain()
    truth = exact.Fit(design, target, w, intercept=intercept)
    for ours, theirs in [
        (steps.xtx, truth.xtx),
        (steps.xty, truth.xty),
        (steps.xtx_inv, truth.inverse),
        (steps.theta, truth.theta),
    ]:
        assert exact.digits(ours, theirs) >= 14
    assert ("XᵀWX" in str(steps), "column of ones" in str(steps)) == (weighted, intercept)


def test_a_ridge_joins_the_inverse_and_a_lasso_has_no_product():
    steps = Regressor(alpha=50).fit(X, y).explain()
    close(steps.xtx_inv, np.linalg.inv(steps.xtx + np.diag([0] + [50] * 6)))
    close(steps.xtx_inv @ steps.xty, steps.theta)
    assert "θ = (XᵀX + αI)⁻¹ Xᵀy" in str(steps)
    assert "θ is no such product" in str(Regressor(l1=0.1).fit(X, y).explain())


def test_a_singular_matrix_is_called_so():
    with pytest.warns(CollinearWarning):
        steps = Regressor(collinear="drop").fit(X.assign(male=1 - X["female"]), y).explain()
    close(steps.xtx_inv @ steps.xty, steps.theta)
    assert 'singular. Invert it without "male"' in str(steps)


def test_wide_fits_are_abridged_and_targets_are_columns():
    rng = np.random.default_rng(0)
    steps = Regressor().fit(rng.random((500, 200)), rng.random((500, 9))).explain()
    assert steps.theta.shape == steps.xty.shape == (201, 9)
    lines = str(steps).splitlines()
    assert len(lines) < 70
    assert max(map(len, lines)) < 130
    assert "x100" in steps.equation
