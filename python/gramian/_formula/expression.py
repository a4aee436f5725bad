"""One factor of a formula, such as `log(wage)`. It is interpreted, never handed to `eval`."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gramian._data.labels import Labels
from gramian._formula.transforms import TRANSFORMS, Transform
from gramian._readers.records import Kind, Records, first_word

FUNCTIONS: dict[str, np.ufunc] = {
    "I": np.positive,
    **{
        name: getattr(np, name)
        for name in (
            *("log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "square", "power", "abs"),
            *(
                "sign",
                "floor",
                "ceil",
                "sin",
                "cos",
                "tan",
                "tanh",
                "arcsinh",
                "minimum",
                "maximum",
            ),
        )
    },
}
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_LOGIC: dict[type, Callable[..., Any]] = {
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.Invert: np.logical_not,
}
_TREATMENTS = ("Treatment", "contr.treatment")

QUOTED = re.compile(r"""(`[^`]*`|"[^"]*"|'[^']*')""")


@dataclass(frozen=True)
class Variable:
    name: str


@dataclass(frozen=True)
class Apply:
    """A function of whole columns. A logical one gives 0 and 1."""

    function: Callable[..., Any]
    arguments: tuple[Node, ...]
    logical: bool = False


@dataclass(frozen=True)
class Expand:
    """A function that first has to learn from the data; `key` names what it learned."""

    transform: Transform
    argument: Node
    key: str


Node = Variable | Apply | Expand | float | str


def walk(node: Node) -> Iterator[Node]:
    """A node and all below it, innermost first."""
    if isinstance(node, Apply):
        for argument in node.arguments:
            yield from walk(argument)
    elif isinstance(node, Expand):
        yield from walk(node.argument)
    yield node


@dataclass(frozen=True)
class Factor:
    name: str
    node: Node
    wrapped: bool = False
    """Whether it stands in `C()`."""
    base: str | None = None

    @property
    def variables(self) -> list[str]:
        return [node.name for node in walk(self.node) if isinstance(node, Variable)]

    def kind(self, kinds: Mapping[str, Kind]) -> Kind:
        if self.wrapped:
            return "label"
        node = self.node
        while isinstance(node, Apply) and node.function is np.positive:
            node = node.arguments[0]
        if isinstance(node, Variable):
            return kinds[node.name]
        return "boolean" if isinstance(node, Apply) and node.logical else "number"


def _arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


class _Reader:
    """Turns Python syntax into nodes, refusing all that is not on the lists above."""

    def __init__(self, code: str) -> None:
        self.code = code
        self._quoted: dict[str, str] = {}
        try:
            self.tree = ast.parse(QUOTED.sub(self._alias, code).strip(), mode="eval").body
        except SyntaxError as error:
            raise ValueError(
                f"cannot read the term {code}: {error.msg}; put a name with spaces or signs in"
                " backticks, as in `floor area`"
            ) from None

    def _alias(self, match: re.Match[str]) -> str:
        if not match[0].startswith("`"):
            return match[0]
        alias = f"_quoted_{len(self._quoted)}_"
        self._quoted[alias] = match[0][1:-1]
        return alias

    def _spelling(self, tree: ast.expr) -> str:
        text = ast.unparse(tree)
        return re.sub(r"_quoted_\d+_", lambda m: f"`{self._quoted.get(m[0], m[0])}`", text)

    def _literal(self, tree: ast.expr) -> Any:
        try:
            return ast.literal_eval(tree)
        except (ValueError, TypeError):
            raise ValueError(f"in {self.code}, {self._spelling(tree)} must be a constant") from None

    def factor(self) -> Factor:
        tree, name = self.tree, self._spelling(self.tree)
        if not (isinstance(tree, ast.Call) and ast.unparse(tree.func) == "C" and tree.args):
            return Factor(name, self._node(tree, outermost=True))
        contrasts = _arguments(tree)[1:]
        base = self._base_level(contrasts) if contrasts else None
        return Factor(name, self._node(tree.args[0]), True, base)

    def _base_level(self, contrasts: list[ast.expr]) -> str:
        match contrasts:
            case [ast.Call() as call] if ast.unparse(call.func) in _TREATMENTS:
                if len(given := _arguments(call)) == 1:
                    return Labels.name(self._literal(given[0]))
        raise ValueError(f"in {self.code}, C takes only a base level, as in C(x, Treatment('b'))")

    def _node(self, tree: ast.expr, *, outermost: bool = False) -> Node:
        operator: type = type(None)
        operands: list[ast.expr] = []
        match tree:
            case ast.Constant(value=str(text)):
                return text
            case ast.Constant(value=int(number) | float(number)):
                return float(number)
            case ast.Name(id=name):
                return Variable(self._quoted.get(name, name))
            case ast.Attribute() if re.fullmatch(r"[\w.]+", name := ast.unparse(tree)):
                return np.pi if name == "np.pi" else Variable(name)
            case ast.Call():
                return self._call(tree, outermost)
            case ast.BinOp(left=left, op=op, right=right):
                operator, operands = type(op), [left, right]
            case ast.UnaryOp(op=sign, operand=operand):
                operator, operands = type(sign), [operand]
            case ast.Compare(left=left, ops=[test], comparators=[right]):
                operator, operands = type(test), [left, right]
        if operator not in _ARITHMETIC and operator not in _LOGIC:
            raise ValueError(
                f"{self._spelling(tree)} is not allowed in a formula; it may hold columns, numbers,"
                " arithmetic, single comparisons, & | ~ and the listed functions"
            )
        if operator in (ast.BitAnd, ast.BitOr) and any(
            isinstance(o, ast.Constant) for o in operands
        ):
            raise ValueError(f"in {self.code}, put each comparison in brackets: (a > 1) & (b < 2)")
        function = (_ARITHMETIC | _LOGIC)[operator]
        return Apply(function, tuple(map(self._node, operands)), operator in _LOGIC)

    def _call(self, tree: ast.Call, outermost: bool) -> Node:
        name = re.sub(r"^(np|numpy)\.", "", self._spelling(tree.func))
        if name == "Q" and len(tree.args) == 1:
            return Variable(str(self._literal(tree.args[0])))
        if name in TRANSFORMS and tree.args:
            options = {str(keyword.arg): self._literal(keyword.value) for keyword in tree.keywords}
            try:
                transform = TRANSFORMS[name](*map(self._literal, tree.args[1:]), **options)
            except TypeError as error:
                problem = str(error).partition("() ")[2] or str(error)
                raise ValueError(f"in {self.code}, {name} {problem}") from None
            if transform.is_wide and not outermost:
                raise ValueError(
                    f"in {self.code}, {name} gives several columns, so it must stand alone"
                )
            return Expand(transform, self._node(tree.args[0]), self._spelling(tree))
        if name not in FUNCTIONS:
            raise ValueError(
                f"a formula cannot call {name} as in {self.code}; its functions are"
                f" {', '.join(['C', 'Q', *FUNCTIONS, *TRANSFORMS])}"
            )
        count = FUNCTIONS[name].nin
        if len(tree.args) != count or tree.keywords:
            raise ValueError(f"in {self.code}, {name} takes {count} argument{'s' * (count > 1)}")
        return Apply(FUNCTIONS[name], tuple(map(self._node, tree.args)))


