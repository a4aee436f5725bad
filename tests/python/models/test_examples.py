"""Small fits whose answers can be worked out on paper."""

import subprocess
import sys

import numpy as np
import pytest

import gramian
from gramian import CollinearWarning, Regressor
from gramian.cli._demo import run_demo

SIZES, PRICES = [1, 2, 3], [15, 20, 25]


def test_three_houses():
    model = Regressor().fit([[size] for size in SIZES], PRICES)
    assert (model.intercept_, model.coef_.tolist()) == (10, [5])
    assert (model.rank_, model.n_features_in_, model.n_samples_seen_) == (1, 1, 3)
    assert model.predict([[4]]).tolist() == [30]


@pytest.mark.parametrize(("dummy", "expected"), [(1, [10, 5]), (2, [5, 5])])
def test_a_constant_column_stands_in_for_the_intercept(dummy, expected):
    model = Regressor(fit_intercept=False).fit([[dummy, size] for size in SIZES], PRICES)
    assert (model.intercept_, model.coef_.tolist()) == (0, expected)


def test_a_column_of_zeros_forces_the_line_through_the_origin():
    with pytest.warns(CollinearWarning, match='"x0"'):
        model = Regressor(fit_intercept=False).fit([[0, size] for size in SIZES], PRICES)
    assert model.coef_.tolist() == [0, 130 / 14]


def test_six_points():
    x, y = np.array([(11, 10), (17, 14), (18, 20), (22, 27), (31, 33), (50, 82)]).T
    model = Regressor().fit(x[:, None], y)
    line = [model.coef_[0], model.intercept_]
    assert line == pytest.approx([1.84505364, -14.81883194], abs=5e-9)
    assert line == pytest.approx(np.polyfit(x, y, 1), rel=1e-13)
    assert line[0] == pytest.approx(np.cov(x, y)[0, 1] / np.var(x, ddof=1), rel=1e-14)


def test_houses_on_a_line():
    size = np.array([[850.0], [1200], [1640], [2100], [2950]])
    model = Regressor().fit(size, 65.79 + 0.1565 * size[:, 0])
    assert [model.intercept_, *model.coef_] == pytest.approx([65.79, 0.1565], rel=1e-14)
    assert model.predict([[1800]]) == pytest.approx([347.49], rel=1e-14)


def test_five_features(rng):
    X, weights = rng.normal(size=(1000, 5)), [3, -1.5, 0.25, 8, -4]
    model = Regressor().fit(X, X @ weights + 12)
    assert [model.intercept_, *model.coef_] == pytest.approx([12, *weights], rel=1e-14)


def test_demo(capsys):
    run_demo(rows=50_000)
    printed = capsys.readouterr().out
    for expected in ["price = 5 × size + 10", "1.84505364", "347.49", "50,000 generated rows"]:
        assert expected in printed


def test_show_config(capsys):
    gramian.show_config()
    assert f"gramian  {gramian.__version__}" in capsys.readouterr().out


def test_import_and_a_fit_load_only_numpy():
    program = """
import sys, numpy
before = set(sys.modules)
import gramian
gramian.Regressor().fit([[1], [2]], [1, 2]).predict([[3]])
print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "gramian\n"
