"""Which categorical factors of each term lose their base level.

Write g- for the dummies of g without its base level. The columns of a term split into independent
pieces, one for each subset of its categorical factors: those of a:b into 1, a-, b- and a-:b-. A
term brings only the pieces that no earlier term has brought, and joins them where it can, as b- and
a-:b- into a:b-. This is statsmodels' rule. It gives R's columns wherever those are of full rank and
span the terms.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from gramian._formula.expression import Factor

# The sums of this many columns take 0.5 GB.
MAX_COLUMNS = 8192
TOO_WIDE = f"the formula needs more than the {MAX_COLUMNS:,} columns that a model may have"

Term: TypeAlias = tuple[Factor, ...]
_Coding: TypeAlias = dict[str, bool]
"""For the name of each factor, whether its base level is left out."""


class Subterm(NamedTuple):
    """The columns that are products of these factors' columns."""

    factors: Term
    reduced: tuple[bool, ...]
    """For each factor, whether its base level is left out."""
    term: str
    """The name of the term that brought it."""
    centred: tuple[tuple[int, tuple[str, ...]], ...] = ()
    """For each reduced factor with Sum contrasts, its place in a cell and all its levels."""

    def entries(self, cell: tuple[str, ...]) -> list[tuple[tuple[str, ...], int]]:
        """The cells in whose columns a row of this cell has a 1 or a -1. Under Sum contrasts the
        last level has no column, but a -1 in those of all the others."""
        choices, sign = [[level] for level in cell], 1
        for place, (*others, last) in self.centred:
            if cell[place] == last:
                choices[place], sign = others, -sign
        return [(own, sign) for own in itertools.product(*choices)]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(factor.name for factor in self.factors)


def name_of(term: Term) -> str:
    return ":".join(factor.name for factor in term)


def _new_pieces(
    term: Term, categorical: Collection[str], brought: set[frozenset[str]]
) -> Iterator[_Coding]:
    """Smallest first. They are added to `brought`."""
    categories = [factor.name for factor in term if factor.name in categorical]
    numbers = frozenset(factor.name for factor in term if factor.name not in categorical)
    subsets: list[tuple[str, ...]] = []
    for size in range(len(categories), -1, -1):
        choices = itertools.combinations(categories, size)
        if not (new := [choice for choice in choices if numbers.union(choice) not in brought]):
            break  # Whatever brought these also brought the smaller ones.
        subsets[:0] = new
        if len(brought) + len(subsets) > MAX_COLUMNS + 1:
            raise ValueError(TOO_WIDE)
    brought.update(map(numbers.union, subsets))
    return (dict.fromkeys(numbers, False) | dict.fromkeys(subset, True) for subset in subsets)


def _joined(pieces: Iterator[_Coding]) -> list[_Coding]:
    """P and P:g- make P:g. Where a piece could join several, it joins the earliest."""
    kept: dict[frozenset[tuple[str, bool]], int] = {}
    for place, coding in enumerate(pieces):
        while True:
            whole = frozenset(coding.items())
            rests = {name: whole - {(name, True)} for name, reduced in coding.items() if reduced}
            if not (joinable := [(kept[r], name) for name, r in rests.items() if r in kept]):
                break
            _, name = min(joinable)
            del kept[rests[name]]
            coding[name] = False
        kept[whole] = place
    return list(map(dict, kept))


def subterms(
    terms: Sequence[Term], categorical: Collection[str], intercept: bool
) -> tuple[Subterm, ...]:
    brought: set[frozenset[str]] = {frozenset()} if intercept else set()
    subterms = []
    for term in terms:
        parts = tuple(part for factor in term for part in factor.parts)
        # An i() with a reference or a slope has the same columns beside any other terms.
        free = {f.name for f in term if f.name in categorical and not (f.omitted or f.slope)}
        for coding in _joined(_new_pieces(parts, free, brought)):
            factors = tuple(factor for factor in parts if factor.name in coding)
            subterms.append(Subterm(factors, tuple(coding[f.name] for f in factors), name_of(term)))
    return tuple(subterms)
