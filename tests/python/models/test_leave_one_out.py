"""Leave-one-out in closed form: against RidgeCV, and against refitting without each row."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import LeaveOneOut

from gramian import Regressor, RegressorCV

pytestmark = pytest.mark.filterwarnings(
    "ignore::gramian.CollinearWarning", "ignore::gramian.GridWarning"
)
ALPHAS = np.geomspace(1e-2, 1e3, 6)


def data(rows, cols, targets=3):
    rng = np.random.default_rng(rows + cols)
    X = rng.normal(size=(rows, cols))
    noise = rng.normal(size=(rows, targets)) * np.geomspace(0.1, 20, targets)
    return X, X @ rng.normal(size=(cols, targets)) + noise, rng.uniform(0.2, 3, rows)


def refitted(X, y, w, **settings):
    def error(i):
        others = np.arange(len(y)) != i
        model = Regressor(**settings).fit(X[others], y[others], w[others])
        return (y[i] - model.predict(X[i : i + 1])[0]) ** 2

    return np.array([error(i) for i in range(len(y))])


@pytest.mark.parametrize(
    "shape", [(600, 8, 3), (30, 20, 3), (20, 30, 3), (30, 300, 3), (300, 3, 70)]
)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("per_target", [True, False])
def test_it_agrees_with_ridge_cv(shape, intercept, per_target):
    X, Y, w = data(*shape)
    shared = {"fit_intercept": intercept, "alpha_per_target": per_target}
    model = RegressorCV(ALPHAS, cv="loo", **shared).fit(X, Y, w)
    peer = RidgeCV(ALPHAS, store_cv_results=True, **shared).fit(X, Y, w)
    errors = peer.cv_results_.T / w
    errors = errors if per_target else errors.mean(axis=1)
    np.testing.assert_allclose(model.mse_path_, errors, rtol=1e-8, atol=1e-10)
    np.testing.assert_array_equal(model.alpha_, peer.alpha_)
    np.testing.assert_allclose(model.coef_, peer.coef_, rtol=0, atol=1e-8)


@pytest.mark.parametrize("shape", [(300, 6), (14, 12), (13, 12), (12, 70)])
@pytest.mark.parametrize("kind", ["offsets", "scales", "lone", "copies", "outlier", "sparse"])
def test_it_is_refitting(shape, kind):
    X, Y, w = data(*shape)
    y, alphas = Y[:, 1], [1e4, 0, 1e-8, 1, 3, 10]
    if kind == "offsets":
        X += 1e9
    elif kind == "scales":
        X *= np.geomspace(1e-6, 1e10, X.shape[1])
    elif kind == "lone":
        X[:, :2] = np.eye(len(X), 2)
    elif kind == "copies":
        X[:, 1] = X[:, 0]
        X[5] = X[2]
    elif kind == "outlier":
        X[4] *= 1e6
    else:
        X[X < 1] = 0
    model = RegressorCV(alphas, cv=None).fit(sparse.csr_array(X) if kind == "sparse" else X, y, w)
    for alpha, errors in zip(alphas, model.mse_path_, strict=True):
        np.testing.assert_allclose(errors, refitted(X, y, w, alpha=alpha), rtol=1e-6, atol=1e-10)


@pytest.mark.parametrize("shape", [(40, 3), (12, 70)])
@pytest.mark.parametrize(
    "settings", [{}, {"positive": True}, {"l1s": [0.1]}, {"collinear": "drop"}]
)
def test_absent_rows_and_other_fits(shape, settings):
    X, Y, w = data(*shape)
    X[2, 1], w[5], y = np.nan, 0, Y[:, 2]
    model = RegressorCV([0, 30], cv=LeaveOneOut(), missing="drop", **settings).fit(X, y, w)
    errors = model.mse_path_.reshape(2, -1)
    assert np.isnan(errors[:, [2, 5]]).all()
    X, y, w = (np.delete(a, [2, 5], axis=0) for a in (X, y, w))
    settings = {"l1": 0.1} if "l1s" in settings else settings
    expected = np.array([refitted(X, y, w, alpha=alpha, **settings) for alpha in (0, 30)])
    np.testing.assert_allclose(np.delete(errors, [2, 5], axis=1), expected, rtol=1e-8)
    assert model.alpha_ == [0, 30][np.argmin(expected @ w)]


@pytest.mark.parametrize("shape", [(450, 410, 2), (410, 450, 2), (130, 97, 1), (101, 300, 40)])
def test_one_rotation_serves_many_penalties(shape, kernel):
    X, Y, w = data(*shape)
    X *= np.geomspace(0.1, 10, X.shape[1])
    alphas = np.geomspace(1e-3, 1e9, 7)
    one, two = (RegressorCV(alphas, cv="loo", n_jobs=n).fit(X, Y, w).mse_path_ for n in (1, 2))
    np.testing.assert_array_equal(one, two)
    for alpha, errors in zip(alphas, one, strict=True):
        model = Regressor(alpha=alpha).fit(X[1:], Y[1:], w[1:])
        assert errors[0] == pytest.approx(np.mean((Y[0] - model.predict(X[:1])) ** 2), rel=1e-8)


@pytest.mark.parametrize("cols", [3, 250])
def test_the_errors_of_many_targets_outlast_the_rows(cols):
    X, Y, _ = data(200, cols, 600)
    model = RegressorCV(np.geomspace(1, 1e3, 36), cv="loo", alpha_per_target=True)
    expected = model.fit(X, Y[:, :2]).mse_path_
    model.fit(X, Y)
    X[:], Y[:] = 0, 0
    for each in (pickle.loads(pickle.dumps(model)), model):
        np.testing.assert_allclose(each.mse_path_[:, :2], expected, rtol=1e-8, atol=1e-12)
        assert each.alpha_.shape == (600,)


def test_threads_change_no_bit():
    X, Y, w = data(20_000, 10)
    one, two = (RegressorCV(cv="loo", n_jobs=n).fit(X, Y, w) for n in (1, 2))
    np.testing.assert_array_equal(one.mse_path_, two.mse_path_)


def test_refusals():
    X, Y, _ = data(10, 2)
    with pytest.raises(ValueError, match="so few rows"):
        RegressorCV(cv="loo").fit(X[:1], Y[:1])
    with pytest.raises(ValueError, match="groups need a splitter"):
        RegressorCV(cv="loo").fit(X, Y, groups=np.arange(10))
