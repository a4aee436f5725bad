"""A saved formula keeps the meaning that it had in the release that fitted it."""

import json
import pickle
import zipfile

import numpy as np
import pytest

import gramian
from saved_formulas import ARCHIVE, FORMULAS, rows

pytestmark = pytest.mark.filterwarnings("ignore::gramian.CollinearWarning")

RELEASE = zipfile.ZipFile(ARCHIVE)
RESULTS = json.loads(RELEASE.read("results.json"))
ROWS = rows()


def opened(formula, folder):
    return gramian.load(RELEASE.extract(f"{FORMULAS.index(formula)}.gram", folder))


@pytest.mark.parametrize("formula", FORMULAS)
def test_it_predicts_as_it_did_even_when_saved_again_or_extended(formula, tmp_path):
    expected, first = RESULTS[formula], opened(formula, tmp_path)
    first.save(tmp_path / "again.gram")
    for model in first, gramian.load(tmp_path / "again.gram"), pickle.loads(pickle.dumps(first)):
        assert (model.formula, model.params) == (formula, expected["params"])
        np.testing.assert_allclose(model.predict(ROWS), expected["predictions"], rtol=1e-12)
    first.partial_fit(ROWS[:15])
    np.testing.assert_allclose(first.predict(ROWS), expected["extended"], rtol=1e-8)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ z + (0 + x)", "Intercept"),
        ("y ~ I(a & b > 0)", "only one of them"),
        ("y ~ scale(x, 0) + center(z)", "meant something else"),
        ("y ~ I(day >= '2024-01-21')", "time zone"),
        ("y ~ I(dose >= 'medium')", "order of levels"),
    ],
)
def test_it_does_not_merge_with_a_fit_of_the_new_meaning(formula, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        opened(formula, tmp_path).merge(gramian.ols(formula, ROWS[::-1]))
