"""One factor of a formula, such as `log(wage)`. It is interpreted, never handed to `eval`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from functools import cached_property, reduce
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from gramian._data.labels import Labels, recoded, to_labels, to_text
from gramian._errors import listed
from gramian._formula.functions import FUNCTIONS, IDENTITY, IFELSE, TESTS, Function, rounded_like
from gramian._formula.syntax import (
    COMPARISONS,
    PRECEDENCE,
    Call,
    Name,
    Precedence,
    Tree,
    constant,
    is_name,
    spell,
)
from gramian._formula.transforms import TRANSFORMS, Cut, Transform
from gramian._readers.records import Kind, Records, first_word

_OUTERMOST = ("C", "factor", "as.factor", "relevel", "i", "offset")
_EQUALITIES = ("==", "!=")
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


@dataclass(frozen=True, eq=False)
class Grammar:
    """The tables that give a text its meaning. A saved model names its `version`."""

    version: int
    precedence: Precedence
    constants: Mapping[str, float]
    functions: Mapping[tuple[str, int], Function]
    transforms: Mapping[str, Callable[..., Transform]]


_CONSTANTS = {"np.pi": np.pi, "True": 1.0, "TRUE": 1.0, "False": 0.0, "FALSE": 0.0}
GRAMMAR = Grammar(2, PRECEDENCE, _CONSTANTS, FUNCTIONS, TRANSFORMS)


@dataclass(frozen=True)
class Variable:
    name: str
    arguments = ()


@dataclass(frozen=True)
class Text:
    """A branch of ifelse."""

    text: str
    arguments = ()


@dataclass(frozen=True)
class Apply:
    function: Function
    arguments: tuple[Node, ...]


@dataclass(frozen=True)
class Compare:
    """A column against a level or a date written as text, or equal to some numbers. What it
    learned, under `key`, is the time zone of the column's dates or the order of its levels:
    None if they sort as text, and an empty list if a stream could not tell."""

    symbol: str
    arguments: tuple[Node]
    values: tuple[Any, ...]
    key: str

    @property
    def needs_every_digit(self) -> bool:
        """Whether a value, such as a long identifier, has neighbours that round to one double."""
        return any(isinstance(value, int) and abs(value) >= 2**53 for value in self.values)


@dataclass(frozen=True)
class Expand:
    """A function that first has to learn from the data; `key` names what it learned."""

    transform: Transform
    arguments: tuple[Node]
    key: str


Node: TypeAlias = Variable | Text | Apply | Compare | Expand | float


def walk(node: Node) -> Iterator[Node]:
    """A node and all below it, innermost first."""
    for argument in () if isinstance(node, float) else node.arguments:
        yield from walk(argument)
    yield node


def variables_of(node: Node) -> list[str]:
    return list(dict.fromkeys(below.name for below in walk(node) if isinstance(below, Variable)))


def kind_of_node(node: Node, kinds: Mapping[str, Kind]) -> Kind:
    match node:
        case Variable(name):
            return kinds[name]
        case Apply(function, (argument,)) if function == IDENTITY:
            return kind_of_node(argument, kinds)
        case Apply(Function(logical=True)) | Compare():
            return "boolean"
        case Apply(function, (_, *branches)) if function == IFELSE:
            found = {kind_of_node(branch, kinds) for branch in branches}
            return "label" if "label" in found else found.pop() if len(found) == 1 else "number"
        case Text() | Expand(Cut()):
            return "label"
    return "number"


@dataclass(frozen=True)
class Factor:
    name: str
    node: Node
    wrapped: bool = False
    """Whether it was made categorical, as by `C()`."""
    base: str | int | None = None
    """A chosen base level, or its position from 1."""
    order: tuple[str, ...] = ()
    """Its levels, if the formula lists them."""
    label: str = ""
    """For the arguments of `i()`, their part of a coefficient's name."""
    omitted: tuple[str, ...] = ()
    """The levels that `i()` gives no column."""
    slope: Factor | None = None
    """What `i()` multiplies its dummies by."""
    sums_to_zero: bool = False
    """Whether its coefficients are differences from the mean of its levels."""
    is_offset: bool = False

    @property
    def parts(self) -> tuple[Factor, ...]:
        return (self,) if self.slope is None else (self, self.slope)

    @cached_property
    def variables(self) -> list[str]:
        return variables_of(self.node)

    @cached_property
    def skips_gaps(self) -> bool:
        """Whether it can have a value in a row where one of its columns has none."""
        return any(
            node.function.skips_gaps if isinstance(node, Apply) else node.symbol == "%in%"
            for node in walk(self.node)
            if isinstance(node, Apply | Compare)
        )

    @cached_property
    def makes_gaps(self) -> bool:
        """Whether it can lack a value in a row that has all its columns."""
        return any(isinstance(n, Expand) and isinstance(n.transform, Cut) for n in walk(self.node))

    def kind(self, kinds: Mapping[str, Kind]) -> Kind:
        return "label" if self.wrapped else kind_of_node(self.node, kinds)


