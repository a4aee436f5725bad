"""R's algebra of terms: from the tree of a right-hand side to its terms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from gramian._formula.coding import MAX_COLUMNS, TOO_WIDE, Term
from gramian._formula.expression import GRAMMAR, Factor, Grammar
from gramian._formula.factors import read_factor
from gramian._formula.syntax import Call, Name, Tree, is_name, spell

_Terms: TypeAlias = dict[frozenset[str], tuple[str, ...]]
"""Terms in order. a:b and b:a are one term, which keeps its factors' names as first written."""

DOT = Name(".")
# Pairs of terms that one operator may multiply: far more than any model that fits needs.
_MAX_PAIRS = 64 * MAX_COLUMNS


def is_factor(tree: Tree) -> bool:
    if isinstance(tree, Call):
        return is_name(tree.function) or tree.function == "{"
    return isinstance(tree, Name) and tree != DOT


def _interactions(left: _Terms, right: _Terms) -> _Terms:
    """Each term on the left with each on the right. It stops as soon as they are too many."""
    terms: _Terms = {}
    for ours, first in left.items():
        for theirs, second in right.items():
            if (both := ours | theirs) not in terms:
                terms[both] = tuple(dict.fromkeys(first + second))
        if len(terms) > MAX_COLUMNS or len(left) * len(right) > _MAX_PAIRS:
            raise ValueError(TOO_WIDE)
    return terms


def _add(terms: _Terms, more: _Terms) -> _Terms:
    for key, names in more.items():
        terms.setdefault(key, names)
    if len(terms) > MAX_COLUMNS:
        raise ValueError(TOO_WIDE)
    return terms


def _all_at_once(terms: _Terms) -> _Terms:
    """The one term that holds all their factors."""
    names = tuple(dict.fromkeys(name for term in terms.values() for name in term))
    return {frozenset(names): names}


class Algebra:
    """Expands a right-hand side. As in R, a 0 or a 1 is no term: wherever it stands, it switches
    the whole model's intercept off or on, and the other way round behind a minus."""

    def __init__(self, dot: Sequence[str], grammar: Grammar) -> None:
        self._dot = dot
        self._grammar = grammar
        self._strict = grammar is GRAMMAR
        self._has_dot = False
        self.factors: dict[str, Factor] = {}
        self.intercept = True
        self.first_stages: list[tuple[Tree, Tree]] = []
        """Both sides of each `[d ~ z]` that was met."""

    def expanded(self, tree: Tree) -> tuple[Term, ...]:
        """Main effects first, then pairs, ..."""
        found = sorted(self.terms(tree).values(), key=len)
        return tuple(tuple(self.factors[name] for name in names) for names in found)

    def terms(self, tree: Tree, adding: bool = True) -> _Terms:
        if is_factor(tree):
            return self._term(tree)
        match tree:
            case Name():
                self._has_dot = True
                return {k: v for name in self._dot for k, v in self._term(Name(name)).items()}
            case 0 | 1:
                self.intercept = bool(tree) == adding
                return {}
            case Call("+" | "-"):
                return self._sum(tree, adding)
            case Call(":" | "*" | "/" | "%in%" | "**"):
                return self._product(tree, adding)
            case Call("[", (Call("~", (instrumented, instruments)),)) if adding:
                self.first_stages.append((instrumented, instruments))
                return {}
            case Call("|"):
                raise ValueError(
                    "effects come after all terms, as in y ~ x | firm; for 'or', write I(a | b)"
                )
            case str():
                raise ValueError(f"to name a column, use backticks: `{tree}`")
            case Call():
                raise ValueError(f"{spell(tree)} is not a term; for an expression, write I(...)")
        raise ValueError(f"{tree} is not a term; write I(x + {tree}), or `{tree}` for a column")

    def _term(self, tree: Tree) -> _Terms:
        factor = read_factor(tree, self._grammar)
        known = self.factors.setdefault(factor.name, factor)
        if self._strict and known.variables != factor.variables:
            raise ValueError(
                f"{factor.name} names a column and an expression; write Q({factor.name!r})"
                " for the column"
            )
        return {frozenset([factor.name]): (factor.name,)}

    def _sum(self, tree: Tree, adding: bool) -> _Terms:
        parts = []
        while isinstance(tree, Call) and tree.function in ("+", "-"):  # Too long to recurse on.
            parts.append((tree.function, tree.arguments[-1]))
            if len(tree.arguments) == 1:
                break
            tree = tree.arguments[0]
        else:
            parts.append(("+", tree))
        terms: _Terms = {}
        for sign, part in reversed(parts):
            if sign == "+":
                _add(terms, self.terms(part, adding))
                continue
            for key, names in self.terms(part, not adding).items():
                if terms.pop(key, None) is None and self._strict and not self._left_out(names):
                    raise ValueError(
                        f"cannot remove {':'.join(names)}, which is not among the terms just"
                        " before the -; for a difference, write I(a - b)"
                    )
        return terms

    def _left_out(self, names: Sequence[str]) -> bool:
        """Whether a term is absent because `.` passed over one of its columns."""
        columns = [name for name in names if self.factors[name].variables == [name]]
        return self._has_dot and any(name not in self._dot for name in columns)

    def _product(self, tree: Call, adding: bool) -> _Terms:
        symbol, (first, second) = tree.function, tree.arguments
        if symbol == "**":
            arithmetic = is_factor(first)
        else:
            has_number = isinstance(first, int | float) or isinstance(second, int | float)
            arithmetic = has_number or (is_factor(first) and first == second)
        if arithmetic and self._strict:
            written = spell(tree).replace(f" {symbol} ", symbol)
            raise ValueError(
                f"{written} is not arithmetic in a formula; write I({written.replace(':', '*')})"
            )
        left = self.terms(first, adding)
        if symbol == "**":
            if not isinstance(second, int) or second < 1:
                raise ValueError(f"in {spell(tree)}, the power must be a whole number from 1 up")
            terms = left
            for _ in range(min(second, len(left)) - 1):
                terms = _interactions(left, terms)
            return terms
        right = self.terms(second, adding)
        if self._strict and not (left and right):
            raise ValueError(f"in {spell(tree)}, {symbol} needs a term on each side")
        if symbol == ":":
            return _interactions(left, right)
        if symbol == "%in%":
            return _interactions(left, _all_at_once(right))
        if symbol == "/":
            return _add(left, _interactions(_all_at_once(left), right))
        return _add(_add(dict(left), right), _interactions(left, right))
