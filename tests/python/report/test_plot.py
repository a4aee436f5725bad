import io
import pickle
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.sparse
import scipy.stats
import statsmodels.formula.api as smf

from econometrics import close, peer, wages
from gramian import Regressor, ols

X, y, data = wages()


@pytest.fixture(autouse=True)
def _no_windows():
    plt.switch_backend("Agg")
    yield
    plt.close("all")


def points(axes):
    return np.asarray(axes.collections[0].get_offsets())


def test_one_feature_has_its_points_line_and_bands():
    (axes,) = Regressor().fit(X[["educ"]], y).plot(X[["educ"]], y).axes
    close(points(axes), np.column_stack([X["educ"], y]))
    line, lower, upper = axes.lines
    grid = line.get_xdata()
    theirs = peer(X[["educ"]], y).get_prediction(np.column_stack([grid**0, grid]))
    close(line.get_ydata(), theirs.predicted_mean)
    close(np.column_stack([lower.get_ydata(), upper.get_ydata()]), theirs.conf_int(obs=True))
    band = axes.collections[1].get_paths()[0].vertices[:, 1]
    close([band.min(), band.max()], [theirs.conf_int().min(), theirs.conf_int().max()])
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("educ", "wage")


def test_more_features_have_four_panels():
    agreement, residuals, normal, coefficients = Regressor().fit(X, y).plot(X, y).axes
    theirs = peer(X, y)
    close(points(agreement), np.column_stack([theirs.fittedvalues, y]))
    close(points(residuals)[:, 1], theirs.resid)
    quantiles, ordered = points(normal).T
    ranks = np.round(scipy.stats.norm.cdf(quantiles) * len(y) - 0.5).astype(int)
    close(ordered, np.sort(theirs.resid)[ranks])
    assert (ranks[0], ranks[-1]) == (0, len(y) - 1)
    close(np.array(coefficients.collections[0].get_segments())[:, :, 0], theirs.conf_int()[1:])
    assert [label.get_text() for label in coefficients.get_yticklabels()] == list(X)


def test_many_rows_are_counted_and_an_outlier_shows():
    x = np.random.default_rng(0).standard_normal((200_000, 1))
    target = x[:, 0].copy()
    target[5] = 1000
    counts = Regressor().fit(x, target).plot(x, target).axes[0].images[0].get_array()
    assert (counts.sum(), counts[-1].sum()) == (len(x), 1)


def test_rows_left_out_are_not_drawn():
    holes, w = X.to_numpy(float), np.full(len(y), 4.0)
    holes[0, 0], holes[1, 1], w[1:3] = np.nan, np.inf, 0
    both = np.column_stack([data["wage"], y])
    model = Regressor(missing="drop").fit(holes, both, w)
    figure = model.plot(scipy.sparse.csr_array(holes), both, w, target=1)
    close(points(figure.axes[1])[:, 1], 2 * peer(X[3:], y[3:]).resid)
    with pytest.raises(ValueError, match=r"X\[0, 0\] is NaN"):
        Regressor().fit(holes[3:], y[3:]).plot(holes, y.to_numpy())
    with pytest.raises(ValueError, match="target must be from 0 to 1"):
        model.plot(holes, both, w, target=2)


@pytest.mark.parametrize("columns", [1, 2])
@pytest.mark.parametrize(("rows", "alpha"), [(3, 0), (1, 1), (526, 5)])
def test_odd_names_and_fits_without_errors_are_drawn(columns, rows, alpha):
    name = r"$\no such$ ^"
    named, target = X.iloc[3 : 3 + rows, :columns].rename(columns={"educ": name}), y[3 : 3 + rows]
    figure = Regressor(alpha=alpha).fit(named, target).plot(named, target)
    figure.savefig(io.BytesIO(), dpi=30)
    assert name in [text.get_text() for text in figure.findobj(plt.Text)]


def test_a_target_is_picked_by_name():
    both = X[["educ"]].assign(other=y)
    model = Regressor().fit(X[["exper"]], both)
    (axes,) = model.plot(X[["exper"]], both, target="other").axes
    close(points(axes)[:, 1], y)
    with pytest.raises(ValueError, match='or one of "educ", "other"'):
        model.plot(X[["exper"]], both, target="wage")


@pytest.mark.parametrize("terms", ["exper + I(exper**2)", "bs(exper, df=5)", "np.log(exper)"])
def test_a_formula_in_one_variable_draws_its_curve(terms):
    (axes,) = ols(f"lwage ~ {terms}", data).plot().axes
    close(points(axes), data[["exper", "lwage"]])
    line, lower, upper = axes.lines
    theirs = smf.ols(f"lwage ~ {terms}", data).fit().get_prediction({"exper": line.get_xdata()})
    close(line.get_ydata(), theirs.predicted_mean)
    close(np.column_stack([lower.get_ydata(), upper.get_ydata()]), theirs.conf_int(obs=True))
    assert axes.get_xlabel() == "exper"


def test_controls_are_left_out_unless_asked_for():
    model = ols("I(1e5 * wage) ~ educ + female + C(numdep)", data)

    def labels(axes):
        return [label.get_text() for label in axes.get_yticklabels()]

    panel = model.plot().axes[3]
    assert labels(panel) == ["educ", "female"]
    assert all(re.fullmatch(r"-?\d+ ± \d+", text) for text in labels(panel.child_axes[0]))
    (axes,) = pickle.loads(pickle.dumps(model)).plot(terms=["female", "numdep"]).axes
    assert labels(axes) == ["female", *(f"C(numdep)[T.{k}]" for k in range(1, 7))]
    assert labels(Regressor().fit(X, y).plot(terms="tenure").axes[0]) == ["tenure"]


def test_an_i_term_draws_as_an_event_study():
    data = wages()[2].query("numdep < 6")
    model = ols("lwage ~ educ + i(numdep, female, ref=2) | smsa", data)
    levels = [0, 1, 3, 4, 5]
    columns = {f"d{k}": data.female * (data.numdep == k) for k in levels}
    theirs = smf.ols(f"lwage ~ educ + smsa + {' + '.join(columns)}", data.assign(**columns)).fit()
    for axes in (model.plot().axes[3], model.plot(terms="i(numdep, female)").axes[0]):
        bars, estimates, reference = axes.collections
        close(estimates.get_offsets(), np.column_stack([levels, theirs.params[3:]]))
        close(np.array(bars.get_segments())[:, :, 1], theirs.conf_int()[3:])
        assert reference.get_offsets().tolist() == [[2, 0]]
