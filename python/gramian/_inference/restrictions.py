"""Linear restrictions on named coefficients, such as "a = 0, b = 2 * c"."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

import numpy as np

from gramian._data.design import Floats
from gramian._errors import listed
from gramian._inference.names import columns_by_name, find, pattern_of

_PLACEHOLDER = "_coefficient_"


class Restrictions:
    """`matrix` · coef = `values`. Python's parser reads the text once the names are out of it."""

    def __init__(self, text: str, names: Sequence[str], terms: Sequence[str] | None) -> None:
        self._text, self._names = text, names
        self._columns = columns_by_name(names, terms)
        self._written: list[str] = []
        source = re.sub("=+", "==", self._without_names()).replace("^", "**")
        try:
            tree = ast.parse(f"[{source}]", mode="eval").body
        except SyntaxError:
            tree = None
        if not isinstance(tree, ast.List) or not tree.elts:
            raise self._unreadable()
        rows = np.vstack(list(map(self._rows, tree.elts)))
        self.matrix, self.values = rows[:, :-1], -rows[:, -1]
        self.names_a_term = not set(self._written) <= set(names)

    def _without_names(self) -> str:
        """The longest name matches first. One that is a number needs `ticks`."""
        known, patterns = sorted(self._columns, key=len, reverse=True), []
        for j, name in enumerate(known):
            if pattern := pattern_of(name, self._text):
                is_number = re.fullmatch(r"[-+\d.\s]+", name)
                bare = "(?!)" if is_number else rf"(?<![\w.])(?:{pattern})(?![\w.])"
                patterns.append(f"(?P<n{j}>`{re.escape(name)}`|{bare})")

        def placeholder(match: re.Match[str]) -> str:
            exact = [name for name in (match[0], match[0][1:-1]) if name in self._columns]
            ticked = exact and match[0] in (exact[0], f"`{exact[0]}`")
            name = exact[0] if ticked else find(match[0], known)
            name = name or known[int(str(match.lastgroup)[1:])]
            if self._names.count(name) > 1:
                raise ValueError(f'several coefficients are named "{name}"')
            self._written.append(name)
            return f"{_PLACEHOLDER}{len(self._written) - 1}"

        return re.sub("|".join(patterns) or "(?!)", placeholder, self._text)

    def _rows(self, restriction: ast.expr) -> Floats:
        sides = [restriction, ast.Constant(0)]
        if isinstance(restriction, ast.Compare):
            if not all(isinstance(op, ast.Eq) for op in restriction.ops):
                raise self._unreadable()
            sides = [restriction.left, *restriction.comparators]
        match sides:
            case [ast.Name(id=name), ast.Constant(value=0)]:
                return self._units(self._columns[self._name(name)])
        return -np.diff(list(map(self._linear, sides)), axis=0)

    def _name(self, placeholder: str) -> str:
        found = re.fullmatch(rf"{_PLACEHOLDER}(\d+)", placeholder)
        if not found or int(found[1]) >= len(self._written):
            known = listed(self._names)
            raise ValueError(f'no coefficient is named "{placeholder}"; there are {known}')
        return self._written[int(found[1])]

    def _units(self, columns: Sequence[int]) -> Floats:
        return np.equal.outer(columns, np.arange(len(self._names) + 1)).astype(np.float64)

    def _linear(self, node: ast.expr) -> Floats:
        """The factor of each coefficient, and then the constant."""
        match node:
            case ast.Constant(value=int(value) | float(value)):
                return np.append(np.zeros(len(self._names)), float(value))
            case ast.Name(id=placeholder):
                columns = self._columns[name := self._name(placeholder)]
                if len(columns) > 1:
                    raise ValueError(
                        f"{name} has {len(columns)} coefficients, so it can only be tested against"
                        f" 0; name one of {listed([self._names[j] for j in columns])}"
                    )
                return self._units(columns).ravel()
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign):
                return self._linear(node.operand) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp():
                left, right = self._linear(node.left), self._linear(node.right)
                match node.op:
                    case ast.Add():
                        return left + right
                    case ast.Sub():
                        return left - right
                    case ast.Mult() if not right[:-1].any():
                        return left * float(right[-1])
                    case ast.Mult() if not left[:-1].any():
                        return right * float(left[-1])
                    case ast.Div() if right[-1] and not right[:-1].any():
                        return left / float(right[-1])
                    case ast.Pow() if not (left[:-1].any() or right[:-1].any()):
                        return np.append(left[:-1], left[-1] ** right[-1])
        raise self._unreadable()

    def _unreadable(self) -> ValueError:
        return ValueError(
            f'cannot read {self._text!r} as linear restrictions, like "a = 0, b = 2 * c", '
            f"on the coefficients {listed(self._names)}"
        )
