"""Generated formulas mean what they meant to R when r_cases.R wrote r_cases.json."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gramian import ols
from gramian._formula.parse import parse

CASES = json.loads(Path(__file__).with_name("r_cases.json").read_text(encoding="utf-8"))
DATA = pd.DataFrame(CASES["data"])


def cases(kind):
    return pytest.mark.parametrize("case", CASES[kind], ids=lambda case: case["formula"])


def fitted(case):
    model = ols(case["formula"], DATA)
    predictions = model.predict(DATA)
    predictions = predictions[~np.isnan(predictions)]
    assert model.summary().n == len(predictions) == case["n"]
    np.testing.assert_allclose(predictions[:3], case["fitted"], rtol=1e-7, atol=1e-9)
    return model


def by_factors(coefficients):
    """R writes a[T.q]:c[T.True] as aq:cTRUE, and may write it the other way round."""
    return {
        frozenset(re.sub(r"\[T\.|[][()]", "", name).lower().split(":")): value
        for name, value in coefficients.items()
    }


@cases("algebra")
def test_terms_their_order_and_their_coding(case):
    formula = parse(case["formula"])
    assert formula.intercept == case["intercept"]
    terms = [{factor.name for factor in term} for term in formula.terms]
    assert terms == [set(term.split(":")) for term in case["terms"]]
    model = fitted(case)
    if case["coef"]:  # R's columns are of full rank, and span its terms.
        assert by_factors(model.params) == pytest.approx(by_factors(case["coef"]), rel=1e-7)


@cases("expressions")
def test_operators_and_missing_values(case):
    params = fitted(case).params
    assert list(params.values()) == pytest.approx(list(case["coef"].values()), rel=1e-7)
    name = list(params)[-1].removesuffix("[T.True]")
    assert ols(f"y ~ {name}", DATA).params == params


@cases("transforms")
def test_terms_that_learn_from_the_data(case):
    params = fitted(case).params
    assert list(params.values()) == pytest.approx(list(case["coef"].values()), rel=1e-7)
