"""RegressorCV against refitting each fold, exact arithmetic and scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection as splitters
from sklearn.linear_model import Lasso, LassoCV, Ridge, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from test_lasso import TIGHT, largest_l1, problem

import exact
from gramian import GridWarning, Regressor, RegressorCV

ALPHAS = [3.0, 1e-3, 300.0, 30.0]
any_edge = pytest.mark.filterwarnings("ignore::gramian.GridWarning")


def refitted(models, X, y, splits, weights=None):
    """Models × folds."""
    weights = np.ones(len(X)) if weights is None else weights

    def error(model, train, test):
        predicted = model.fit(X[train], y[train], weights[train]).predict(X[test])
        return np.average((y[test] - predicted) ** 2, axis=0, weights=weights[test]).mean()

    splits = list(splits)
    return np.array([[error(model, *split) for split in splits] for model in models])


def test_ridge_agrees_with_scikit_learn():
    X, y = problem(53, 20)
    alphas = np.geomspace(1e-3, 1e3, 13)
    ours = RegressorCV(alphas).fit(X, y)
    theirs = RidgeCV(alphas, cv=5, scoring="neg_mean_squared_error").fit(X, y)
    assert (ours.alpha_, ours.l1_) == (theirs.alpha_, 0)
    assert_allclose(ours.mse_path_.mean(axis=1).min(), -theirs.best_score_, rtol=1e-11)
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-11)
    assert_allclose(ours.coef_path_, [Ridge(a).fit(X, y).coef_ for a in alphas], atol=1e-11)


@pytest.mark.parametrize("shape", [(103, 20), (40, 60)])
@pytest.mark.parametrize("positive", [False, True])
@any_edge
def test_lasso_agrees_with_scikit_learn(shape, positive):
    X, y = problem(*shape)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    l1s = np.geomspace(5, 0.01, 12)
    ours = RegressorCV(l1s=l1s, positive=positive).fit(X, y, weights)
    theirs = LassoCV(alphas=l1s, positive=positive, **TIGHT).fit(X, y, weights)
    assert (ours.alpha_, ours.l1_) == (0, theirs.alpha_)
    assert_allclose(ours.mse_path_, theirs.mse_path_, rtol=1e-8)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)
    path = [Lasso(l1, positive=positive, **TIGHT).fit(X, y, weights).coef_ for l1 in l1s]
    assert_allclose(ours.coef_path_, path, atol=1e-8)


@pytest.mark.parametrize(
    "cv",
    [
        splitters.KFold(4, shuffle=True, random_state=0),
        splitters.GroupKFold(3),
        splitters.LeaveOneGroupOut(),
        splitters.TimeSeriesSplit(4, gap=3, max_train_size=50),
        splitters.ShuffleSplit(7, train_size=0.5, test_size=0.2, random_state=0),
        splitters.RepeatedKFold(n_splits=3, n_repeats=4, random_state=0),
        splitters.LeaveOneOut(),
    ],
    ids=lambda cv: type(cv).__name__,
)
@any_edge
def test_splitters(cv):
    X, y = problem(140, 4, targets=(2,))
    rng = np.random.default_rng(0)
    weights = rng.uniform(0.5, 2, 140)
    groups = rng.choice(list("abcdefg"), 140) if "Group" in repr(cv) else None
    model = RegressorCV(ALPHAS[:2], cv=cv).fit(X, y, weights, groups)
    expected = refitted(map(Ridge, ALPHAS[:2]), X, y, cv.split(X, y, groups), weights)
    assert_allclose(model.mse_path_, expected, rtol=1e-9)
    assert_allclose(model.coef_, Ridge(model.alpha_).fit(X, y, weights).coef_, rtol=1e-10)
    assert model.coef_path_.shape == (2, 2, 4)


@any_edge
def test_pairs_may_repeat_rows_or_be_masks():
    X, y = problem(60, 3)
    drawn = np.random.default_rng(0).integers(0, 60, (3, 60))
    pairs = [(train, ~np.isin(np.arange(60), train)) for train in drawn]
    model = RegressorCV(ALPHAS, cv=iter(pairs)).fit(X, y)
    assert_allclose(model.mse_path_, refitted(map(Ridge, ALPHAS), X, y, pairs), rtol=1e-10)


@any_edge
def test_more_folds_than_one_pass_takes():
    X, y = problem(300, 3)
    model = RegressorCV([1.0], cv=290).fit(X, y)
    splits = splitters.KFold(290).split(X)
    assert_allclose(model.mse_path_, refitted([Regressor(alpha=1)], X, y, splits), rtol=1e-9)


@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"positive": True}])
@any_edge
def test_both_penalties_in_any_order(options):
    X, y = problem(80, 10, targets=(2,))
    alphas, l1s = [0, 20, 1], [0.1, 0, 1, 0.01]
    model = RegressorCV(alphas, l1s, cv=3, **options).fit(X, y)
    singles = [Regressor(alpha=a, l1=l1, **options) for a in alphas for l1 in l1s]
    expected = refitted(singles, X, y, splitters.KFold(3).split(X))
    assert_allclose(model.mse_path_, expected.reshape(3, 4, 3), rtol=1e-12)
    best = singles[expected.mean(axis=1).argmin()]
    assert (model.alpha_, model.l1_) == (best.alpha, best.l1)
    path = np.array([single.fit(X, y).coef_ for single in singles])
    assert_allclose(model.coef_path_, path.reshape(3, 4, 2, 10), rtol=1e-12)


@pytest.mark.parametrize(("outlier", "folds"), [(1, 3), (1e6, 1)])
@any_edge
def test_errors_are_exact_on_a_hard_design(outlier, folds):
    """The first fold holds the outlier out, so subtracting it from a total would spoil that fit."""
    rng = np.random.default_rng(0)
    year = rng.uniform(1990, 2025, 90)
    X = np.column_stack([year, year**2, year**3])
    y = X @ [1, -2, 0.003] + 1e-2 * rng.normal(size=90)
    X[0] *= outlier
    model = RegressorCV([0, 1e-6], cv=3).fit(X, y)
    splits = list(splitters.KFold(3).split(X))[:folds]
    for errors, alpha in zip(model.mse_path_, model.alphas_, strict=True):
        for error, (train, test) in zip(errors, splits, strict=False):
            theta = exact.Fit(X[train], y[train], alpha=alpha).rational
            residuals = exact.fractions(y[test]) - theta[0] - exact.fractions(X[test]) @ theta[1:]
            assert exact.digits(error, float((residuals**2).mean())) >= 11


@pytest.mark.parametrize("grids", [{}, {"l1s": 30}])
def test_default_grids_follow_the_scale(grids):
    X, y = problem(60, 25)
    first = RegressorCV(**grids).fit(X, y)
    second = RegressorCV(**grids).fit(X * 1e7 + 1e9, y * 1e-3)
    assert first.alpha_ + first.l1_ > 0
    assert_allclose(second.alphas_, first.alphas_ * 1e14, rtol=1e-9)
    assert_allclose(second.l1s_, first.l1s_ * 1e4, rtol=1e-9)
    assert_allclose(second.coef_, first.coef_ * 1e-10, rtol=1e-8)


def test_default_grids_span_from_no_fit_to_no_penalty():
    X, y = problem(200, 6)
    X *= np.geomspace(1e-4, 1e4, 6)
    plain = Regressor().fit(X, y).coef_
    ridge, lasso = RegressorCV().fit(X, y), RegressorCV(l1s=40).fit(X, y)
    assert ridge.alphas_[-1] == lasso.l1s_[-1] == 0
    assert_allclose(lasso.l1s_[0], largest_l1(X, y), rtol=1e-13)
    assert not lasso.coef_path_[0].any() and lasso.coef_path_[1].any()
    for model in (ridge, lasso):
        assert_allclose(model.coef_path_[-2] * X.std(axis=0), plain * X.std(axis=0), atol=1e-2)


@pytest.mark.parametrize(
    ("grids", "message"),
    [
        ({"alphas": [1e5, 1e4, 1e6]}, "alpha, 1e.04, is the smallest value and so at the edge"),
        ({"l1s": [1e-6, 1e-5]}, "l1, 1e-05, is the largest value and so at the edge"),
    ],
)
def test_a_best_value_at_the_edge_warns(grids, message):
    with pytest.warns(GridWarning, match=message):
        RegressorCV(**grids).fit(*problem(53, 20))


@any_edge
def test_folds_without_rows_are_left_out():
    X, y = problem(50, 3)
    X[:10, 1] = np.nan
    model = RegressorCV(ALPHAS, missing="drop").fit(X, y)
    rest = RegressorCV(ALPHAS, cv=4).fit(X[10:], y[10:])
    assert np.isnan(model.mse_path_[:, 0]).all()
    assert_allclose(model.mse_path_[:, 1:], rest.mse_path_, rtol=1e-13)
    assert (model.alpha_, model.n_samples_dropped_) == (rest.alpha_, 10)


@pytest.mark.parametrize("cv", [5, splitters.KFold(5, shuffle=True, random_state=0)])
@any_edge
def test_every_kind_of_input(cv):
    X, y = problem(70, 3)
    table = pa.concat_tables(pa.table(list(part.T), list("abc")) for part in (X[:31], X[31:]))
    expected = RegressorCV(ALPHAS, cv=cv).fit(X, y).mse_path_
    for data in (sparse.csr_array(X), pd.DataFrame(X), table, X.tolist()):
        assert_allclose(RegressorCV(ALPHAS, cv=cv).fit(data, y).mse_path_, expected, rtol=1e-13)
    X[61, 2] = np.inf
    with pytest.raises(ValueError, match=r'X\[61, "c"\] is infinite'):
        RegressorCV(cv=cv).fit(pd.DataFrame(X, columns=list("abc")), y)


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({"alphas": [1, -1]}, {}, "alphas must be"),
        ({"alphas": []}, {}, "alphas must be"),
        ({"l1s": 0.5}, {}, "l1s must be"),
        ({"cv": 1}, {}, "cv must be"),
        ({"cv": "five"}, {}, "cv must be"),
        ({"cv": 61}, {}, "61 folds"),
        ({"cv": []}, {}, "no folds"),
        ({"cv": [([0, 60], [1])]}, {}, "from 0 to 59"),
        ({"cv": [([0, 1], [])]}, {}, "no fold has both"),
        ({}, {"groups": np.arange(60)}, "GroupKFold"),
        ({}, {"sample_weight": np.zeros(60)}, "every sample weight is zero"),
    ],
)
def test_misuse_is_named_and_changes_nothing(params, arguments, message):
    X, y = problem(60, 25)
    model = RegressorCV().fit(X, y)
    coef, errors = model.coef_, model.mse_path_
    with pytest.raises(ValueError, match=message):
        model.set_params(**params).fit(X, -y, **arguments)
    assert_array_equal(model.coef_, coef)
    assert_array_equal(model.mse_path_, errors)


@pytest.mark.parametrize("grids", [{"alphas": 10}, {"l1s": 10}])
def test_threads_and_pickling_change_no_bit(grids):
    X, y = problem(2000, 80)
    one = RegressorCV(**grids, n_jobs=1).fit(X, y)
    many = pickle.loads(pickle.dumps(RegressorCV(**grids, n_jobs=3).fit(X, y)))
    assert_array_equal(one.mse_path_, many.mse_path_)
    assert_array_equal(one.coef_path_, many.coef_path_)


@pytest.mark.parametrize("grids", [{}, {"alphas": 3, "l1s": [0.1, 0.01]}, {"alphas": [0]}])
@any_edge
def test_plot_shows_the_curve_and_the_path(grids, tmp_path):
    import matplotlib.pyplot as plt

    X, y = problem(60, 3)
    names = ["_a", r"$\b$", "c"]
    model = RegressorCV(**grids).fit(pd.DataFrame(X, columns=names), y)
    figure = model.plot()
    figure.savefig(tmp_path / "path.png", dpi=30)
    plt.close(figure)
    curve, path = figure.axes
    grid, errors = curve.lines[0].get_data()
    best = errors.argmin()
    assert grid[best] == (model.l1_ or model.alpha_)
    assert errors[best] == pytest.approx(model.mse_path_.mean(axis=-1).min())
    assert_allclose([line.get_ydata()[best] for line in path.lines[:3]], model.coef_)
    assert [text.get_text() for text in figure.legends[0].get_texts()] == names


@pytest.mark.parametrize("model", [RegressorCV(), RegressorCV(l1s=10)], ids=repr)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks(model):
    estimator_checks.check_estimator(model)
    estimator_checks.check_dataframe_column_names_consistency("RegressorCV", model)


@any_edge
def test_groups_are_routed_through_a_pipeline():
    X, y = problem(60, 3)
    groups, cv = np.arange(60) % 3, splitters.LeaveOneGroupOut()
    with sklearn.config_context(enable_metadata_routing=True):
        model = RegressorCV(ALPHAS, cv=cv).set_fit_request(groups=True)
        make_pipeline(model).fit(X, y, groups=groups)
    expected = refitted(map(Ridge, ALPHAS), X, y, cv.split(X, y, groups))
    assert_allclose(model.mse_path_, expected, rtol=1e-10)
