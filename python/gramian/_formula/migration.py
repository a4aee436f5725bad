"""The formula of a model that version 0.1 saved, with the meaning that it had then.

It goes through the same parser, with version 1 of the grammar's tables:

- & and | bind before comparisons, which are made in float64 and are never left open;
- the second argument of `scale` is `ddof`, and TRUE and FALSE are columns;
- removing a term that is absent does nothing.

Such a model has learned no time zone and no order of levels, so it compares dates in UTC and levels
as text. Whether it has an intercept is taken from its fit.
"""

from __future__ import annotations

import unicodedata
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gramian._formula.expression import Grammar
from gramian._formula.functions import FUNCTIONS, TESTS, Function
from gramian._formula.parse import Formula, formula_of
from gramian._formula.syntax import COMPARISONS, PRECEDENCE, is_name, tokenize
from gramian._formula.transforms import TRANSFORMS, Standardize


def _test(test: np.ufunc, *columns: Any) -> Any:
    return test(*(np.asarray(column, np.float64) for column in columns))


_LOOSEST_FIRST = {**{(symbol, 2): 2 for symbol in COMPARISONS}, ("|", 2): 3, ("&", 2): 4}
_GRAMMAR = Grammar(
    version=1,
    precedence={**PRECEDENCE, **_LOOSEST_FIRST},
    constants={"np.pi": np.pi, "True": 1.0, "False": 0.0},
    functions=FUNCTIONS | {key: Function(partial(_test, t), True) for key, t in TESTS.items()},
    transforms=TRANSFORMS | {"scale": lambda ddof=1: Standardize(ddof=ddof)},
)


def _tokens(text: str) -> list[str]:
    """Between terms, [ ] were brackets, + - was a minus, and a sum began with an unwritten 1.
    Within a factor, names were normalised as Python's are."""
    tokens = [""]
    depth = 0  # Of the brackets within a factor.
    for token in tokenize(text):
        if depth or token == "{" or (token == "(" and is_name(tokens[-1])):
            depth += (token in "([{") - (token in ")]}")
            tokens.append(unicodedata.normalize("NFKC", token) if is_name(token) else token)
        elif token in "+-" and tokens[-1] in ("+", "-"):
            tokens[-1] = "+" if token == tokens[-1] else "-"
        else:
            tokens += ["1"] * (token in "+-" and tokens[-1] in ("~", "("))
            tokens.append({"[": "(", "]": ")"}.get(token, token))
    return tokens[1:]


def parse_version_1(text: str, dot: tuple[str, ...], intercept: bool) -> Formula:
    return replace(formula_of(text, _tokens(text), dot, _GRAMMAR), intercept=intercept)
