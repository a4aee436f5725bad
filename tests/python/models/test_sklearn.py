"""Regressor inside scikit-learn."""

import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_linnerud
from sklearn.exceptions import NotFittedError, UnsetMetadataPassedError
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import ElasticNet, Lasso, LassoCV, LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from gramian import Regressor, RegressorCV

X, y = load_diabetes(return_X_y=True, scaled=False)
WEIGHTS = np.arange(len(y)) % 4 + 0.5


@pytest.mark.filterwarnings("ignore::gramian.CollinearWarning", "ignore:.*does not inherit")
@pytest.mark.parametrize(
    "model", [Regressor(), Regressor(alpha=0.1, fit_intercept=False, missing="drop")], ids=repr
)
def test_estimator_checks(model):
    estimator_checks.check_estimator(model, on_skip=None)
    estimator_checks.check_dataframe_column_names_consistency("Regressor", model)


@pytest.mark.parametrize("data", [(X, y), (X, y[:, None]), load_linnerud(return_X_y=True)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_results_and_their_shapes_are_scikit_learns(data, intercept, weighted):
    weights = WEIGHTS[: len(data[0])] if weighted else None
    ours = Regressor(fit_intercept=intercept).fit(*data, weights)
    theirs = LinearRegression(fit_intercept=intercept).fit(*data, weights)
    assert ours.coef_.shape == theirs.coef_.shape
    assert_allclose(ours.coef_, theirs.coef_, rtol=1e-9)
    assert_allclose(ours.intercept_, theirs.intercept_, rtol=1e-9)
    assert_allclose(ours.predict(data[0]), theirs.predict(data[0]), rtol=1e-9)
    assert ours.score(*data, weights) == pytest.approx(theirs.score(*data, weights), rel=1e-10)
    assert ours.rank_ == theirs.rank_


def test_a_grid_search_over_a_pipeline_matches_ridge():
    def search(model, step):
        grid = {f"{step}__alpha": [0.1, 10, 1000]}
        return GridSearchCV(make_pipeline(StandardScaler(), model), grid).fit(X, y).cv_results_

    ours, theirs = search(Regressor(), "regressor"), search(Ridge(), "ridge")
    assert_allclose(ours["mean_test_score"], theirs["mean_test_score"], rtol=1e-10)


def test_metadata_routing():
    def scores(model):
        return cross_validate(model, X, y, params={"sample_weight": WEIGHTS})["test_score"]

    with sklearn.config_context(enable_metadata_routing=True):
        ours, theirs = (
            model.set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
            for model in [Regressor(), LinearRegression()]
        )
        assert_allclose(scores(pickle.loads(pickle.dumps(clone(ours)))), scores(theirs), 1e-10)
        routing = ours.set_partial_fit_request(sample_weight="w").get_metadata_routing()
        assert routing.partial_fit.requests == {"sample_weight": "w"}
        with pytest.raises(UnsetMetadataPassedError):
            scores(Regressor())


def test_clone_pickle_and_repr():
    model = Regressor(alpha=2, missing="drop").fit(X, y)
    assert repr(clone(model)) == "Regressor(alpha=2, missing='drop')"
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    with pytest.raises(NotFittedError):
        clone(model).predict(X)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (Regressor(l1=0.1), Lasso(0.1)),
        (Regressor(l1=0.1, positive=True), Lasso(0.1, positive=True)),
        (Regressor(alpha=20, l1=0.1), ElasticNet(0.2)),
        (Regressor(alpha=1), Ridge(1)),
        (Regressor(), LinearRegression()),
        (RegressorCV(l1s=[0.1]), LassoCV(alphas=[0.1])),
        (RegressorCV([0], [0.1]), LassoCV(alphas=[0.1])),
        (RegressorCV([1]), Ridge(1)),
    ],
    ids=repr,
)
def test_features_are_selected_as_from_scikit_learns_model(ours, theirs, rng):
    X = rng.normal(size=(200, 4))
    found, expected = (SelectFromModel(m).fit(X, X @ [9, 1, 2, 0]) for m in [ours, theirs])
    assert_array_equal(found.get_support(), expected.get_support())


@pytest.mark.filterwarnings("ignore::gramian.GridWarning")
@pytest.mark.parametrize("inner", ["groups", "alias", "rows", "count"])
def test_the_splitter_gets_the_groups_that_it_asks_for(inner):
    rows, alphas = np.arange(len(y)), [0, 1, 100]
    params = {"groups": rows % 6, "sample_weight": WEIGHTS}
    with sklearn.config_context(enable_metadata_routing=True):
        cv = {"rows": KFold(2), "count": 2}.get(inner, GroupKFold(2))
        wanted = params["groups"] if inner == "groups" else None
        if inner == "alias":
            cv.set_split_request(groups="clinic")
            wanted = params["clinic"] = rows % 5
        model = RegressorCV(alphas).set_fit_request(sample_weight=True).set_params(cv=cv)
        pipeline = make_pipeline(model.set_score_request(sample_weight=True))
        found = cross_validate(
            pipeline, X, y, cv=GroupKFold(3), params=params, return_estimator=True
        )
    train, _ = next(GroupKFold(3).split(X, y, params["groups"]))
    groups = None if wanted is None else wanted[train]
    expected = RegressorCV(alphas, cv=cv).fit(X[train], y[train], WEIGHTS[train], groups)
    assert_array_equal(found["estimator"][0][-1].mse_path_, expected.mse_path_)
