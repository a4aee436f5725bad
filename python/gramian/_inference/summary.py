"""The regression table: coefficients with their errors and tests, and the quality of the fit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from math import isnan, nan
from typing import Any, NamedTuple

import numpy as np

from gramian import _core
from gramian._data.design import Floats
from gramian._errors import listed, require
from gramian._fitting.migrations import restorable
from gramian._fitting.state import Fit
from gramian._inference.choice import SERIAL, ErrorChoice, Errors
from gramian._inference.factoring import (
    checked_level,
    coefficient_names,
    inference_of,
    is_weighted,
    penalty_of,
    t_multiplier,
)
from gramian._text import TextTable, count, html_table, html_text, printable, text_rows

# Smaller p-values underflow.
_LEAST_P = 1e-300
# A note names up to this many coefficients of one term, and this many sets of dependent terms.
_MAX_NAMED = 3
_REASONS = {
    "aliased": "collinear columns leave the value unidentified",
    "no_freedom": "there are no degrees of freedom left",
    "unit_leverage": "a row of leverage 1 takes part, and its variance is unknown to HC2 and HC3",
    "no_variance": "the robust covariance is singular or negative there, as with too few clusters",
}


@restorable
class FTest(NamedTuple):
    statistic: float
    p_value: float
    df: tuple[int, float]
    """Of the numerator and the denominator."""
    reason: str = ""
    """Why the statistic is NaN, if it is."""

    def __repr__(self) -> str:
        # A thousands separator would read as a third argument.
        test = f"F({self.df[0]}, {count(self.df[1]).replace(',', '')}) = {self.statistic:.8g}"
        if self.reason:
            return f"{test}: {self.reason}"
        p = f"< {_LEAST_P}" if self.p_value < _LEAST_P else f"= {self.p_value:.3g}"
        return f"{test}, p {p}"


@restorable
class Summary:
    """One target's regression table. Arrays list the intercept first, if there is one.

    What cannot be estimated is NaN, and `notes` says why. `df` is that of t and F: `df_resid`, or
    one less than the periods or the fewest `clusters`. `centered` tells whether R² and F measure
    against the mean.
    """

    lags: int | None = None
    """Those of serial errors."""

    def __init__(
        self,
        fit: Fit,
        target: int = 0,
        level: float = 0.95,
        covariance: _core.Covariance | None = None,
        cov_type: str = "classical",
        remarks: Sequence[str] = (),
        *,
        choice: ErrorChoice | None = None,
        weights_name: str | None = None,
        terms: Sequence[str] | None = None,
    ) -> None:
        """A formula gives each feature's term. It drops aliased columns unasked, so its summary
        makes no claim that depends on which of them came first."""
        from scipy.special import stdtr

        self._fit, self._target, self._remarks = fit, target, list(remarks)
        self._covariance = covariance or _core.Covariance()
        self._penalty = penalty_of(fit.settings)
        self.level = checked_level(level)
        self.cov_type = "none" if self._penalty else cov_type
        self.clusters: tuple[int, ...] = tuple(self._covariance.clusters.tolist())
        choice = choice or ErrorChoice()
        self.cluster_names, self.lags, self._unit = choice.cluster, choice.lags, choice.unit
        self._weights_name = weights_name
        self.names = coefficient_names(fit)
        self.target = fit.schema.response_names()[target]
        self.n_dropped = fit.sums.dropped
        first = int(fit.settings.fit_intercept)
        self._terms = None if terms is None else [*self.names[:first], *terms]
        self._aliased = [first + j for j in fit.solution.aliased.tolist()]
        self.aliased = [self.names[j] for j in self._aliased]

        found = self._penalised() if self._penalty else self._inference().summary(*self._errors())
        self.coef: Floats = found["coef"]
        if self.aliased and fit.settings.collinear == "drop" and not self._penalty:
            self.coef[self._aliased] = nan
        self.std_err: Floats = found["std_err"]
        self.t: Floats = found["t"]
        self.n = _whole(found["n"])
        self.df_resid = _whole(found["df_resid"])
        self.df = _whole(found["df"])
        self.p_value: Floats = 2 * stdtr(self.df, -abs(self.t))
        self.centered: bool = found["centered"]
        self.sigma: float = found["sigma"]
        self.r2: float = found["r2"]
        self.adj_r2: float = found["adj_r2"]
        self.log_likelihood: float = found["log_likelihood"]
        self.aic: float = found["aic"]
        self.bic: float = found["bic"]
        self._gaps: list[str] = found["gaps"]
        self._overall = _f_test(*found["f"])
        self.f_value, self.f_p_value = self._overall[:2]

    @cached_property
    def cov(self) -> Floats:
        """The coefficients' covariance matrix."""
        if self._penalty:
            return np.full((len(self.coef),) * 2, nan)
        return self._inference().matrix(*self._errors())

    def conf_int(self, level: float | None = None) -> Floats:
        """Coefficients × 2, at the summary's level unless another is given."""
        half = t_multiplier(self.level if level is None else level, self.df) * self.std_err
        return np.column_stack([self.coef - half, self.coef + half])

    def f_test(self, restrictions: str | Sequence[str]) -> FTest:
        """Tests linear restrictions jointly, as in "a = 0, b = 2 * c". A bare name means = 0."""
        from gramian._inference.restrictions import read_restrictions

        text = restrictions if isinstance(restrictions, str) else ", ".join(restrictions)
        matrix, values = read_restrictions(text, self.names)
        return _f_test(*self._inference().f_test(matrix, values, *self._errors()))

    def to_frame(self) -> Any:
        """A pandas frame with one row a coefficient."""
        lower, upper = self.conf_int().T
        columns = {name: getattr(self, name) for name in ("coef", "std_err", "t", "p_value")}
        pandas = require("pandas", "tables")
        return pandas.DataFrame({**columns, "lower": lower, "upper": upper}, index=self.names)

    @property
    def notes(self) -> list[str]:
        """What was left out, and why anything is NaN."""
        return list(map(printable, [*self._fit_notes(), *self._error_notes(), *self._remarks]))

    def __repr__(self) -> str:
        table = [line.rstrip() for line in text_rows(self._table(), labels=1)]
        lines = [self._title(), "", *table, "", *self._statistics(), *self.notes]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        below = "<br>".join(map(html_text, [*self._statistics(), *self.notes]))
        table = html_table(self._table(), header=True)
        return f"<div><p><b>{html_text(self._title())}</b></p>{table}<p>{below}</p></div>"

    def _fit_notes(self) -> list[str]:
        notes = []
        if dropped := self.n_dropped:
            notes.append(f"{dropped:,} row{'s' * (dropped > 1)} dropped for missing values.")
        if not self.centered:
            notes.append("There is no intercept, so R² and F are uncentred: measured against 0.")
        if isnan(self.r2):
            notes.append(f"{self.target} is constant, so R² and the tests are not defined.")
        elif self.sigma == 0:
            notes.append("The fit is exact, so the errors are 0.")
        return notes

    def _error_notes(self) -> list[str]:
        if self._penalty:
            return ["The penalty biases the coefficients, so errors and p-values are not defined."]
        notes, aliased = [], self._named(self._aliased)
        if aliased and self._fit.settings.collinear == "drop":
            notes.append(f"Aliased with earlier columns, and held at 0: {aliased}.")
        elif aliased:
            notes.append(
                f"Aliased with earlier columns: {aliased}. This is the solution of least norm; "
                'collinear="drop" leaves them out and gives the errors of the model without them.'
            )
        notes += [
            f"These depend on each other, so the coefficients involved are not identified and have "
            f"no errors: {self._named(columns)}."
            for columns in self._dependent_terms()
        ]
        for gap, reason in _REASONS.items():
            columns = [j for j, own in enumerate(self._gaps) if own == gap]
            told = gap == "aliased" and (self._terms is not None or columns == self._aliased)
            if columns and not told:
                notes.append(f"No error for {self._named(columns)}: {reason}.")
        if self._overall.reason:
            notes.append(f"No F: {self._overall.reason}.")
        return notes

    def _dependent_terms(self) -> list[set[int]]:
        """For each set of terms that depend on each other, the coefficients involved."""
        if self._terms is None or not self.aliased:
            return []
        found: dict[frozenset[str], set[int]] = {}
        for columns in self._inference().dependencies():
            if len(columns) > 1:
                terms = frozenset(self._terms[j] for j in columns) - {"Intercept"}
                found.setdefault(terms, set()).update(columns)
        return list(found.values()) if len(found) <= _MAX_NAMED else [set().union(*found.values())]

    def _named(self, columns: Iterable[int]) -> str:
        """These coefficients' names, or where a term has many of them, the term's."""
        terms, columns = self._terms or self.names, sorted(columns)
        counts = Counter(terms[j] for j in columns)
        names = (self.names[j] if counts[terms[j]] <= _MAX_NAMED else terms[j] for j in columns)
        return listed(list(dict.fromkeys(names)))

    def _inference(self) -> _core.Inference:
        inference = inference_of(self._fit)
        return inference if self._terms is None else inference.identified_only()

    def _errors(self) -> tuple[int, _core.Covariance, int]:
        return self._target, self._covariance, self._fit.settings.threads

    def _penalised(self) -> dict[str, Any]:
        solution, settings, sums = self._fit.solution, self._fit.settings, self._fit.sums
        t = self._target
        coef = np.r_[solution.intercept[t : t + settings.fit_intercept], solution.coef[t]]
        centered, r2 = _core.goodness(sums, solution, settings.fit_intercept, settings.threads)
        undefined = ("df_resid", "df", "sigma", "adj_r2", "log_likelihood", "aic", "bic")
        return dict.fromkeys(undefined, nan) | {
            "coef": coef,
            "std_err": coef * nan,
            "t": coef * nan,
            "gaps": [""] * len(coef),
            "n": sums.weight if settings.weight_kind == "frequency" else sums.rows,
            "centered": centered,
            "r2": float(r2[t]),
            "f": (nan, 0, nan, ""),
        }

    def _title(self) -> str:
        rows = f"{self.target}, n = {count(self.n)}"
        if self._weights_name is not None or is_weighted(self._fit):
            repeats = self._fit.settings.weight_kind == "frequency"
            rows += ", frequency-weighted" if repeats else ", weighted"
            rows += f" by {self._weights_name}" * (self._weights_name is not None)
        if self._penalty:
            return printable(f"Penalised least squares ({self._penalty}): {rows}")
        errors = f"{self.cov_type} errors"
        if self.lags is not None:
            errors = (
                f"{SERIAL[self.cov_type]} errors with {self.lags:,} lag{'s' * (self.lags != 1)}"
            )
            errors += f" within {self._unit}" * (self._unit is not None)
        if self.clusters:
            errors = f"errors clustered in {' and '.join(map(count, self.clusters))} groups"
            errors += f" by {' and '.join(self.cluster_names)}" * bool(self.cluster_names)
        return printable(f"Least squares: {rows}, {errors}")

    def _table(self) -> TextTable:
        rows = [[name, f"{coef:.6g}"] for name, coef in zip(self.names, self.coef, strict=True)]
        if self._penalty:
            return [["", "coef"], *rows]
        tail = 50 * (1 - self.level)
        for row, error, t, p, (lower, upper) in zip(
            rows, self.std_err, self.t, self.p_value, self.conf_int(), strict=True
        ):
            t_text = f"{t:.2f}" if abs(t) < 1e6 else f"{t:.2e}"
            p_text = f"<{_LEAST_P}" if p < _LEAST_P else f"{p:.1e}" if p < 1e-3 else f"{p:.3f}"
            row += [f"{error:.6g}", t_text, p_text, f"{lower:.6g}", f"{upper:.6g}"]
        return [["", "coef", "std err", "t", "p", f"{tail:.6g}%", f"{100 - tail:.6g}%"], *rows]

    def _statistics(self) -> list[str]:
        r2 = f"{'R²' if self.centered else 'uncentred R²'} = {self.r2:.6g}"
        if self._penalty:
            return [r2]
        return [
            f"{r2}, adjusted {self.adj_r2:.6g}; "
            f"sigma = {self.sigma:.6g} on {count(self.df_resid)} degrees of freedom",
            *[repr(self._overall)] * (not isnan(self.f_value)),
            f"log-likelihood = {self.log_likelihood:.8g}, "
            f"AIC = {self.aic:.8g}, BIC = {self.bic:.8g}",
        ]


