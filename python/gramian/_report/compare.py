"""Several fits side by side, as a paper prints them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from math import isnan, nan
from numbers import Integral
from typing import Any

from gramian._errors import require
from gramian._inference.factoring import is_weighted
from gramian._inference.names import chosen_columns, columns_by_name, key_of
from gramian._inference.publishing import Publishable, error_kind
from gramian._inference.summary import Summary
from gramian._text import Table, Tabular, count, decimals_for, in_decimals

_STARS = (0.1, 0.05, 0.01)
_MAX_DIGITS = 10


def compare(*models: Any, keep: str | Sequence[str] | None = None, digits: int = 3) -> Comparison:
    """A table with a column for each model. It prints, renders in a notebook, and has `to_frame`,
    `to_markdown` and `to_latex`.

    Parameters
    ----------
    models : fitted models or their summaries; or one list of them, or a dict by their headings.
    keep : the coefficients or terms to show, in order.
    digits : the decimals. An error that they would round to 0 gets more, as does its coefficient.
    """
    if (
        isinstance(digits, bool)
        or not isinstance(digits, Integral)
        or not 0 <= digits <= _MAX_DIGITS
    ):
        raise ValueError(f"digits must be a whole number from 0 to {_MAX_DIGITS}, not {digits!r}")
    named = models[0] if len(models) == 1 and isinstance(models[0], dict) else {}
    columns = [
        (heading, summary)
        for heading, model in named.items() or [(None, model) for model in models]
        for summary in _summaries(model)
    ]
    if not columns:
        raise ValueError("compare needs at least one model")
    headings = [f"({k})" if own is None else str(own) for k, (own, _) in enumerate(columns, 1)]
    return Comparison(headings, [summary for _, summary in columns], keep, int(digits))


def _summaries(model: object) -> Iterator[Summary]:
    if isinstance(model, Publishable):
        yield from model._summaries()
    elif isinstance(model, list | tuple):
        for each in model:
            yield from _summaries(each)
    else:
        raise TypeError(
            f"compare takes gramian's fitted models and summaries, not a {type(model).__name__}"
        )


def _rows(
    summaries: Sequence[Summary], keep: str | Sequence[str] | None
) -> list[tuple[str, dict[int, int]]]:
    """Each row's name, and its coefficient in each model that has it. Two spellings of a name
    share a row, unless one model has both."""
    keys: list[list[object]] = [list(map(key_of, summary.names)) for summary in summaries]
    clashes = {key for own in keys for key, times in Counter(own).items() if times > 1}
    rows: dict[object, tuple[str, dict[int, int]]] = {}
    for k, summary in enumerate(summaries):
        seen = Counter[str]()
        for j, name in enumerate(summary.names):
            seen[name] += 1
            if keys[k][j] in clashes:
                keys[k][j] = name, seen[name]
            rows.setdefault(keys[k][j], (name, {}))[1][k] = j
    if keep is None:
        return sorted(rows.values(), key=lambda row: row[0] != "Intercept")
    chosen = chosen_columns(keep, [columns_by_name(s.names, s._terms) for s in summaries])
    wanted = (keys[k][j] for each in chosen for k, own in enumerate(each) for j in own)
    return [rows[key] for key in dict.fromkeys(wanted)]


class Comparison(Tabular):
    """What `gramian.compare` returns."""

    def __init__(
        self,
        headings: Sequence[str],
        summaries: Sequence[Summary],
        keep: str | Sequence[str] | None,
        digits: int,
    ) -> None:
        self._headings, self._summaries, self._digits = headings, summaries, digits
        self._rows = _rows(summaries, keep)

    def to_frame(self) -> Any:
        """A pandas frame of numbers with every digit, a column a model. Its rows are indexed by
        `name` and `statistic`; those of effects and errors hold 1 where a model has them."""
        summaries = list(enumerate(self._summaries))
        rows = [
            ((name, part), [getattr(s, part)[own[k]] if k in own else nan for k, s in summaries])
            for name, own in self._rows
            for part in ("coef", "std_err", "p_value")
        ]
        for part, values in (("absorbed", self._effects()), ("errors", self._errors())):
            for name in dict.fromkeys(name for own in values for name in own):
                rows.append(((name, part), [name in own for own in values]))
        rows += [(("", name), values) for name, values in self._statistics().items()]
        pandas = require("pandas", "tables")
        index = pandas.MultiIndex.from_tuples([key for key, _ in rows], names=["name", "statistic"])
        return pandas.DataFrame([row for _, row in rows], index, self._headings, float)

    def _effects(self) -> list[list[str]]:
        return [list(summary.absorbed or ()) for summary in self._summaries]

    def _errors(self) -> list[list[str]]:
        return [[error_kind(summary)] for summary in self._summaries]

    def _statistics(self) -> dict[str, list[float]]:
        found = {name: [getattr(s, name) for s in self._summaries] for name in ("n", "r2")}
        if any(self._effects()):
            found["within_r2"] = [s.within_r2 if s.absorbed else nan for s in self._summaries]
        return found

    def _table(self) -> Table:
        summaries, effects = self._summaries, self._effects()
        header = [["", *self._headings], ["", *(summary.target for summary in summaries)]]
        coefficients = []
        for name, own in self._rows:
            cells = (
                self._cells(s, own[k]) if k in own else ("", "") for k, s in enumerate(summaries)
            )
            values, errors = zip(*cells, strict=True)
            coefficients += [[name, *values], ["", *errors]]
        below = [
            [f"{name} effects", *("yes" if name in own else "no" for own in effects)]
            for name in dict.fromkeys(name for own in effects for name in own)
        ]
        methods = list(map(_method, summaries))
        if set(methods) != {"OLS"}:
            below.append(["estimator", *methods])
        below.append(["errors", *map(error_kind, summaries)])
        found = self._statistics()
        below.append(["n", *map(count, found.pop("n"))])
        for label, shares in zip(("R²", "within R²"), found.values(), strict=False):
            texts = ("" if isnan(v) else in_decimals([v], max(2, self._digits))[0] for v in shares)
            below.append([label, *texts])
        stars = ", ".join(f"{'*' * k} p < {p}" for k, p in enumerate(_STARS, 1))
        notes = [f"Standard errors in brackets; {stars}."]
        if any("(n/a)" in row[1:] for row in coefficients):
            notes.append("n/a: there is no error, and the model's own summary says why.")
        if plain := [h for h, s in zip(self._headings, summaries, strict=True) if not s.centered]:
            notes.append(f"R² is uncentred in {', '.join(plain)}, for lack of an intercept.")
        return Table("", [header, coefficients, below], notes)

    def _cells(self, summary: Summary, j: int) -> tuple[str, str]:
        coef, error, decimals = summary.coef[j], summary.std_err[j], self._digits
        if isnan(coef):
            return "dropped", ""
        smallest = error if error > 1e-12 * abs(coef) else abs(coef)
        if 0 < smallest < 10.0**-decimals / 2:
            decimals = decimals_for(smallest, 2)
        value, beneath = in_decimals([coef, error], decimals)
        if isnan(error):
            return value, "" if summary.cov_type == "none" else "(n/a)"
        # In an exact fit, even a coefficient that is only rounding has a p-value of 0.
        stars = sum(summary.p_value[j] < p for p in _STARS) if error else 0
        return value + "*" * stars, f"({beneath})"


def _method(summary: Summary) -> str:
    if summary.cov_type == "none":
        return "penalised"
    if getattr(summary, "first_stage", None):
        return "2SLS"
    return "WLS" if is_weighted(summary._fit) else "OLS"
