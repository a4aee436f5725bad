"""Linear restrictions on named coefficients, such as "a = 0, b = 2 * c"."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence

import numpy as np

from gramian._data.design import Floats
from gramian._errors import listed

_PLACEHOLDER = "_coefficient_"


def read_restrictions(text: str, names: Sequence[str]) -> tuple[Floats, Floats]:
    """R and v of R·coef = v. Python's parser reads the text once the names are out of it."""
    source = re.sub("=+", "==", _without_names(text, names))
    try:
        tree = ast.parse(f"[{source}]", mode="eval").body
    except SyntaxError:
        tree = None
    if not isinstance(tree, ast.List) or not tree.elts:
        raise _unreadable(text, names)
    rows = []
    for restriction in tree.elts:
        sides = [restriction, ast.Constant(0)]
        if isinstance(restriction, ast.Compare):
            if not all(isinstance(op, ast.Eq) for op in restriction.ops):
                raise _unreadable(text, names)
            sides = [restriction.left, *restriction.comparators]
        rows.append(np.diff([_linear(side, text, names) for side in sides], axis=0))
    matrix = np.vstack(rows)
    return matrix[:, :-1], -matrix[:, -1]


def _without_names(text: str, names: Sequence[str]) -> str:
    """Names match whatever their spacing, the longest first. One that is a number needs `ticks`."""
    patterns = {}
    for j in sorted(range(len(names)), key=lambda j: -len(names[j])):
        tokens = re.findall(r"\w+|\S", names[j])
        if not tokens or not all(token in text for token in tokens):
            continue
        bare = r"(?<![\w.])" + r"\s*".join(map(re.escape, tokens)) + r"(?![\w.])"
        if re.fullmatch(r"[-+\d.\s]+", names[j]):
            bare = "(?!)"
        patterns[j] = f"(?P<{_PLACEHOLDER}{j}>`{re.escape(names[j])}`|{bare})"

    def placeholder(match: re.Match[str]) -> str:
        written = match[0].strip("`")
        if names.count(written) > 1:
            raise ValueError(f'several coefficients are named "{written}"')
        return f"{_PLACEHOLDER}{names.index(written)}" if written in names else str(match.lastgroup)

    return re.sub("|".join(patterns.values()) or "(?!)", placeholder, text)


def _linear(node: ast.expr, text: str, names: Sequence[str]) -> Floats:
    """The factor of each coefficient, and then the constant."""
    terms = np.zeros(len(names) + 1)
    match node:
        case ast.Constant(value=int(value) | float(value)):
            terms[-1] = value
            return terms
        case ast.Name(id=name) if re.fullmatch(rf"{_PLACEHOLDER}\d+", name):
            terms[int(name.removeprefix(_PLACEHOLDER))] = 1
            return terms
        case ast.Name(id=name):
            raise ValueError(f'no coefficient is named "{name}"; there are {listed(names)}')
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign):
            return _linear(node.operand, text, names) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp():
            left, right = _linear(node.left, text, names), _linear(node.right, text, names)
            match node.op:
                case ast.Add():
                    return left + right
                case ast.Sub():
                    return left - right
                case ast.Mult() if not (left[:-1].any() and right[:-1].any()):
                    return left * float(right[-1]) if left[:-1].any() else right * float(left[-1])
                case ast.Div() if right[-1] and not right[:-1].any():
                    return left / float(right[-1])
    raise _unreadable(text, names)


def _unreadable(text: str, names: Sequence[str]) -> ValueError:
    return ValueError(
        f'cannot read {text!r} as linear restrictions, like "a = 0, b = 2 * c", '
        f"on the coefficients {listed(names)}"
    )
