"""A small generated table with every kind of column, and statsmodels' answer for it."""

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf


def make_houses(rows=120, seed=5):
    rng = np.random.default_rng(seed)
    houses = pd.DataFrame(
        {
            "id": np.arange(1, rows + 1),
            "area": rng.uniform(400, 2600, rows).round(2),
            "rooms": rng.integers(1, 5, rows) * 3,
            "district": rng.choice(["north", "south", "Old Town", "Zürich"], rows),
            "heating": rng.choice(["gas", "oil"], rows),
            "garden": rng.random(rows) < 0.5,
            "sold": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 400, rows), "D"),
            "street": rng.integers(0, 15, rows),
            "weight": rng.integers(1, 5, rows),
        }
    )
    noise = rng.normal(0, 9000, rows) + 20000 * (houses.district == "north")
    houses.insert(1, "price", (50000 + 310 * houses.area + noise).round(2))
    return houses


def reference(formula, frame, weights=None, **fit):
    weights = 1.0 if weights is None else frame[weights]
    return smf.wls(formula, frame, weights=weights).fit(use_t=True, **fit)


def assert_params(model, expected, rtol=1e-9):
    expected = dict(expected)
    assert sorted(model.params) == sorted(expected)
    actual = [model.params[name] for name in expected]
    np.testing.assert_allclose(actual, list(expected.values()), rtol=rtol, atol=1e-9)
