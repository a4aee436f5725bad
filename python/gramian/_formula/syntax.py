"""From text to a syntax tree and back. One grammar, R's, serves terms and expressions alike.

The tree knows nothing of meaning: `a + b` is a call of "+" whether it joins two terms or adds two
columns. `parse` gives meaning to the former and `expression` to the latter.
"""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

Precedence: TypeAlias = Mapping[tuple[str, int], int]
"""How tightly each operator binds, by its symbol and its number of operands."""

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
# Loosest first. Python's % // ** and its ~ for "not" stand where Python has them.
_RANKS = [
    (2, ["~"]),
    (2, ["|"]),
    (2, ["&"]),
    (1, ["!"]),
    (2, COMPARISONS),
    (2, ["+", "-"]),
    (2, ["*", "/", "%", "//"]),
    (2, ["%%", "%/%", "%in%"]),
    (2, [":"]),
    (1, ["+", "-", "~"]),
    (2, ["**"]),
]
PRECEDENCE: Precedence = {
    (symbol, operands): rank
    for rank, (operands, symbols) in enumerate(_RANKS, 1)
    for symbol in symbols
}
BACKTICKS = "put a name with spaces or signs in backticks, as in `floor area`"
# For the signs of Stata, Python and R's programs.
_CURES = {
    "#": "for an interaction write a:b, or a*b with both main effects",
    "$": "name the column alone, without its frame",
    **dict.fromkeys(("and", "&&"), "write a & b"),
    **dict.fromkeys(("or", "||"), "write a | b"),
    "=": "to compare, write ==",
    "not": "write !(x > 0)",
    "in": "write g %in% c('a', 'b')",
    "if": 'select rows with where="year >= 2000"',
    ",": 'join terms with +, and pass options apart, as in cov="HC1"',
}

