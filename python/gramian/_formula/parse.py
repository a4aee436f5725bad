"""From a formula's text to its response and terms.

formulaic supplies the tokens, the algebra of terms and the choice of which dummies to keep. It sees
only placeholders for the factors, because its parser evaluates parts of a formula as Python.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import formulaic
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import ASTNode, Token

from gramian._formula.expression import QUOTED, Expand, Factor, Variable, read_factor, walk
from gramian._readers.records import Kind, fold

_MAX_POWER = 5
_LONG_SUM = re.compile(r"(?<= \+ )f\d+( \+ f\d+){20,}(?= [-+)]|\)|$)")


class Subterm(NamedTuple):
    """Columns that are products of these factors' columns."""

    factors: tuple[Factor, ...]
    reduced: tuple[bool, ...]
    """For each factor, whether its base level is left out."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(factor.name for factor in self.factors)


@dataclass(frozen=True)
class Formula:
    text: str
    dot: tuple[str, ...]
    """The columns that `.` stands for."""
    response: Factor
    terms: tuple[tuple[Factor, ...], ...]
    intercept: bool

    @property
    def factors(self) -> list[Factor]:
        """Those of the right-hand side, once each."""
        return list({factor.name: factor for term in self.terms for factor in term}.values())

    @property
    def variables(self) -> list[str]:
        """The columns in use, the response's first."""
        return list(dict.fromkeys(n for f in [self.response, *self.factors] for n in f.variables))

    @property
    def expansions(self) -> list[Expand]:
        """What has to learn from the data, innermost first."""
        nodes = (node for f in [self.response, *self.factors] for node in walk(f.node))
        return list({node.key: node for node in nodes if isinstance(node, Expand)}.values())

    def blocks(self, kinds: Mapping[str, Kind]) -> tuple[Subterm, ...]:
        """The terms, with just the base levels left out that would make them collinear."""
        factors = self.factors
        place = {factor.name: i for i, factor in enumerate(factors)}
        structure = _structure(
            tuple(tuple(place[factor.name] for factor in term) for term in self.terms),
            tuple(factor.kind(kinds) in ("label", "boolean") for factor in factors),
            self.intercept,
        )
        return tuple(
            Subterm(tuple(factors[i] for i, _ in block), tuple(reduced for _, reduced in block))
            for block in structure
        )


@lru_cache(maxsize=64)
def _structure(
    terms: tuple[tuple[int, ...], ...], categorical: tuple[bool, ...], intercept: bool
) -> list[list[tuple[int, bool]]]:
    blocks = {term: [[(i, False) for i in term]] for term in terms}
    # Only terms with a categorical factor, and their numeric parts, bear on each other's coding.
    numeric = {term: frozenset(i for i in term if not categorical[i]) for term in terms}
    mixed = {part for term, part in numeric.items() if len(part) < len(term)}
    if coded := [term for term in terms if numeric[term] in mixed]:
        used = {i for term in coded for i in term}
        specimen = {f"f{i}": pd.Categorical([0, 1]) if categorical[i] else [0, 1] for i in used}
        spelled = ["1"] * intercept + [":".join(f"f{i}" for i in term) for term in coded]
        matrix = formulaic.Formula(spelled).get_model_matrix(pd.DataFrame(specimen), output="numpy")
        for term, found in zip(coded, matrix.model_spec.structure[intercept:], strict=True):
            blocks[term] = [
                [(int(scoped.factor.expr[1:]), scoped.reduced) for scoped in block.factors]
                for block in found.scoped_terms
                if block.factors
            ]
    return [block for term in terms for block in blocks[term]]


@contextmanager
def _explaining(text: str) -> Iterator[None]:
    try:
        yield
    except (FormulaicError, RecursionError) as error:
        reason = str(error).splitlines()[0].rstrip(".")
        reason = re.sub(r" between `.*", " between two terms", reason.partition(". (tip")[0])
        raise ValueError(
            f"cannot read the formula {text!r}: {reason[:1].lower()}{reason[1:]};"
            " put a name with spaces or signs in backticks, as in `floor area`"
        ) from None


