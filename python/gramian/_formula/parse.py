"""From a formula's text to its response and terms."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

from gramian._formula.algebra import DOT, Algebra, is_factor
from gramian._formula.coding import Subterm, Term, name_of, subterms
from gramian._formula.expression import GRAMMAR, Expand, Factor, Grammar, Node, walk
from gramian._formula.factors import read_factor
from gramian._formula.syntax import BACKTICKS, Call, Tree, read, spell, tokenize
from gramian._readers.records import Kind, fold


@dataclass(frozen=True, eq=False)
class Formula:
    text: str
    dot: tuple[str, ...]
    """The columns that `.` stands for."""
    response: Factor
    terms: tuple[Term, ...]
    intercept: bool
    grammar: int
    """The version of the grammar that the text was read by."""
    effects: tuple[Term, ...] = ()
    """The absorbed effects, each a factor or a combination of them. All are categorical."""
    instrumented: tuple[Term, ...] = ()
    """The d of `d ~ z`. The `terms` end with these, and then with the `instruments`."""
    instruments: tuple[Term, ...] = ()
    offsets: tuple[Factor, ...] = ()
    """Terms whose coefficient is 1. What is fitted is the response less their sum."""

    @property
    def fits_intercept(self) -> bool:
        """Absorbed effects take its place."""
        return self.intercept and not self.effects

    @cached_property
    def factors(self) -> list[Factor]:
        """Those of the terms, once each."""
        return list({p.name: p for term in self.terms for f in term for p in f.parts}.values())

    @cached_property
    def effect_factors(self) -> list[Factor]:
        return list({factor.name: factor for term in self.effects for factor in term}.values())

    @cached_property
    def every_factor(self) -> list[Factor]:
        """The response first."""
        return [self.response, *self.factors, *self.effect_factors, *self.offsets]

    @cached_property
    def variables(self) -> list[str]:
        """The columns in use, the response's first."""
        return list(dict.fromkeys(n for f in self.every_factor for n in f.variables))

    @cached_property
    def nodes(self) -> list[Node]:
        """Every part of every factor, innermost first."""
        return [node for factor in self.every_factor for node in walk(factor.node)]

    @property
    def expansions(self) -> list[Expand]:
        """What has to learn from the data."""
        return [node for node in self.nodes if isinstance(node, Expand)]

    def subterms(self, kinds: Mapping[str, Kind]) -> tuple[Subterm, ...]:
        """The terms, with just the base levels left out that would make them collinear."""
        categorical = (f.name for f in self.factors if f.kind(kinds) in ("label", "boolean"))
        return self._coded(frozenset(categorical))

    @cached_property
    def second_stage(self) -> Formula:
        """Without the instruments."""
        return replace(self, terms=self.terms[: -len(self.instruments)], instruments=())

    @lru_cache(maxsize=64)  # noqa: B019  `parse` keeps as many formulas anyway.
    def _coded(self, categorical: frozenset[str]) -> tuple[Subterm, ...]:
        if not self.instruments:
            return subterms(self.terms, categorical, self.intercept)
        # Each stage is coded by itself, after the terms that both have.
        first, second = (
            subterms(
                [t for t in self.terms if name_of(t) not in left_out], categorical, self.intercept
            )
            for left_out in (
                set(map(name_of, side)) for side in (self.instrumented, self.instruments)
            )
        )
        instruments = set(map(name_of, self.instruments))
        own = tuple(subterm for subterm in first if subterm.term in instruments)
        if shared := {s.names for s in own} & {s.names for s in second}:
            name = ":".join(min(shared))
            raise ValueError(
                f"both sides of d ~ z bring the columns of {name}; add it as a regressor"
            )
        return second + own