def read_node(tree: Tree, grammar: Grammar, *, alone: bool = False) -> Node:
    """Refuses all that is not in the grammar's tables."""
    if isinstance(tree, str):
        raise ValueError(f"{tree!r} is text; to name a column, use backticks: `{tree}`")
    if isinstance(tree, Name):
        known = not tree.quoted and tree.text in grammar.constants
        return grammar.constants[tree.text] if known else Variable(tree.text)
    if not isinstance(tree, Call):
        return float(min(tree, 1e308))
    name, arguments = re.sub(r"^(np|numpy)\.", "", tree.function), tree.arguments
    if name == "Q" and len(arguments) == 1:
        return Variable(str(constant(arguments[0])))
    if name in grammar.transforms and arguments:
        options = {keyword.replace(".", "_"): constant(value) for keyword, value in tree.keywords}
        try:
            transform = grammar.transforms[name](*map(constant, arguments[1:]), **options)
        except TypeError as error:
            raise ValueError(f"{name} {str(error).partition('() ')[2] or error}") from None
        if transform.is_wide and not alone:
            raise ValueError(f"{name} gives several columns, so it must stand alone")
        return Expand(
            transform, (read_node(arguments[0], grammar),), spell(tree, grammar.precedence)
        )
    if name in (*COMPARISONS, "%in%") and (comparison := _comparison(tree, grammar)):
        return comparison
    if (function := grammar.functions.get((name, len(arguments)))) and not tree.keywords:
        nodes = [
            Text(own) if function == IFELSE and isinstance(own, str) else read_node(own, grammar)
            for own in arguments
        ]
        return Apply(function, tuple(nodes))
    if name in ("pmin", "pmax") and arguments and not tree.keywords:
        nodes = [read_node(argument, grammar) for argument in arguments]
        return reduce(lambda *pair: Apply(FUNCTIONS[f"{name[1:]}imum", 2], pair), nodes)
    if name in _OUTERMOST:
        raise ValueError(f"{name}() takes a column, and cannot stand within an expression")
    if not is_name(name):
        raise ValueError(f"{spell(tree)} is not allowed")
    counts = {known: count for known, count in grammar.functions if is_name(known)}
    if name == "ln":
        raise ValueError("the natural logarithm is log")
    if name in counts:
        raise ValueError(f"{name} takes {counts[name]} argument{'s' * (counts[name] > 1)}")
    raise ValueError(
        f"a formula cannot call {name}; its functions are"
        f" {', '.join([*_OUTERMOST, 'Q', *counts, 'pmin', 'pmax', *grammar.transforms])}"
    )


def _is_number(tree: Tree) -> bool:
    negated = isinstance(tree, Call) and tree.operator == ("-", 1)
    return isinstance(
        tree.arguments[0] if isinstance(tree, Call) and negated else tree, int | float
    )


def _comparison(tree: Call, grammar: Grammar) -> Compare | None:
    """None for most comparisons of numbers, which are functions like any other."""
    symbol, (left, right) = tree.function, tree.arguments
    negated = isinstance(left, Call) and left.operator == ("~", 1)
    if negated and symbol in _MIRRORED and grammar is GRAMMAR:
        raise ValueError("~ binds before the comparison; write ~(x > 0) or !(x > 0)")
    if symbol == "%in%":
        values = constant(Call("c", (right,)))
        if None in values or len({isinstance(value, str) for value in values}) != 1:
            raise ValueError("%in% takes a list of numbers or of texts, as in c('a', 'b')")
    elif isinstance(left, str):
        symbol, left, values = _MIRRORED.get(symbol, symbol), right, (left,)
    elif isinstance(right, str):
        values = (right,)
    elif symbol in _EQUALITIES and grammar is GRAMMAR and _is_number(left) != _is_number(right):
        left, right = (right, left) if _is_number(left) else (left, right)
        values = (constant(right),)
    else:
        return None
    return Compare(symbol, (read_node(left, grammar),), values, spell(tree, grammar.precedence))


def _days(text: str, zone: str | None) -> float:
    """A date as days since 1970. Without an offset of its own, it is read on the zone's clock."""
    moment = pd.to_datetime(text, format="ISO8601", errors="coerce")
    if pd.isna(moment) or not re.match(r"\d{4}-\d\d", text):
        raise ValueError(f"cannot compare numbers with {text!r}; write a date as '2024-01-31'")
    if zone and moment.tzinfo is None:
        moment = moment.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
    return float((moment.to_datetime64() - np.datetime64(0, "D")) / np.timedelta64(1, "D"))


def _equal_numbers(node: Compare, column: Labels) -> Any:
    """Levels that are numbers are compared as they are written, so none is rounded."""
    wanted = {Decimal(str(value + 0)) for value in node.values}
    found = [Decimal(level) in wanted for level in column.values.cast(pa.string()).to_pylist()]
    holds = np.array(found, bool) != (node.symbol == "!=")
    return np.append(holds, 0.0 if node.symbol == "%in%" else np.nan)[column.codes]