def _tokens(text: str) -> list[Factor | str]:
    """Factors, and the operators and numbers between them. As in R, ^ is a power."""
    pieces = QUOTED.split(text)
    pieces[::2] = [piece.replace("^", "**") for piece in pieces[::2]]
    tokens: list[Factor | str] = []
    with _explaining(text):
        for token in tokenize("".join(pieces)):
            if token.kind is Token.Kind.PYTHON:
                tokens.append(read_factor(token.token))
            elif token.kind is Token.Kind.NAME and token.token != ".":
                tokens.append(Factor(token.token, Variable(token.token)))
            elif token.token[0] in "'\"":
                raise ValueError(f"to name a column, use backticks: `{token.token[1:-1]}`")
            else:
                tokens.append(token.token)
    signs = "".join(token for token in tokens if isinstance(token, str))
    if (
        signs.count("~") != 1
        or not isinstance(tokens[0], Factor)
        or not str(tokens[1]).startswith("~")
    ):
        raise ValueError(
            f"{text!r} needs exactly one response before a ~, as in 'y ~ x' or 'I(y - z) ~ x';"
            " put a name with spaces or signs in backticks, as in `floor area`"
        )
    if str(tokens[-1]).endswith("~"):
        raise ValueError(f"{text!r} has nothing after the ~; 'y ~ .' uses all other columns")
    if "|" in signs:
        raise ValueError("a formula has no | part; write fixed effects as terms: y ~ x + C(firm)")
    return tokens


def variables(text: str) -> list[str]:
    """The columns that a formula names, the response's first."""
    factors = [token for token in _tokens(text) if isinstance(token, Factor)]
    return list(dict.fromkeys(name for factor in factors for name in factor.variables))


def other_columns(text: str, header: Sequence[str], taken: Sequence[str]) -> tuple[str, ...]:
    """What `.` stands for, if it is used: all columns but the response's and the `taken` ones."""
    response, *tokens = _tokens(text)
    assert isinstance(response, Factor)
    if "." not in tokens:
        return ()
    # A column that the formula names in another letter case takes the formula's spelling.
    spelling = {fold(name): name for name in [*variables(text), *taken] if name not in header}
    names = [spelling.get(fold(name), name) for name in header if name]
    return tuple(name for name in names if name not in [*response.variables, *taken])


def _check_arithmetic(node: Any, factors: Mapping[str, Factor]) -> None:
    """Refuse what looks like arithmetic but, between terms, would silently mean something else."""
    if not isinstance(node, ASTNode):
        return
    symbol = node.operator.symbol
    leaves = [argument.token for argument in node.args if isinstance(argument, Token)]
    numbers = [leaf for leaf in leaves if leaf not in factors]
    if symbol == "**":
        wrong = isinstance(node.args[0], Token)
        if not wrong and numbers and float(numbers[0]) > _MAX_POWER:
            raise ValueError(f"(a + b)**k crosses at most {_MAX_POWER} terms at a time")
    else:
        wrong = symbol in "*:/" and (bool(numbers) or len(set(leaves)) < len(leaves))
    if wrong:
        names = [factors[leaf].name if leaf in factors else leaf for leaf in leaves]
        names = [*["(...)"] * (2 - len(names)), *names]
        raise ValueError(
            f"{symbol.join(names)} is not arithmetic in a formula;"
            f" write I({symbol.replace(':', '*').join(names)})"
        )
    for argument in node.args:
        _check_arithmetic(argument, factors)


def _balanced(terms: Sequence[str]) -> str:
    """A sum as a shallow tree, since formulaic recurses once for each level."""
    half = len(terms) // 2
    return f"({_balanced(terms[:half])} + {_balanced(terms[half:])})" if half else terms[0]


@lru_cache(maxsize=64)
def parse(text: str, dot: tuple[str, ...] = ()) -> Formula:
    placeholders: dict[str, str] = {}
    factors: dict[str, Factor] = {}

    def spell(token: Factor | str) -> str:
        if token == ".":
            return f"({' + '.join(spell(Factor(name, Variable(name))) for name in dot) or 1})"
        if isinstance(token, str):
            return token
        placeholder = placeholders.setdefault(token.name, f"f{len(placeholders)}")
        factors[placeholder] = token
        return placeholder

    spelled = " ".join(map(spell, _tokens(text)))
    spelled = _LONG_SUM.sub(lambda run: _balanced(run[0].split(" + ")), spelled)
    with _explaining(text):
        _check_arithmetic(DefaultFormulaParser().get_ast(spelled), factors)
        right = formulaic.Formula(spelled).rhs
    terms = [tuple(factors[f.expr] for f in term.factors) for term in right if term.degree]
    if (factors["f0"],) in terms:
        raise ValueError(f"{factors['f0'].name} stands on both sides of the formula")
    if not len(right):
        raise ValueError(f"the formula {text!r} has no term to fit")
    return Formula(text, dot, factors["f0"], tuple(terms), len(terms) < len(right))
