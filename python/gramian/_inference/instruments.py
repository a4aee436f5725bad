"""Two-stage least squares from the sums of all columns, and the tests of its instruments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import nan
from typing import Any, NamedTuple

from gramian import _core
from gramian._data.batches import Batches
from gramian._errors import listed
from gramian._fitting.state import Fit
from gramian._inference.choice import ErrorChoice, Errors
from gramian._inference.covariances import errors_of
from gramian._inference.hypotheses import ChiSquareTest, FTest, f_test_of


class InstrumentTests(NamedTuple):
    goodness: dict[str, float]
    """What replaces the statistics of the second stage."""
    first_stage: dict[str, FTest]
    endogeneity: FTest
    overidentification: ChiSquareTest | None


@dataclass(frozen=True)
class Instrumented:
    fit: Fit
    """Of the regressors, the instrumented columns and the instruments, in that order."""
    columns: Sequence[str]
    """The names of the instrumented columns."""
    terms: Sequence[str]
    """The term of each column of the instruments."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Instrumented, (self.fit, self.columns, self.terms)

    def __call__(self) -> _core.TwoStage:
        return self._stages

    @property
    def instruments(self) -> Sequence[str]:
        return self.fit.schema.feature_names()[self._regressors :]

    @property
    def _regressors(self) -> int:
        return self.fit.schema.features - len(self.terms)

    @cached_property
    def _stages(self) -> _core.TwoStage:
        fit, settings = self.fit, self.fit.settings
        if not self.columns:
            raise ValueError("nothing is left to instrument: its one level is the base")
        self._check_enough(self.instruments)
        frequency = settings.weight_kind == "frequency"
        options = settings.fit_intercept, frequency, settings.threads, fit.absorbed
        try:
            stages = _core.TwoStage(fit.sums, len(self.columns), len(self.terms), *options)
        except _core.Unidentified as error:
            self._check_redundant(error.args[1])
            names = listed([fit.schema.feature_names()[j] for j in error.args[0]])
            several = ", or with another instrumented column" * (len(self.columns) > 1)
            raise ValueError(
                f"the instruments do not identify {names}: what they predict of it is collinear"
                f" with {self._others}{several}; leave it out, or add an instrument that moves it"
            ) from None
        self._check_redundant(stages.redundant())
        return stages

    @property
    def _others(self) -> str:
        effects = " and the absorbed effects" * (self.fit.absorbed is not None)
        return f"the other regressors{effects}"

    def _check_enough(self, instruments: Sequence[str]) -> None:
        if len(instruments) < len(self.columns):
            raise ValueError(
                f"there are too few instruments: {len(instruments)} ({listed(instruments)}) for"
                f" {len(self.columns)} instrumented columns ({listed(self.columns)}); each needs"
                " one"
            )

    def _check_redundant(self, features: Sequence[int]) -> None:
        """A term may lose some columns, as empty cells do, but must add something."""
        kept = sorted(set(range(len(self.terms))) - {j - self._regressors for j in features})
        useful = {self.terms[j] for j in kept}
        if idle := [term for term in dict.fromkeys(self.terms) if term not in useful]:
            s, verb, them = ("s", "are", "them") if len(idle) > 1 else ("", "is", "it")
            raise ValueError(
                f"the instrument{s} {listed(idle)} {verb} collinear with earlier instruments or"
                f" {self._others}; leave {them} out"
            )
        self._check_enough([self.instruments[j] for j in kept])

    def remarks(self, choice: ErrorChoice) -> list[str]:
        remarks = [f"Instruments for {listed(self.columns)}: {listed(self.instruments)}."]
        if redundant := [self.fit.schema.feature_names()[j] for j in self._stages.redundant()]:
            remarks.append(
                f"These add nothing to earlier columns, and are left out: {listed(redundant)}."
            )
        return remarks + ["Wu–Hausman and Sargan assume classical errors."] * bool(choice.option)

    def second_stage(self) -> Fit:
        """A fit of the regressors and the instrumented columns, whose coefficients, errors and
        predictions are those of two-stage least squares."""
        sums, solution, absorbed = self._stages.second_stage()
        names = tuple(self.fit.schema.feature_names()[: self._regressors])
        schema = self.fit.schema._replace(features=len(names), names=names)
        absorbed_or_none = None if self.fit.absorbed is None else absorbed
        return Fit(sums, schema, self.fit.settings, solution, absorbed=absorbed_or_none)

    def errors(self, rows: Batches, choice: ErrorChoice) -> Errors:
        """Its covariances are the second stage's, and then each first stage's."""
        shared = replace(self, fit=self.fit.for_pass(rows)) if rows.engine.remote else self
        errors = errors_of(self.fit, rows, choice, shared)
        return errors._replace(covariances=self._stages.covariances(list(errors.covariances)))

    def tests(self, errors: Errors) -> InstrumentTests:
        covariances = list(errors.covariances[1:]) or [_core.Covariance()] * len(self.columns)
        goodness, first, endogeneity, (sargan, df) = self._stages.tests(covariances)
        return InstrumentTests(
            dict.fromkeys(("log_likelihood", "aic", "bic"), nan)
            | dict(zip(("r2", "adj_r2", "within_r2"), goodness, strict=True)),
            {name: f_test_of(*test) for name, test in zip(self.columns, first, strict=True)},
            f_test_of(*endogeneity),
            ChiSquareTest.of(sargan, df) if df else None,
        )