def read_factor(code: str) -> Factor:
    factor = _Reader(code).factor()
    if not factor.variables:
        raise ValueError(f"the term {code} uses no column")
    return factor


def _compare_text(node: Apply, column: Any, text: str, flipped: bool) -> Any:
    """A label against a level, or a date against one written as text."""
    other: Any = text
    codes: Any = slice(None)
    if isinstance(column, Labels):
        codes, column = column.codes, np.array([*column.names, ""])
    else:
        if not re.match(r"\d{4}-\d\d", text):
            raise ValueError(f"cannot compare numbers with {text!r}; write a date as '2024-01-31'")
        other = (np.datetime64(text) - np.datetime64(0, "D")) / np.timedelta64(1, "D")
    return (node.function(other, column) if flipped else node.function(column, other))[codes]


def evaluate(node: Node, batch: Records, learned: Mapping[str, Any]) -> Any:
    """A node's column, labels or constant. Rows with a missing input may get any value."""
    if isinstance(node, Variable):
        return batch.columns[node.name]
    if isinstance(node, Expand):
        x = evaluate_numbers(node.argument, batch, learned)
        try:
            return node.transform.apply(x, learned[node.key])
        except ValueError as error:
            raise ValueError(f"{node.key}: {error}") from error
    if not isinstance(node, Apply):
        return node
    first, last = node.arguments[0], node.arguments[-1]
    if node.function is np.positive:
        return evaluate(first, batch, learned)
    if node.logical and isinstance(first, str) != isinstance(last, str):
        column, text = (last, first) if isinstance(first, str) else (first, last)
        result = _compare_text(node, evaluate(column, batch, learned), str(text), text is first)
    else:
        with np.errstate(all="ignore"):
            result = node.function(*(evaluate_numbers(a, batch, learned) for a in node.arguments))
    return np.asarray(result, np.float64)


def evaluate_numbers(node: Node, batch: Records, learned: Mapping[str, Any]) -> Any:
    """The same as float64, refusing text."""
    value = evaluate(node, batch, learned)
    if isinstance(value, str):
        raise ValueError(f"{value!r} is text; to name a column, use backticks: `{value}`")
    if isinstance(value, Labels):
        name = next(below.name for below in walk(node) if isinstance(below, Variable))
        word = first_word(value)
        example = f", such as {word[1]!r} in {batch.place.row(word[0])}," if word else ""
        raise ValueError(f"column {name!r} holds text{example} where the formula needs numbers")
    return np.asarray(value, np.float64)
