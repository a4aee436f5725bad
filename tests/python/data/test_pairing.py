"""xarray inputs are paired by position only where their coordinates agree."""

import numpy as np
import pytest
import xarray as xr

import gramian
from gramian import Regressor

ROWS = {"time": np.arange(12) * 10}
X = xr.DataArray(np.random.default_rng(0).normal(size=(12, 2)), ROWS | {"band": ["red", "blue"]})
y = 1 + 2 * X.sel(band="red", drop=True) - X.sel(band="blue", drop=True)
BACKWARDS = y[::-1]


def unindexed(array):
    return array.rename(time="row").assign_coords(id=("row", array.time.values)).drop_vars("row")


@pytest.mark.parametrize(
    "call",
    [
        lambda: Regressor().fit(X, BACKWARDS),
        lambda: Regressor().fit(X, BACKWARDS.rename(time="day")),
        lambda: Regressor().fit(X, BACKWARDS.to_series()),
        lambda: Regressor().fit(X.to_pandas(), BACKWARDS),
        lambda: Regressor().fit(unindexed(X), unindexed(BACKWARDS)),
        lambda: Regressor().fit(X.drop_vars("time"), y, BACKWARDS**2),
        lambda: Regressor().fit(X[:2].drop_vars(X.coords), X[:2].drop_vars(X.coords).T),
        lambda: Regressor().fit(X, y).score(X, BACKWARDS),
        lambda: Regressor().fit(X, y).summary(X, y, cluster=BACKWARDS.time % 20),
        lambda: gramian.ols("y ~ x", {"x": X[:, 0], "y": BACKWARDS}),
        lambda: gramian.fit_groups(X, y, BACKWARDS.time % 20),
        lambda: gramian.fit_rolling(X, y, 50, times=(y.time + 1).assign_coords(time=y.time + 1)),
    ],
)
def test_rows_whose_coordinates_differ_are_refused(call):
    with pytest.raises(ValueError, match="different coordinates"):
        call()


@pytest.mark.parametrize(
    "target",
    [y, BACKWARDS.sel(time=X.time), y.to_numpy(), y.drop_vars("time"), y.to_series()],
)
def test_rows_that_agree_or_have_no_labels_are_fitted(target):
    assert Regressor().fit(X, target).coef_ == pytest.approx([2, -1])


def test_columns_in_another_order_are_refused():
    model = Regressor().fit(X, X)
    with pytest.raises(ValueError, match="same order"):
        model.predict(X[:, ::-1])
    with pytest.raises(ValueError, match="targets differ"):
        model.score(X, X[:, ::-1])
    np.testing.assert_allclose(model.predict(X.to_numpy()), X)


def test_keys_whose_coordinates_agree_are_taken():
    fits = gramian.fit_groups(X, y, y.time % 20)
    assert fits.keys.tolist() == [0, 10]
    np.testing.assert_allclose(fits.coef, [[2, -1]] * 2)
