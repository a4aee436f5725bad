"""Data as the options of `ols` change it: the rows that `where` selects, and columns for weights
such as `1 / v` and clusters such as `state:year`. Every pass reads through it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gramian._data.design import Array
from gramian._data.labels import Labels, combinations, is_text, to_text
from gramian._engines.engine import Pass, end_to_end
from gramian._formula.parse import variables
from gramian._formula.planning import plan
from gramian._formula.recipe import Recipe, check_keys
from gramian._formula.syntax import Call, Name, Tree, read, spell, tokenize
from gramian._readers.cells import Cells
from gramian._readers.options import ReadOptions
from gramian._readers.records import Column, Kind, Records, fold, has_column, to_numbers
from gramian._readers.source import Source


class NoMatchError(ValueError):
    """`where` holds in no row."""


def _combined(columns: Sequence[Labels]) -> Labels:
    """Each part comes after its length, so that no two combinations get one name."""
    codes, cells = combinations(columns)
    texts = [to_text(values).cast(pa.string()) for values in cells]
    parts = [part for text in texts for part in (pc.binary_length(text).cast(pa.string()), text)]
    return Labels(codes, pc.binary_join_element_wise(*parts, ":"))


class _Derivation(NamedTuple):
    """What a worker needs to convert a batch. An expression is the response of a recipe."""

    wanted: Sequence[str]
    where: Recipe | None
    numbers: Mapping[str, Recipe]
    crossed: Mapping[str, Sequence[str]]
    options: ReadOptions

    def __call__(self, batches: Iterable[Records]) -> Iterator[Records]:
        for records in batches:
            if self.where is not None:
                kept = np.flatnonzero(self.holds([records]))
                if not len(kept):
                    continue
                records = records.take(kept)
            yield replace(records, columns={n: self._column(n, records) for n in self.wanted})

    def holds(self, batches: Iterable[Records]) -> Array:
        """For each row, whether `where` selects it."""
        assert self.where is not None
        return np.asarray(end_to_end((self._value(self.where, r) for r in batches), ()) == 1)

    def _column(self, name: str, records: Records) -> Column:
        if name in self.crossed:
            check_keys(records, self.crossed[name])
            return _combined([records.labels(part) for part in self.crossed[name]])
        if name in self.numbers:
            return self._value(self.numbers[name], records)
        return records.columns[name]

    def _value(self, recipe: Recipe, records: Records) -> Array:
        columns = {name: self._as(kind, name, records) for name, kind in recipe.kinds.items()}
        return np.asarray(recipe.rows(replace(records, columns=columns)).y)

    def _as(self, kind: Kind, name: str, records: Records) -> Column:
        """A column is read once, so `year > 2000` beside C(year) starts from its labels."""
        column = records.columns[name]
        if kind == "label" or not isinstance(column, Labels):
            return column
        values = column.values.take(pa.array(column.codes, mask=column.codes < 0))
        if not is_text(values):
            return to_numbers(values)
        cells = Cells(self.options, typed=True, wary=True)
        return cells.read(name, values.cast(pa.string()), kind, records.place)


def _as_formula(tree: Tree) -> str:
    return f"I({spell(tree)}) ~ 1"


class _DerivedSource(Source):
    def __init__(
        self,
        source: Source,
        where: Tree | None,
        numbers: Mapping[str, Tree],
        crossed: Mapping[str, Sequence[str]],
    ) -> None:
        self._source, self._where, self._numbers, self._crossed = source, where, numbers, crossed
        self._inputs = {**crossed, **{n: variables(_as_formula(t)) for n, t in numbers.items()}}
        self._tested = () if where is None else variables(_as_formula(where))
        self.name, self.repeatable, self.options = source.name, source.repeatable, source.options
        self.threads, self.progress = source.threads, source.progress
        self.in_memory = source.in_memory

    def afresh(self) -> Source:
        source = copy(self)
        source._source = self._source.afresh()
        return source

    def _stored(self, names: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(own for name in names for own in self._inputs.get(name, [name])))

    def header(self, expected: Sequence[str]) -> list[str]:
        """The inputs of a derived column count only where named, so `.` leaves them out."""
        hidden = set(map(fold, self._stored(self._inputs))) - set(map(fold, expected))
        header = self._source.header([*self._stored(expected), *self._tested])
        self.has_text_files = self._source.has_text_files  # It is known once the files are open.
        return [*(name for name in header if fold(name) not in hidden), *self._inputs]

    def kinds(self, names: Sequence[str]) -> dict[str, Kind]:
        kinds = self._source.kinds(self._stored(names))
        return {name: "number" if name in self._inputs else kinds[name] for name in names}

    def offers(self, name: str, others: Sequence[str]) -> bool:
        return all(
            own in others or self._source.offers(own, others) for own in self._stored([name])
        )

    def zones(self, names: Sequence[str]) -> dict[str, str]:
        return self._source.zones(names)

    def coded(self, names: Sequence[str]) -> list[str]:
        return self._source.coded(names)

    def _plan(self, tree: Tree) -> Recipe:
        recipe = plan(_as_formula(tree), self._source, None, ())
        if learning := [
            node.key for node in recipe.formula.expansions if node.transform.needs_pass
        ]:
            raise ValueError(f"where and weights cannot take {learning[0]}; write it with numbers")
        return recipe

    @cached_property
    def _condition(self) -> Recipe | None:
        if self._where is None:
            return None
        recipe = self._plan(self._where)
        if recipe.formula.response.kind(recipe.kinds) != "boolean":
            raise ValueError(f"where takes a condition, such as {spell(self._where)} != 0")
        return recipe

    def _derivation(self, kinds: Mapping[str, Kind]) -> tuple[dict[str, Kind], _Derivation]:
        """With the columns to read for it."""
        numbers = {name: self._plan(tree) for name, tree in self._numbers.items() if name in kinds}
        stored: dict[str, Kind] = {}
        for recipe in filter(None, [*numbers.values(), self._condition]):
            stored |= recipe.kinds
        stored |= dict.fromkeys(self._stored(n for n in kinds if n in self._crossed), "label")
        stored |= {name: kind for name, kind in kinds.items() if name not in self._inputs}
        return stored, _Derivation(
            list(kinds), self._condition, numbers, self._crossed, self.options
        )

    def batches(self, kinds: Mapping[str, Kind], *, every_row: bool = False) -> Iterator[Records]:
        stored, convert = self._derivation(kinds)
        return convert(self._source.batches(stored, every_row=every_row))

    def batch(self, kinds: Mapping[str, Kind]) -> Records:
        stored, convert = self._derivation(kinds)
        for records in convert([self._source.batch(stored)]):
            return records
        raise self._no_rows or ValueError("the data has no rows")

    def scan(self, kinds: Mapping[str, Kind], *, every_row: bool = False) -> Pass[Records]:
        stored, convert = self._derivation(kinds)
        scan = self._source.scan(stored, every_row=every_row)
        engine, pieces = scan.engine, scan.read
        if self._where is not None:
            engine = engine.keeping(lambda partition: convert.holds(pieces(partition)))
        return Pass(engine, lambda partition: convert(pieces(partition)), self._no_rows)

    @property
    def _no_rows(self) -> NoMatchError | None:
        if self._where is None:
            return None
        return NoMatchError(f"there are no rows to fit: {spell(self._where)} holds in none")


def _condition(where: object) -> Tree:
    if not isinstance(where, str):
        raise TypeError('where takes a condition as text, such as "year >= 2000", not its values')
    try:
        return read(tokenize(where))
    except (SyntaxError, RecursionError) as error:
        raise ValueError(f"cannot read where={where!r}: {error.args[0]}") from None


def _expression(text: str) -> Tree | None:
    """None for what can only be the name of a column."""
    try:
        tree = read(tokenize(text))
    except (SyntaxError, RecursionError):
        return None
    return tree if isinstance(tree, Call) or (isinstance(tree, Name) and tree.quoted) else None


def _crossed(text: str) -> list[str]:
    """The columns of a:b, or of fixest's a^b."""
    parts = re.findall(r"(?:`[^`]*`|[^:^`])+", text)
    return [part.strip().strip("`") for part in parts]


def derived(
    source: Source,
    named: Sequence[str],
    where: str | None = None,
    weights: str | None = None,
    clusters: Sequence[str] = (),
) -> Source:
    """A column of the data wins over an expression of the same spelling. The formula's `named`
    columns help to find a file's header."""
    texts = [text for text in (weights, *clusters) if text and not text.isidentifier()]
    header = source.header([*named, *texts]) if texts else []
    numbers, crossed = {}, {}
    for text in (text for text in texts if not has_column(text, (), header)):
        if text.lstrip().startswith("~") or (text in clusters and "+" in text):
            names = [name.strip() for name in text.replace("~", "").split("+")]
            cure = f"cluster={names}" if text in clusters else f"weights={text.lstrip('~ ')!r}"
            raise ValueError(f"{text!r} is not a column; write {cure}")
        if text in clusters and len(parts := _crossed(text)) > 1:
            crossed[text] = parts
        elif text == weights and (tree := _expression(text)) is not None:
            numbers[text] = tree
    if where is None and not (numbers or crossed):
        return source
    return _DerivedSource(source, None if where is None else _condition(where), numbers, crossed)