def _shared_codes(left: Labels, right: Labels) -> list[Any]:
    """Two columns of levels as numbers that are equal where their names are."""
    codes = to_labels(pa.concat_arrays([to_text(left.values), to_text(right.values)])).codes
    parts = zip((left, right), np.split(codes, [len(left.values)]), strict=True)
    return [np.where(own.codes < 0, np.nan, recoded(own.codes, new)) for own, new in parts]


def _compare(node: Compare, records: Records, learned: Mapping[str, Any]) -> Any:
    (argument,), values, state = node.arguments, node.values, learned.get(node.key)
    is_text = isinstance(values[0], str)
    column = evaluate(argument, records, learned)
    if isinstance(column, Labels) and not is_text:
        if column.numeric or not len(column.values):
            with suppress(InvalidOperation):
                return _equal_numbers(node, column)
        column = _numbers(argument, column, records)
    if not isinstance(column, Labels):
        if node.needs_every_digit:
            raise ValueError(
                f"{node.key} needs every digit, but numbers this large are rounded in arithmetic;"
                " compare a column that the formula does not also use as a number"
            )
        column = np.asarray(column)
        values = tuple(_days(text, state) for text in values) if is_text else values
        if node.symbol == "%in%":
            return np.isin(column, rounded_like(column, values)).astype(np.float64)
        return FUNCTIONS[node.symbol, 2].apply(column, values[0])
    # Each level is tested once. A missing value's code, -1, picks the entry appended for it.
    levels: list[Any] = column.names
    if node.symbol == "%in%":
        return np.append(np.isin(levels, values), 0.0)[column.codes]
    if state == [] and column.ordered and levels != sorted(levels):
        raise ValueError(
            f"{node.key} needs the order of its levels before any row is summed, which a stream"
            " cannot give; fit a frame or a Parquet file"
        )
    if state:
        rank = {level: place for place, level in enumerate(state)}
        present = [levels[code] for code in np.unique(column.codes) if code >= 0]
        if strange := [level for level in [*values, *present] if level not in rank]:
            raise ValueError(f"in {node.key}, {strange[0]!r} is not among {listed(state)}")
        levels, values = [rank.get(level, -1) for level in levels], (rank[values[0]],)
    holds = TESTS[node.symbol, 2](np.array(levels, object), values[0])
    return np.append(holds, np.nan)[column.codes]


def evaluate(node: Node, records: Records, learned: Mapping[str, Any]) -> Any:
    """A node's column, labels or constant. A missing input gives NaN, or a code of -1."""
    match node:
        case Variable(name):
            return records.columns[name]
        case Text(text):
            return Labels(np.zeros(records.rows, np.int8), pa.array([text]))
        case Compare():
            return _compare(node, records, learned)
        case Expand(Cut() as cut, (argument,), key):
            codes = cut.apply(evaluate_stored(argument, records, learned), learned[key])
            return Labels(codes.astype(np.int32), pa.array(cut.levels(learned[key])), ordered=True)
        case Expand(transform, (argument,), key):
            x = evaluate_numbers(argument, records, learned)
            try:
                return transform.apply(x, learned[key])
            except ValueError as error:
                raise ValueError(f"{key}: {error}") from error
        case Apply(function, arguments):
            if function == IDENTITY:
                return evaluate(arguments[0], records, learned)
            columns = [evaluate(argument, records, learned) for argument in arguments]
            if function.takes_levels:
                value = function.apply(*columns)
                return value if isinstance(value, Labels) else np.asarray(value, np.float64)
            if function.compares_levels and all(isinstance(c, Labels) for c in columns):
                columns = _shared_codes(*columns)
            dtype = None if function.logical else np.float64
            pairs = zip(arguments, columns, strict=True)
            columns = [np.asarray(_numbers(*pair, records), dtype) for pair in pairs]
            with np.errstate(all="ignore"):
                return np.asarray(function.apply(*columns), np.float64)
    return node


def _numbers(node: Node, value: Any, records: Records) -> Any:
    """A node's value, unless it is a column of levels."""
    if isinstance(value, Labels):
        if not isinstance(node, Variable) and getattr(node, "function", None) != IDENTITY:
            raise ValueError("cut, and ifelse with text, give categories where numbers are needed")
        name, word = variables_of(node)[0], first_word(value)
        held = f"text, such as {word[1]!r} in {records.place.row(word[0])}," if word else "text"
        held = "categories" if value.ordered and not word else held
        raise ValueError(f"column {name!r} holds {held} where the formula needs numbers")
    return np.asarray(value)


def evaluate_stored(node: Node, records: Records, learned: Mapping[str, Any]) -> Any:
    """The same, refusing text. A bare column keeps its type, and so tells how it was rounded."""
    return _numbers(node, evaluate(node, records, learned), records)


def evaluate_numbers(node: Node, records: Records, learned: Mapping[str, Any]) -> Any:
    """The same as float64."""
    return np.asarray(evaluate_stored(node, records, learned), np.float64)
