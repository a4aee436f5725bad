"""The regression table as people read it: its title, rows, statistics and notes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from math import isnan
from typing import Any

from gramian._errors import listed
from gramian._fitting.migrations import restorable
from gramian._fitting.state import Fit
from gramian._inference.choice import SERIAL, Errors
from gramian._inference.factoring import is_weighted
from gramian._inference.habits import ON_SUMMARY, hinting
from gramian._inference.hypotheses import REASONS
from gramian._inference.hypotheses import FTest as FTest  # Pickles look for it here.
from gramian._inference.publishing import Publishable
from gramian._inference.statistics import Statistics
from gramian._text import Table, Tabular, count, number, p_text, plain, printable, share, with_error

# A note names up to this many coefficients of one term, and this many sets of dependent terms.
_MAX_NAMED = 3


@restorable
@hinting(ON_SUMMARY)
class Summary(Statistics, Tabular, Publishable):
    """One target's regression table. Arrays list the intercept first, if there is one.

    What cannot be estimated is NaN, and `notes` says why. `df` is that of t and F: `df_resid`, or
    one less than the periods or the fewest `clusters`. `centered` tells whether R² and F measure
    against the mean.
    """

    @property
    def notes(self) -> list[str]:
        """What was left out, and why anything is NaN."""
        return list(map(printable, [*self._fit_notes(), *self._error_notes(), *self._remarks]))

    def _summaries(self) -> list[Summary]:
        return [self]

    def _table(self) -> Table:
        header, *rows = self._rows()
        return Table(self._title(), [[header], rows], [*self._statistics(), *self.notes])

    def _fit_notes(self) -> list[str]:
        notes = []
        if dropped := self.n_dropped:
            notes.append(f"{dropped:,} row{'s' * (dropped > 1)} dropped for missing values.")
        if alone := self.n_singletons:
            notes.append(f"{alone:,} singleton{'s' * (alone > 1)} dropped: alone in a level.")
        if not self.centered:
            notes.append("There is no intercept, so R² and F are uncentred: measured against 0.")
        if isnan(self.r2):
            notes.append(f"{self.target} is constant, so R² and the tests are not defined.")
        elif self.absorbed and isnan(self.within_r2):
            notes.append(f"The effects explain {self.target}, so the tests are not defined.")
        elif self.sigma == 0:
            notes.append("The fit is exact, so the errors are 0.")
        return notes

    def _error_notes(self) -> list[str]:
        if self._penalty:
            return ["The penalty biases the coefficients, so errors and p-values are not defined."]
        notes, aliased = [], self._named(self._aliased)
        if aliased and self._fit.settings.collinear == "drop":
            others = "the absorbed effects or " * bool(self.absorbed) + "earlier columns"
            notes.append(f"Aliased with {others}, and held at 0: {aliased}.")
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
        for gap, reason in REASONS.items():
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
        method = "Two-stage least squares" if self.first_stage else "Least squares"
        return printable(f"{method}: {rows}, {errors}")

    def _rows(self) -> list[list[str]]:
        if self._penalty:
            return [["", "coef"], *map(list, zip(self.names, map(plain, self.coef), strict=True))]
        tail = 50 * (1 - self.level)
        rows = [["", "coef", "std err", "t", "p", f"{tail:.6g}%", f"{100 - tail:.6g}%"]]
        columns = self.names, self.coef, self.std_err, self.t, self.p_value, self.conf_int()
        for name, coef, std_err, t, p, interval in zip(*columns, strict=True):
            value, error, *ends = with_error(coef, std_err, *interval)
            t_text = f"{t:.2f}" if abs(t) < 1e6 else f"{t:.2e}"
            rows.append([name, value, error, t_text, p_text(p), *ends])
        return rows

    def _statistics(self) -> list[str]:
        r2 = f"{'R²' if self.centered else 'uncentred R²'} = {share(self.r2)}"
        if self._penalty:
            return [r2]
        effects = ", ".join(
            f"{name} ({n:,} level{'s' * (n > 1)})" for name, n in self.absorbed.items()
        )
        return [
            *[printable(f"Absorbed {effects}; within R² = {share(self.within_r2)}")]
            * bool(effects),
            f"{r2}, adjusted {share(self.adj_r2)}; "
            f"sigma = {number(self.sigma)} on {count(self.df_resid)} degrees of freedom",
            *[repr(self._overall)] * (not isnan(self.f_value)),
            *self._last_statistics(),
        ]

    def _last_statistics(self) -> list[str]:
        if not self.first_stage:
            return [
                f"log-likelihood = {self.log_likelihood:.2f}, "
                f"AIC = {self.aic:.2f}, BIC = {self.bic:.2f}",
            ]
        tests: dict[str, object] = {f"first stage of {d}": f for d, f in self.first_stage.items()}
        tests |= {"Wu–Hausman": self.endogeneity, "Sargan": self.overidentification}
        return [printable(f"{name}: {test!r}") for name, test in tests.items() if test]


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
    plain = _without_ridge(fit)
    summaries = Summaries(
        Summary(
            fit if fit.settings.alpha_of(t) else plain,
            t,
            level,
            covariance,
            choice.cov,
            remarks,
            choice=choice,
        )
        for t, covariance in enumerate(covariances or [None] * fit.schema.targets)
    )
    return summaries[0] if len(summaries) == 1 else summaries


def _without_ridge(fit: Fit) -> Fit:
    """The fit that gives a target of alpha 0 among penalised ones its errors."""
    if not isinstance(fit.settings.alpha, tuple) or all(fit.settings.alpha):
        return fit
    aliased = tuple(fit.solution.aliased.tolist())
    plain = Fit(fit.sums, fit.schema, fit.settings._replace(alpha=0.0), warned=aliased)
    # The rank of float32 and float16 input can depend on the other targets.
    return plain if tuple(plain.solution.aliased.tolist()) == aliased else fit


def _column_names(columns: Any) -> list[str]:
    """Of a frame, a series or a pair of series; none unless each has one."""
    if hasattr(columns, "columns"):
        names = list(getattr(columns, "column_names", columns.columns))
    else:
        series = columns[:2] if isinstance(columns, list | tuple) else [columns]
        names = [one.name if hasattr(one, "to_frame") else None for one in series]
    return names if all(isinstance(name, str) and name for name in names) else []
