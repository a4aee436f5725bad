import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.anova import anova_lm

import exact
from econometrics import HARD, close, hard_design, wages
from gramian import CollinearWarning, Regressor, ols

X, y, data = wages()
data = data.assign(
    region=np.select([data.south > 0, data.west > 0], ["s", "w"], "n"),
    w=1.0 + data.numdep,
    town=np.arange(len(data)) % 40,
)
FORMULA = "lwage ~ educ * C(region) * female + exper + I(exper ** 2)"
ERRORS = [
    ({}, {}),
    ({"cov": "HC3"}, {"cov_type": "HC3"}),
    ({"cluster": "town"}, {"cov_type": "cluster", "cov_kwds": {"groups": data.town}}),
]


@pytest.fixture(params=ERRORS, ids=["classical", "HC3", "cluster"])
def pair(request):
    ours, theirs = request.param
    peer = smf.wls(FORMULA, data, weights=data.w).fit(use_t=True, **theirs)
    return ols(FORMULA, data, "w", **ours).summary(), peer


def test_a_combination_is_statsmodels(pair):
    summary, peer = pair
    ours, theirs = (
        summary.estimate("educ + 2 * exper - 0.01"),
        peer.t_test("educ + 2 * exper = 0.01"),
    )
    close([ours.coef + 0.01, ours.std_err], [theirs.effect[0], theirs.sd.item()])
    close([ours.t, ours.p_value], [theirs.tvalue.item(), theirs.pvalue])
    close(ours.conf_int(0.9) + 0.01, theirs.conf_int(0.1)[0])
    assert pickle.loads(pickle.dumps(ours)) == ours


@pytest.mark.parametrize("name", ["C(region)", "region", "region = 0"])
def test_a_term_stands_for_its_coefficients(pair, name):
    summary, peer = pair
    ours, theirs = summary.f_test(name), peer.f_test("C(region)[T.s], C(region)[T.w]")
    close(
        [ours.statistic, ours.p_value, *ours.df], [theirs.fvalue, theirs.pvalue, 2, theirs.df_denom]
    )


def test_anova_is_statsmodels(pair):
    summary, peer = pair
    ours = summary.anova()
    theirs = anova_lm(peer, typ=2).loc[ours.index]
    assert len(ours) == 9
    close(ours[["df", "f_value"]], theirs[["df", "F"]])
    if summary.cov_type == "classical":
        close(ours[["sum_sq", "p_value"]], theirs[["sum_sq", "PR(>F)"]])
    else:
        assert "sum_sq" not in ours


def _drop_test(full, larger, smaller, rows):
    full, larger, smaller = (smf.ols(f"lwage ~ {f}", rows).fit() for f in (full, larger, smaller))
    df = smaller.df_resid - larger.df_resid
    return [df, (smaller.ssr - larger.ssr) / df / full.scale]


@pytest.mark.filterwarnings("ignore")
def test_anova_with_an_empty_cell_compares_nested_models():
    rows = data[(data.region != "w") | (data.female == 0)]
    full, both = "region * C(female)", "region + C(female)"
    table = ols(f"lwage ~ {full}", rows).summary().anova()[["df", "f_value"]]
    close(table.loc["region:C(female)"], _drop_test(full, full, both, rows))
    close(table.loc["region"], _drop_test(full, both, "C(female)", rows))


def test_a_term_that_others_explain_has_no_test():
    with pytest.warns(CollinearWarning):
        table = ols("lwage ~ south + region + educ", data).summary().anova()
    assert np.isnan(table.f_value["south"])
    close(
        table.loc["region", ["df", "f_value"]],
        _drop_test("region + educ", "region + educ", "south + educ", data),
    )


def test_a_main_effect_keeps_its_digits_beside_a_huge_interaction(rng):
    a, b = np.tile([-1.0, 1], 40), np.repeat([-1.0, 1], 40)
    rows = pd.DataFrame({"a": a, "b": b, "y": 1e7 * a * b + rng.normal(size=80)})
    summary = ols("y ~ a * b", rows).summary()
    close(summary.anova().f_value["a"], summary.t[1] ** 2, 1e-7)  # The design is balanced.


@pytest.mark.parametrize("name", HARD)
def test_the_error_of_a_combination_does_not_cancel(name):
    design, target = hard_design(name)
    truth, row = exact.Fit(design, target), exact.fractions(np.r_[1, design[0]])
    text = " + ".join(["Intercept", *(f"{v!r} * x{j}" for j, v in enumerate(design[0].tolist()))])
    found = Regressor().fit(design, target).summary().estimate(text)
    close(found.std_err, truth.sigma * float(row @ truth.inverse @ row) ** 0.5, 1e-10)


@pytest.mark.parametrize(
    ("written", "asked"),
    [
        ("I(exper**2)", "I(exper^2)"),
        ("I(exper^2)", "I( exper ** 2 )"),
        ("np.sqrt(exper)", "sqrt(exper)"),
        ("sqrt(exper)", "np.sqrt(`exper`)"),
        ("exper:tenure", "tenure : exper"),
        ("I(region == 's')", 'I(region=="s")[T.True]'),
    ],
)
def test_a_name_works_however_it_is_spelled(written, asked):
    model = ols(f"lwage ~ educ + {written}", data)
    summary = model.summary()
    close([summary.estimate(asked).coef, model.params[asked]], summary.coef[2])
    close(summary.f_test(f"{asked} = 0").statistic, summary.t[2] ** 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("region + educ", "has 2 coefficients"),
        ("educ, exper", "use f_test"),
        ("3", "one combination"),
    ],
)
def test_bad_combinations(text, message):
    with pytest.raises(ValueError, match=message):
        ols("lwage ~ educ + exper + region", data).summary().estimate(text)


def test_an_unidentified_combination_says_why():
    with pytest.warns(CollinearWarning):
        summary = ols("lwage ~ educ + I(2 * educ)", data).summary()
    assert np.isnan(summary.estimate("educ").coef)
    assert "collinear" in repr(summary.estimate("educ"))
    found, peer = summary.estimate("educ + 2 * I(2 * educ)"), smf.ols("lwage ~ educ", data).fit()
    close([found.coef, found.std_err], [peer.params["educ"], peer.bse["educ"]])
