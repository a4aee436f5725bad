"""Regressor inside scikit-learn."""

import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_linnerud
from sklearn.exceptions import NotFittedError, UnsetMetadataPassedError
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from gramian import Regressor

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
