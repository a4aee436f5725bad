"""Many targets: each is fitted as it would be alone, in room that grows linearly with them."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from gramian import Regressor


def data(rows, features, targets, noise=1.0):
    rng = np.random.default_rng(rows + targets)
    X = rng.normal(size=(rows, features))
    return X, X @ rng.normal(size=(features, targets)) + noise * rng.normal(size=(rows, targets))


def test_a_hundred_thousand_targets_fit_in_linear_room():
    X, Y = data(12, 2, 100_000)
    model = Regressor().fit(X, Y)
    expected = np.linalg.lstsq(np.c_[X, np.ones(12)], Y)[0]
    assert_allclose(model.coef_, expected[:2].T, atol=1e-12)
    assert len(pickle.dumps(model)) < 150 * 100_000


@pytest.mark.parametrize("targets", [3, 70])
@pytest.mark.parametrize("kind", ["dense", "sparse", "weights", "missing", "batches", "origin"])
def test_each_target_is_fitted_as_it_would_be_alone(targets, kind):
    X, Y = data(600, 4, targets)
    Y += 1e4 * np.arange(targets)
    w = np.arange(600) % 4 if kind in ("weights", "missing") else None
    kept = np.ones(600, bool)
    if kind == "missing":
        X[5, 0] = Y[7, 0] = Y[8, 1] = Y[301, -1] = np.nan
        kept[[5, 7, 8, 301]] = False
    model = Regressor(missing="drop", fit_intercept=kind != "origin")
    if kind == "batches":
        X[300:], Y[300:] = X[300:] + 50, Y[300:] - 900
        model.partial_fit(X[:300], Y[:300]).partial_fit(X[300:], Y[300:])
    else:
        model.fit(sparse.csr_array(X) if kind == "sparse" else X, Y, w)
    assert model.n_samples_dropped_ == (3 if kind == "missing" else 0)
    summaries = model.summary(X, Y, w, cov="HC3")
    for t in (0, 1, targets - 1):
        rows = X[kept], Y[kept, t], w if w is None else w[kept]
        alone = Regressor(fit_intercept=kind != "origin").fit(*rows).summary(*rows, cov="HC3")
        for name in ("coef", "std_err", "sigma", "r2"):
            assert_allclose(getattr(summaries[t], name), getattr(alone, name), rtol=1e-10)


def test_the_first_bad_value_is_named_whichever_target_has_it():
    X, Y = data(300, 2, 900)
    Y[200, 3] = Y[100, 700] = np.nan
    with pytest.raises(ValueError, match=r"(?=.*\b100\b)(?=.*\b700\b)"):
        Regressor().fit(X, Y)