@contextmanager
def _explaining(text: str) -> Iterator[None]:
    try:
        yield
    except (SyntaxError, RecursionError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else "it is nested too deeply"
        reason += "; a formula needs a ~, as in 'y ~ x + z'" * ("~" not in text)
        raise ValueError(f"cannot read the formula {text!r}: {reason}") from None


class _Parts(NamedTuple):
    """Of `y ~ x | effects | d ~ z`."""

    response: Factor
    terms: Tree
    effects: Tree | None
    first_stages: list[tuple[Tree, Tree]]


def _split(tree: Tree, symbols: tuple[str, ...]) -> list[Tree]:
    """The operands of a chain of these operators."""
    if isinstance(tree, Call) and tree.function in symbols and len(tree.arguments) == 2:
        return [part for side in tree.arguments for part in _split(side, symbols)]
    return [tree]


def _parts(text: str, tokens: Sequence[str], grammar: Grammar) -> _Parts:
    if tokens[-1:] == ["~"]:
        raise ValueError(f"{text!r} has nothing after the ~; 'y ~ .' uses all other columns")
    left, *rights = _split(read(tokens, grammar.precedence), ("~",))
    parts = _split(rights[0], ("|",)) if rights else []
    if not (is_factor(left) and 1 <= len(rights) <= min(2, len(parts))):
        raise ValueError(
            f"{text!r} needs exactly one response before a ~, as in 'y ~ x' or 'I(y - z) ~ x';"
            f" {BACKTICKS}"
        )
    first_stages = [(parts.pop(), instruments) for instruments in rights[1:]]
    if len(parts) > 2 or any(len(_split(right, ("|",))) > 1 for right in rights[1:]):
        raise ValueError(
            f"the parts of {text!r} must be in the order 'y ~ x | firm + year | d ~ z'"
        )
    effects = parts[1] if len(parts) == 2 and parts[1] != 0 else None
    return _Parts(read_factor(left, grammar), parts[0], effects, first_stages)


def _effects(tree: Tree, grammar: Grammar) -> tuple[Term, ...]:
    effects: dict[frozenset[str], Term] = {}
    for effect in _split(tree, ("+",)):
        if not all(map(is_factor, trees := _split(effect, (":", "**")))):
            raise ValueError(
                f"{spell(effect)} cannot be absorbed; after the |, write columns joined by +, and"
                " firm:year for a combination"
            )
        factors = [replace(read_factor(part, grammar), wrapped=True) for part in trees]
        if wide := [f for f in factors if isinstance(f.node, Expand) and f.node.transform.is_wide]:
            raise ValueError(f"{wide[0].name} gives several columns, so it cannot be absorbed")
        if terms := [f for f in factors if f.label]:
            raise ValueError(f"{terms[0].name} cannot be absorbed; write it before the |")
        named = {factor.name: factor for factor in factors}
        effects.setdefault(frozenset(named), tuple(named.values()))
    return tuple(effects.values())


@lru_cache(maxsize=64)
def _mentions(text: str) -> tuple[tuple[str, ...], tuple[str, ...], bool]:
    """The columns that are named outside the terms; all that are named, removed ones too; and
    whether there is a `.`."""
    with _explaining(text):
        response, terms, effects, first_stages = _parts(text, tokenize(text), GRAMMAR)
        names, outside, has_dot = list(response.variables), list(response.variables), False
        others = [effects or 0, *(side for sides in first_stages for side in sides)]
        waiting = [*((tree, True) for tree in reversed(others)), (terms, False)]
        while waiting:
            tree, is_outside = waiting.pop()
            if is_factor(tree):
                names += (found := [n for part in read_factor(tree).parts for n in part.variables])
                outside += found * is_outside
            elif isinstance(tree, Call):
                is_outside |= tree.function == "["
                waiting += [(argument, is_outside) for argument in reversed(tree.arguments)]
            has_dot |= tree == DOT
    return tuple(outside), tuple(dict.fromkeys(names)), has_dot


def variables(text: str) -> tuple[str, ...]:
    """The columns that a formula names, the response's first."""
    return _mentions(text)[1]


def other_columns(text: str, header: Sequence[str], taken: Sequence[str]) -> tuple[str, ...]:
    """What `.` stands for, if it is used: all columns but those of the response, the effects,
    the first stage and the `taken` ones."""
    outside, named, has_dot = _mentions(text)
    if not has_dot:
        return ()
    # A column that the formula names in another letter case takes the formula's spelling.
    spelling = {fold(name): name for name in [*named, *taken] if name not in header}
    names = [spelling.get(fold(name), name) for name in header if name]
    return tuple(name for name in names if name not in [*outside, *taken])


def _check_roles(*parts: tuple[Term, ...]) -> None:
    """The regressors, the instrumented terms and the instruments."""
    if not all(parts[1:]):
        raise ValueError("a first stage needs a term on each side of its ~, as in d ~ z")
    roles: dict[frozenset[str], str] = {}
    for role, terms in zip(("a regressor", "instrumented", "an instrument"), parts, strict=True):
        for term in terms:
            if (earlier := roles.setdefault(frozenset(f.name for f in term), role)) != role:
                raise ValueError(
                    f"{name_of(term)} is both {earlier} and {role}; write it once, as in"
                    " y ~ x | d ~ z, where x is an instrument already"
                )


def formula_of(text: str, tokens: Sequence[str], dot: tuple[str, ...], grammar: Grammar) -> Formula:
    algebra = Algebra(dot, grammar)
    with _explaining(text):
        response, right, absorbed, first_stages = _parts(text, tokens, grammar)
        terms, intercept = algebra.expanded(right), algebra.intercept
        effects = () if absorbed is None else _effects(absorbed, grammar)
        first_stages += algebra.first_stages
        if len(first_stages) > 1:
            raise ValueError(f"{text!r} has several first stages; write one, as d1 + d2 ~ z1 + z2")
        stage = [algebra.expanded(side) for sides in first_stages for side in sides] or [(), ()]
    alone = [t[0].name for t in (*terms, *effects, *stage[0], *stage[1]) if len(t) == 1]
    if response.name in alone:
        raise ValueError(f"{response.name} stands on both sides of the formula")
    if first_stages:
        _check_roles(terms, *stage)
        terms += stage[0] + stage[1]
    # Effects span a constant, so categories lose their base levels as they do beside an intercept.
    intercept |= bool(effects)
    offsets = tuple(term[0] for term in terms if len(term) == 1 and term[0].is_offset)
    terms = tuple(term for term in terms if len(term) > 1 or not term[0].is_offset)
    others = [(response,), *terms, *effects, *stage[0], *stage[1]]
    if misplaced := [factor.name for term in others for factor in term if factor.is_offset]:
        raise ValueError(f"{misplaced[0]} must be a term of its own, as in y ~ x + offset(z)")
    return Formula(
        text, dot, response, terms, intercept, grammar.version, effects, stage[0], stage[1], offsets
    )


@lru_cache(maxsize=64)
def parse(text: str, dot: tuple[str, ...] = ()) -> Formula:
    formula = formula_of(text, tokenize(text), dot, GRAMMAR)
    if not (formula.terms or formula.intercept):
        raise ValueError(f"the formula {text!r} has no term to fit")
    return formula