@restorable
class Summaries(list[Summary]):
    """One for each target."""

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self))

    def _repr_html_(self) -> str:
        return "".join(summary._repr_html_() for summary in self)


def summarise(
    fit: Fit, level: float = 0.95, errors: Errors | None = None, cluster: Any = None
) -> Summary | Summaries:
    """`cluster` is what the user passed for the labels, and only gives their names."""
    choice, covariances, remarks = errors or Errors()
    if cluster is not None:
        choice = choice._replace(cluster=tuple(_column_names(cluster)))
    summaries = Summaries(
        Summary(fit, t, level, covariance, choice.cov, remarks, choice=choice)
        for t, covariance in enumerate(covariances or [None] * fit.schema.targets)
    )
    return summaries[0] if len(summaries) == 1 else summaries


def _column_names(columns: Any) -> list[str]:
    """Of a frame, a series or a pair of series; none unless each has one."""
    if hasattr(columns, "columns"):
        names = list(getattr(columns, "column_names", columns.columns))
    else:
        series = columns[:2] if isinstance(columns, list | tuple) else [columns]
        names = [one.name if hasattr(one, "to_frame") else None for one in series]
    return names if all(isinstance(name, str) and name for name in names) else []


def _whole(value: float) -> float:
    return int(value) if float(value).is_integer() else value


def _f_test(statistic: float, restrictions: int, df: float, gap: str) -> FTest:
    from scipy.special import fdtrc

    p_value = float(fdtrc(restrictions, df, statistic))
    return FTest(statistic, p_value, (restrictions, _whole(df)), _REASONS.get(gap, ""))
