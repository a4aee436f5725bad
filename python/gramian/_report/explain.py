"""The normal equation, step by step, as a textbook shows it."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from gramian import _core
from gramian._data.design import Floats
from gramian._errors import listed
from gramian._fitting.migrations import restorable
from gramian._fitting.state import Fit
from gramian._inference.factoring import coefficient_names, is_weighted, penalty_of
from gramian._text import TextTable, html_table, html_text, printable, text_rows

# Longer rows, columns and sums show their first few entries and their last.
_MAX_SHOWN = 6
_MAX_DENOMINATOR = 1000
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_BRACKETS = "border-left:2px solid;border-right:2px solid;border-radius:6px;margin:0"


class _Step(NamedTuple):
    text: str
    matrices: dict[str, TextTable]


@restorable
class Explanation:
    """The worked steps of a fit. `xtx`, `xty`, `xtx_inv` and `theta` have the ones first.

    With weights they are XᵀWX and XᵀWy. With a ridge, `xtx_inv` inverts XᵀX plus the penalty.
    Aliased columns are left out of it, and have zeros there.
    """

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        solution, settings = fit.solution, fit.settings
        if isinstance(settings.alpha, tuple):
            raise ValueError("explain shows one inverse, so it needs one alpha for all targets")
        self.xtx, xty, self.xtx_inv, self._means, self._with_first = _core.normal_equation(
            fit.sums, settings.fit_intercept, settings.alpha, settings.threads
        )
        theta = np.vstack([solution.intercept] * settings.fit_intercept + [solution.coef.T])
        self.xty: Floats = xty[:, 0] if fit.schema.flat else xty
        self.theta: Floats = theta[:, 0] if fit.schema.flat else theta
        self.names = coefficient_names(fit)

    @property
    def equation(self) -> str:
        """The fitted equation in full, one line a target."""
        return "\n".join(equation(self._fit, t) for t in range(self._fit.schema.targets))

    def __repr__(self) -> str:
        paragraphs = []
        for text, matrices in self._steps():
            paragraphs += [text, *(_text_matrix(*named) for named in matrices.items())]
        return "\n\n".join(paragraphs)

    def _repr_html_(self) -> str:
        parts = []
        for text, matrices in self._steps():
            shown = "".join(
                f"<b>{html_text(name)} =</b>{html_table(cells, style=_BRACKETS)}"
                for name, cells in matrices.items()
            )
            parts.append(
                f'<p style="white-space:pre-wrap">{html_text(text)}</p>'
                f'<div style="display:flex;flex-wrap:wrap;align-items:center;gap:1em">{shown}</div>'
            )
        return f"<div>{''.join(parts)}</div>"

    def _steps(self) -> list[_Step]:
        fit, settings = self._fit, self._fit.settings
        weighted = is_weighted(fit)
        xtx, xty = ("XᵀWX", "XᵀWy") if weighted else ("XᵀX", "Xᵀy")
        inverse = f"({xtx} + αI)⁻¹" if settings.alpha else f"({xtx})⁻¹"
        iterated = bool(settings.l1 or settings.positive)

        data = "Write the rows as X and y"
        data += ", with a column of ones for the intercept." if settings.fit_intercept else "."
        data += " W holds the weights on its diagonal." * weighted
        invert = "Invert."
        if settings.alpha:
            invert = f"Add the ridge α = {settings.alpha:g} to each feature's diagonal, and invert."
        multiply, theta = "Multiply to get the coefficients.", f"θ = {inverse} {xty}"
        if iterated:
            multiply = f"With {penalty_of(settings)}, θ is no such product, and is searched for."
            theta = "θ"
        elif len(aliased := fit.solution.aliased):
            names = listed([fit.schema.feature_names()[j] for j in aliased])
            invert = f"{xtx} is singular. Invert it without {names}, which earlier columns explain."
            if settings.collinear == "min_norm":
                multiply, theta = f"Of all solutions of {xtx} θ = {xty}, take the shortest.", "θ"

        whole = bool(np.all(self.xtx == np.round(self.xtx)))
        targets = _shown(fit.schema.targets)
        equations = ("⋮" if t is None else equation(fit, t, abridged=True) for t in targets)
        steps = [
            _Step(data, self._symbols()),
            _Step("Sum their products.", {xtx: _numbers(self.xtx), xty: _numbers(self.xty)}),
            _Step(invert, {inverse: _numbers(self.xtx_inv, _fraction if whole else _number)}),
            _Step(multiply, {theta: _numbers(self.theta)}),
            _Step("\n    ".join(["Read off the fitted equation.\n", *equations]), {}),
        ]
        one_slope = fit.schema.features == fit.schema.targets == fit.solution.rank == 1
        if one_slope and settings.fit_intercept and not penalty_of(settings):
            steps.append(_Step(self._from_means(weighted), {}))
        return [_Step(f"{k}. {text}", matrices) for k, (text, matrices) in enumerate(steps, 1)]

    def _symbols(self) -> dict[str, TextTable]:
        """The rows are not kept, so their values stand as names."""
        schema, rows = self._fit.schema, self._fit.sums.rows

        def matrix(names: list[str | None]) -> TextTable:
            def cell(i: int, j: int) -> str:
                return "1" if (name := names[j]) is None else _indexed(name, i + 1)

            return _cells(_shown(rows, 4), _shown(len(names)), cell)

        ones: list[str | None] = [None] * self._fit.settings.fit_intercept
        return {
            "X": matrix([*ones, *schema.feature_names()]),
            "y": matrix([*schema.response_names()]),
        }

    def _from_means(self, weighted: bool) -> str:
        x, y = map(
            printable, (*self._fit.schema.feature_names(), *self._fit.schema.response_names())
        )
        intercept, slope = map(_number, self.theta.ravel())
        mean_x, mean_y = map(_number, self._means)
        variance, covariance = map(_number, self._with_first)
        return (
            f"With one feature, the {'weighted ' * weighted}means give the same line.\n\n"
            f"    mean({x}) = {mean_x}, mean({y}) = {mean_y}\n"
            f"    slope = covariance({x}, {y}) ÷ variance({x}) = {covariance} ÷ {variance}"
            f" = {slope}\n"
            f"    intercept = mean({y}) - slope × mean({x}) = {intercept}"
        )


def equation(fit: Fit, target: int, abridged: bool = False) -> str:
    names, coef = fit.schema.feature_names(), fit.solution.coef[target]
    terms = [
        "…" if j is None else f"{_number(coef[j])} × {names[j]}"
        for j in (_shown(len(names)) if abridged else range(len(names)))
    ]
    terms += [_number(fit.solution.intercept[target])] * fit.settings.fit_intercept
    rest = (f" - {term[1:]}" if term.startswith("-") else f" + {term}" for term in terms[1:])
    return printable(f"{fit.schema.response_names()[target]} = {terms[0]}{''.join(rest)}")


def _shown(count: int, most: int = _MAX_SHOWN) -> list[int | None]:
    """The indexes to show, with None for the gap."""
    return [*range(count)] if count <= most else [*range(most - 2), None, count - 1]


def _cells(
    rows: list[int | None], columns: list[int | None], cell: Callable[[int, int], str]
) -> TextTable:
    def entry(i: int | None, j: int | None) -> str:
        if i is None:
            return "⋱" if j is None else "⋮"
        return "…" if j is None else cell(i, j)

    return [[entry(i, j) for j in columns] for i in rows]


def _indexed(name: str, row: int) -> str:
    return (name if name[-1:].isalpha() else f"({name})") + str(row).translate(_SUBSCRIPTS)


def _number(value: float) -> str:
    return str(int(value)) if abs(value) < 1e10 and value == int(value) else f"{value:.7g}"


def _fraction(value: float) -> str:
    if abs(value) < _MAX_DENOMINATOR:
        simple = Fraction(value).limit_denominator(_MAX_DENOMINATOR)
        if float(simple) == value:
            return str(simple)
    return _number(value)


def _numbers(values: Floats, spell: Callable[[float], str] = _number) -> TextTable:
    matrix = values.reshape(len(values), -1)
    return _cells(_shown(len(matrix)), _shown(matrix.shape[1]), lambda i, j: spell(matrix[i, j]))


def _text_matrix(name: str, cells: TextTable) -> str:
    lines = text_rows(cells)
    brackets = ["[]"] if len(lines) == 1 else ["⎡⎤", *["⎢⎥"] * (len(lines) - 2), "⎣⎦"]
    label = f"    {name} = "
    return "\n".join(
        f"{label if i == (len(lines) - 1) // 2 else ' ' * len(label)}{left} {line} {right}"
        for i, (line, (left, right)) in enumerate(zip(lines, map(list, brackets), strict=True))
    )
