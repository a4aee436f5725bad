"""The calls that say how a factor enters the design, such as `C(g, Treatment("b"))`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from gramian._data.labels import Labels
from gramian._formula.expression import GRAMMAR, Apply, Factor, Grammar, Variable, read_node
from gramian._formula.functions import AS_NUMBER
from gramian._formula.syntax import Call, Name, Tree, constant, spell


def read_factor(tree: Tree, grammar: Grammar = GRAMMAR) -> Factor:
    if isinstance(tree, Name):
        return Factor(tree.text, Variable(tree.text))
    if isinstance(tree, Call) and tree.operator == ("{", 1):  # formulaic's way to write I().
        tree = tree.arguments[0]
    name = spell(tree, grammar.precedence)
    try:
        if isinstance(tree, Call) and tree.function in _CALLS and tree.arguments:
            factor = replace(_CALLS[tree.function](tree, grammar), name=name)
        else:
            factor = Factor(name, read_node(tree, grammar, alone=True))
    except (LookupError, ValueError) as error:
        raise ValueError(f"in {name}, {error}") from None
    if not all(part.variables for part in factor.parts):
        raise ValueError(f"the term {name} uses no column")
    return factor


def _options(call: Call, *names: str) -> dict[str, Tree]:
    """The arguments after the first. As in R, those without a keyword take the names left over."""
    options, rest = dict(call.keywords), call.arguments[1:]
    free = [name for name in names if name not in options]
    if options.keys() - set(names) or len(rest) > len(free):
        raise ValueError(f"{call.function} takes a column{''.join(f', {n}=' for n in names)}")
    return options | dict(zip(free, rest, strict=False))


def _levels(tree: Tree | None) -> tuple[str, ...]:
    values = () if tree is None else constant(Call("c", (tree,)))
    return tuple(dict.fromkeys(Labels.name(value) for value in values if value is not None))


def _categories(call: Call, grammar: Grammar) -> Factor:
    """The first argument, as categories."""
    inner = call.arguments[0]
    if isinstance(inner, Call) and inner.function in ("factor", "as.factor") and inner.arguments:
        return _factor(inner, grammar)
    return Factor("", read_node(inner, grammar), wrapped=True)


def _factor(call: Call, grammar: Grammar) -> Factor:
    factor = _categories(call, grammar)
    return replace(factor, order=_levels(_options(call, "levels").get("levels")) or factor.order)


def _relevel(call: Call, grammar: Grammar) -> Factor:
    base = constant(_options(call, "ref").get("ref", Name("NULL")))
    if not isinstance(base, str | int):
        raise ValueError("relevel needs the base level, as in relevel(g, ref='b')")
    base = Labels.name(base) if isinstance(base, bool) else base
    return replace(_categories(call, grammar), base=base)


def _contrasts(call: Call, grammar: Grammar) -> Factor:
    factor = _categories(call, grammar)
    match [*call.arguments[1:], *(value for _, value in call.keywords)]:
        case [] | [Name("Treatment" | "contr.treatment")] | [Call("Treatment", (), ())]:
            return factor
        case [Name("Sum" | "sum" | "contr.sum") | "contr.sum" | Call("Sum" | "contr.sum", (), ())]:
            return replace(factor, sums_to_zero=True)
        case [Call("Treatment" | "contr.treatment") as contrast]:
            given = [*contrast.arguments, *(value for _, value in contrast.keywords)]
            if len(given) == 1:
                return replace(factor, base=Labels.name(constant(given[0])))
    raise ValueError("C takes only a base level, as in C(x, Treatment('b')), or Sum")


def _indicators(call: Call, grammar: Grammar) -> Factor:
    """fixest's i(): a dummy for each level but those of `ref`, times `var` if there is one."""
    options, slope = _options(call, "var", "ref"), None
    if (var := options.get("var")) is not None:
        node = Apply(AS_NUMBER, (read_node(var, grammar),))
        slope = Factor(f"{spell(var)} in {spell(call)}", node, label=_label(var))
    factor, omitted = _categories(call, grammar), _levels(options.get("ref"))
    return replace(factor, label=_label(call.arguments[0]), omitted=omitted, slope=slope)


def _offset(call: Call, grammar: Grammar) -> Factor:
    _options(call)
    return Factor("", Apply(AS_NUMBER, (read_node(call.arguments[0], grammar),)), is_offset=True)


def _label(tree: Tree) -> str:
    return tree.text if isinstance(tree, Name) else spell(tree)


_CALLS: dict[str, Callable[[Call, Grammar], Factor]] = {
    "C": _contrasts,
    "factor": _factor,
    "as.factor": _factor,
    "relevel": _relevel,
    "i": _indicators,
    "offset": _offset,
}
