"""What a fit keeps of a frame between passes changes no result."""

import numpy as np
import pandas as pd
import pytest

import gramian
from gramian._formula import absorbing
from gramian._readers import held


def frame_of(gaps):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 4)), columns=["x", "d", "z", "y"])
    for name, levels in {"worker": 90, "firm": 7, "state": 11, "w": 4}.items():
        frame[name] = rng.integers(0, levels, len(frame))
    frame["kind"] = rng.choice(["a", "b", "c"], len(frame))
    return frame.mask(rng.random(frame.shape) < 0.02 * gaps)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("options", [{"cov": "HC1"}, {"cluster": "state", "weights": "w"}])
@pytest.mark.parametrize(
    "formula",
    ["y ~ x * kind | worker + firm", "y ~ C(kind, Sum) | worker | d ~ z", "y ~ x | d ~ z"],
)
def test_rows_too_many_to_keep_give_the_same_errors(monkeypatch, formula, options, gaps):
    frame = frame_of(gaps)
    kept = gramian.ols(formula, frame, **options).summary()
    monkeypatch.setattr(absorbing, "_KEPT_VALUES", 500)
    monkeypatch.setattr(held, "HELD_CELLS", 500)
    again = gramian.ols(formula, frame, **options).summary()
    np.testing.assert_allclose([kept.coef, kept.std_err], [again.coef, again.std_err], 1e-11)


def test_a_column_added_after_the_fit_is_found():
    frame = frame_of(False)
    model = gramian.ols("y ~ x", frame)
    frame["region"] = frame.state
    expected = gramian.ols("y ~ x", frame, cluster="state").summary().std_err
    np.testing.assert_allclose(model.summary(cluster="region").std_err, expected, 1e-12)
