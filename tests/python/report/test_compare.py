import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from econometrics import close, wages
from gramian import Regressor, compare, ols

X, y, data = wages()
data = data.assign(town=np.arange(len(data)) % 40, price=1e5 * data.wage + 3e6)
SMALL = ols("lwage ~ educ + np.sqrt(exper)", data)
LARGE = ols("lwage ~ sqrt(exper) + educ + expersq + C(numdep) | town", data, cluster="town")
PEER = smf.ols("lwage ~ educ + np.sqrt(exper)", data).fit()


def cells(text, label):
    lines = text.splitlines()
    k = next(k for k, line in enumerate(lines) if line.startswith(label + " "))
    return [re.split(r"\s{2,}", line.strip()) for line in lines[k : k + 2]]


def test_the_text_has_errors_beneath_and_the_fits_below():
    text = str(compare(SMALL, LARGE))
    values, errors = cells(text, "educ")
    assert (values[1], errors[0]) == (f"{PEER.params.educ:.3f}***", f"({PEER.bse.educ:.3f})")
    assert len(cells(text, "np.sqrt(exper)")[0]) == 3  # Both spellings share the row.
    assert cells(text, "town effects") == [
        ["town effects", "no", "yes"],
        ["errors", "classical", "by town"],
    ]
    assert cells(text, "n")[0] == ["n", "526", "526"]
    assert cells(text, "R²")[0][1] == f"{PEER.rsquared:.3f}"
    assert float(cells(text, "expersq")[1][0].strip("()")) > 0


def test_the_frame_keeps_every_digit():
    frame = compare({"a": SMALL, "b": LARGE.summary()}, keep=["numdep", "educ"]).to_frame()
    close(frame.loc["educ", "a"], [PEER.params.educ, PEER.bse.educ, PEER.pvalues.educ])
    close(frame.loc[("", "r2"), "a"], PEER.rsquared)
    assert frame.index[0] == ("C(numdep)[T.1]", "coef")
    assert frame.loc[("town", "absorbed")].tolist() == [0, 1]
    assert "Intercept" not in frame.index


def test_each_target_and_a_penalised_fit_get_a_column():
    both = Regressor().fit(X, data[["lwage", "wage"]])
    text = str(compare(both, Regressor(alpha=1).fit(X, y)))
    assert cells(text, "estimator")[0] == ["estimator", "OLS", "OLS", "penalised"]
    assert "*" not in cells(text, "educ")[0][3]


def test_names_stay_text():
    name = "[a]|<b>_$1 & 5% \\x{y}^~#--\n"
    table = compare(Regressor().fit(X[["educ"]].set_axis([name], axis=1), y))
    assert "<b>" not in table._repr_html_()
    assert r"| \[a\]\|&lt;b&gt;\_\$1 &amp; 5% \\x{y}\^\~\#--\\n " in table.to_markdown()
    assert (
        r"{}[a]\textbar{}\textless{}b\textgreater{}\_\$1 \& 5\% \textbackslash{}x\{y\}"
        r"\textasciicircum{}\textasciitilde{}\#-{}-\textbackslash{}n & "
    ) in table.to_latex()


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ([], {}, "at least one"),
        ([PEER], {}, "gramian's fitted models"),
        ([SMALL], {"keep": "edu"}, 'no coefficient or term is named "edu"'),
        ([SMALL], {"digits": -1}, "digits must"),
        ([Regressor()], {}, "not fitted"),
    ],
)
def test_bad_requests(arguments, keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        compare(*arguments, **keywords)


def test_a_summary_aligns_its_decimals_and_spells_out_a_price():
    text = str(ols("price ~ educ + expersq + I(1e5 * tenure)", data))
    rows = text.splitlines()[3:7]
    assert len({row.index(".", 18) for row in rows[1:]}) == 1
    assert "e+" not in text
    assert re.search(r"F\(3, 522\) = \d\d\.\d\d,", text)


def test_maketables_reads_a_model():
    close(
        SMALL.__maketables_coef_table__[["b", "se", "p"]],
        np.c_[PEER.params, PEER.bse, PEER.pvalues],
    )
    close(SMALL.__maketables_coef_table__[["ci90l", "ci90u"]], PEER.conf_int(0.1))
    assert [LARGE.__maketables_stat__(key) for key in ("N", "se_type", "other")] == [
        526,
        "by town",
        None,
    ]
    assert (LARGE.__maketables_depvar__, LARGE.__maketables_fixef_string__) == ("lwage", "town")
    assert isinstance(Regressor().fit(X, y).summary().__maketables_coef_table__, pd.DataFrame)


def test_the_intercept_comes_first_though_the_first_model_has_none():
    assert compare(LARGE, SMALL).to_frame().index[0] == ("Intercept", "coef")