_LETTER = r"[^\s!-\-/:-@\[-^`{-~]"  # All but spaces and ASCII's signs; . and _ are letters.
_NUMBER = re.compile(r"0[xX][\da-fA-F]+|(?:\d(?:_?\d)*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_NAME = re.compile(f"{_LETTER}+")
_TOKEN = re.compile(
    rf"""`[^`]*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|(?:{_NUMBER.pattern})(?!{_LETTER})"""
    rf"|{_NAME.pattern}|%in%|%/?%|\*\*|//|[=!<>]=|\S"
)
_NUMBERS = {int, float}
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


@dataclass(frozen=True)
class Name:
    text: str
    quoted: bool = False


@dataclass(frozen=True)
class Call:
    """A function or an operator with its arguments. "[" makes a list, "(" a tuple."""

    function: str
    arguments: tuple[Tree, ...]
    keywords: tuple[tuple[str, Tree], ...] = ()

    @property
    def operator(self) -> tuple[str, int]:
        return self.function, len(self.arguments)


Tree: TypeAlias = Name | Call | int | float | str


def tokenize(text: str) -> list[str]:
    return ["**" if token == "^" else token for token in _TOKEN.findall(text)]


def is_name(token: str) -> bool:
    return bool(_NAME.fullmatch(token))


class _Parser:
    """Precedence climbing: an operator takes as its right operand all that binds more tightly."""

    def __init__(self, tokens: Sequence[str], precedence: Precedence) -> None:
        self._tokens = [*tokens, "", ""]  # Two ends, since a keyword is known by the token after.
        self._precedence = precedence
        self._at = 0

    def _unexpected(self) -> SyntaxError:
        if not (token := self._tokens[self._at]):
            return SyntaxError("it ends too soon")
        where = f"after {self._tokens[self._at - 1]}" if self._at else "at the start"
        before = self._tokens[self._at - 1]
        cure = _CURES.get(before + token) or _CURES.get(token) or _CURES.get(before) or BACKTICKS
        return SyntaxError(f"{token} is not allowed {where}; {cure}")

    def _accept(self, token: str) -> bool:
        found = self._tokens[self._at] == token
        self._at += found
        return found

    def until(self, closer: str) -> Tree:
        tree = self._expression(0)
        if not self._accept(closer):
            raise self._unexpected()
        return tree

    def _expression(self, above: int) -> Tree:
        left, last = self._operand(), ""
        while (rank := self._precedence.get((symbol := self._tokens[self._at], 2), 0)) > above:
            if symbol in COMPARISONS and last in COMPARISONS:
                raise SyntaxError("comparisons cannot be chained; write 1 < x & x < 2")
            self._at += 1
            right = self._expression(rank - (symbol == "**"))  # a**b**c is a**(b**c).
            left, last = Call(symbol, (left, right)), symbol
        return left

    def _operand(self) -> Tree:
        token = self._tokens[self._at]
        self._at += 1
        if rank := self._precedence.get((token, 1)):
            return Call(token, (self._expression(rank),))
        if token in _CLOSERS:
            group = self._call(token, _CLOSERS[token])
            single = len(group.arguments) == 1 and self._tokens[self._at - 2] != ","
            return group.arguments[0] if token == "(" and single and not group.keywords else group
        if _NUMBER.fullmatch(token):
            number: int | float = ast.literal_eval(re.sub(r"^0+(?=\d)", "", token))
            return number
        if is_name(token):
            return self._call(token, ")") if self._accept("(") else Name(token)
        if len(token) > 1 and token[0] in "`'\"":
            return Name(token[1:-1], True) if token[0] == "`" else str(ast.literal_eval(token))
        self._at -= 1
        raise self._unexpected()

    def _call(self, function: str, closer: str) -> Call:
        arguments: list[Tree] = []
        keywords: dict[str, Tree] = {}
        while not self._accept(closer):
            name, sign = self._tokens[self._at : self._at + 2]
            if sign == "=" and is_name(name) and name not in keywords and function != "I":
                self._at += 2
                keywords[name] = self._expression(0)
            else:
                arguments.append(self._expression(0))
            if self._tokens[self._at] == "=":
                raise SyntaxError("= is not allowed there; to compare, write ==")
            if self._tokens[self._at] != closer and not self._accept(","):
                raise self._unexpected()
        return Call(function, tuple(arguments), tuple(keywords.items()))


def read(tokens: Sequence[str], precedence: Precedence = PRECEDENCE) -> Tree:
    """Raises `SyntaxError`."""
    return _Parser(tokens, precedence).until("")


def spell(tree: Tree, precedence: Precedence = PRECEDENCE) -> str:
    """The one spelling of a tree, whatever spaces, quotes and spare brackets it was typed with."""
    if isinstance(tree, Name):
        return f"`{tree.text}`" if tree.quoted else tree.text
    if not isinstance(tree, Call):
        return repr(tree)
    symbol, parts = tree.function, [spell(argument, precedence) for argument in tree.arguments]
    if not (rank := precedence.get(tree.operator)):
        parts += [f"{name}={spell(value, precedence)}" for name, value in tree.keywords]
        inside = ", ".join(parts) + "," * (tree.operator == ("(", 1))
        return symbol + (inside + _CLOSERS[symbol] if symbol in _CLOSERS else f"({inside})")
    for side, operand in enumerate(tree.arguments):
        if isinstance(operand, Call) and (inner := precedence.get(operand.operator)):
            against_grouping = side != (symbol == "**") or symbol in COMPARISONS
            # Python and R disagree on a & b > 0, so a name keeps these brackets for both.
            disputed = symbol in ("&", "|", "!") and operand.function in COMPARISONS
            if inner < rank or (inner == rank and against_grouping) or disputed:
                parts[side] = f"({parts[side]})"
    if len(parts) == 1:
        return symbol + parts[0]
    return (symbol if symbol == ":" else f" {symbol} ").join(parts)


def constant(tree: Tree) -> Any:
    """The value of an option such as `3`, `TRUE`, `c(1, 2)` or `1:3`; else `LookupError`."""
    match tree:
        case int() | float() | str():
            return tree
        case Name("True" | "TRUE" | "T" | "False" | "FALSE" | "F" as word, False):
            return word.startswith("T")
        case Name("None" | "NULL", False):
            return None
        case Name("Inf" | "inf" | "np.inf", False):
            return math.inf
        case Call("-" | "+" as sign, (operand,)) if type(number := constant(operand)) in _NUMBERS:
            return -number if sign == "-" else number
        case Call("seq", (start, end, by), ()) | Call("seq", (start, end), (("by", by),)):
            first, last, step = numbers = [constant(number) for number in (start, end, by)]
            if set(map(type, numbers)) <= _NUMBERS and step and 0 <= (last - first) / step <= 1e5:
                return tuple(
                    first + k * step for k in range(int((last - first) / step + 1e-10) + 1)
                )
        case Call("c" | "[" | "(", items, ()):
            values = map(constant, items)
            return tuple(
                v for value in values for v in (value if type(value) is tuple else [value])
            )
        case Call(":", ends):
            first, last = map(constant, ends)
            if isinstance(first, int) and isinstance(last, int) and abs(last - first) <= 100_000:
                step = 1 if first <= last else -1
                return tuple(range(first, last + step, step))
    raise LookupError(f"{spell(tree)} must be a constant")
