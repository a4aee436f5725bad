"""The numbers of a regression table, and the questions that can be put to them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import nan
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from gramian import _core
from gramian._data.design import Floats
from gramian._errors import require
from gramian._fitting.state import Fit
from gramian._inference.choice import ErrorChoice
from gramian._inference.factoring import (
    checked_level,
    coefficient_names,
    goodness_of,
    inference_of,
    penalty_of,
    t_multiplier,
)
from gramian._inference.hypotheses import (
    ChiSquareTest,
    Combination,
    FTest,
    Hypotheses,
    f_test_of,
    whole,
)

if TYPE_CHECKING:
    from gramian._inference.instruments import InstrumentTests


class Statistics:
    """The numbers of a `Summary`."""

    lags: int | None = None
    """Those of serial errors."""
    first_stage: dict[str, FTest] | None = None
    """For each instrumented column, the test that its instruments do not matter."""
    endogeneity: FTest | None = None
    """Wu–Hausman: that the instrumented columns need no instruments."""
    overidentification: ChiSquareTest | None = None
    """Sargan: that the instruments agree. It needs more of them than instrumented columns."""
    absorbed: Mapping[str, int] = MappingProxyType({})
    """The number of levels of each absorbed effect."""
    n_singletons = 0
    within_r2 = nan
    """The share that is explained of what absorbed effects leave."""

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
        instruments: InstrumentTests | None = None,
        absorbed: Mapping[str, int] | None = None,
        singletons: int = 0,
    ) -> None:
        """A formula gives each feature's term. It drops aliased columns unasked, so its summary
        makes no claim that depends on which of them came first."""
        from scipy.special import stdtr

        self._fit, self._target, self._remarks = fit, target, list(remarks)
        self._covariance = covariance or _core.Covariance()
        self._penalty = penalty_of(fit.settings, target)
        self.level = checked_level(level)
        self.cov_type = "none" if self._penalty else cov_type
        self.clusters: tuple[int, ...] = tuple(self._covariance.clusters.tolist())
        choice = choice or ErrorChoice()
        self.cluster_names, self.lags, self._unit = choice.cluster, choice.lags, choice.unit
        self._weights_name = weights_name
        self.names = coefficient_names(fit)
        self.target = fit.schema.response_names()[target]
        self.n_dropped = fit.sums.dropped
        self.absorbed, self.n_singletons = dict(absorbed or {}), singletons
        first = int(fit.settings.fit_intercept)
        self._terms = None if terms is None else [*self.names[:first], *terms]
        self._aliased = [first + j for j in fit.solution.aliased.tolist()]
        if fit.settings.alpha_of(target):  # They are aliased only for targets without a ridge.
            self._aliased = []
        self.aliased = [self.names[j] for j in self._aliased]

        found = self._penalised() if self._penalty else self._inference().summary(*self._errors())
        if instruments:
            goodness, self.first_stage, self.endogeneity, self.overidentification = instruments
            found |= goodness
        self.coef: Floats = found["coef"]
        if self.aliased and fit.settings.collinear == "drop" and not self._penalty:
            self.coef[self._aliased] = nan
        self.std_err: Floats = found["std_err"]
        self.t: Floats = found["t"]
        self.n = whole(found["n"])
        self.df_resid = whole(found["df_resid"])
        self.df = whole(found["df"])
        self.p_value: Floats = 2 * stdtr(self.df, -abs(self.t))
        self.centered: bool = found["centered"]
        self.sigma: float = found["sigma"]
        self.r2: float = found["r2"]
        self.adj_r2: float = found["adj_r2"]
        self.within_r2 = found.get("within_r2", nan)
        self.log_likelihood: float = found["log_likelihood"]
        self.aic: float = found["aic"]
        self.bic: float = found["bic"]
        self._gaps: list[str] = found["gaps"]
        self._overall = f_test_of(*found["f"])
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
        """Tests linear restrictions jointly, as in "a = 0, b = 2 * c". A bare name means = 0, and a
        term's name stands for all its coefficients."""
        text = restrictions if isinstance(restrictions, str) else ", ".join(restrictions)
        return self._hypotheses().test(text)

    def estimate(self, combination: str) -> Combination:
        """A linear combination of the coefficients, such as "a + 2 * b", with its error."""
        return self._hypotheses().estimate(combination, self.level)

    def anova(self) -> Any:
        """A pandas frame with the F test of each term, given all terms that do not contain it
        (type II). Classical errors also give its sum of squares."""
        tests = self._hypotheses().of_terms()
        frame = require("pandas", "tables").DataFrame(
            [(test.df[0], test.statistic, test.p_value) for test in tests.values()],
            index=list(tests),
            columns=["df", "f_value", "p_value"],
        )
        if self.cov_type == "classical" and not self.first_stage:
            frame.insert(1, "sum_sq", frame["f_value"] * frame["df"] * self.sigma**2)
        return frame

    def to_frame(self) -> Any:
        """A pandas frame with one row a coefficient."""
        lower, upper = self.conf_int().T
        columns = {name: getattr(self, name) for name in ("coef", "std_err", "t", "p_value")}
        pandas = require("pandas", "tables")
        return pandas.DataFrame({**columns, "lower": lower, "upper": upper}, index=self.names)

    def _hypotheses(self) -> Hypotheses:
        return Hypotheses(
            self.names, self._terms, self.coef, self._inference(), self._unchecked(), self._errors()
        )

    def _unchecked(self) -> _core.Inference:
        """Of the model without the aliased columns, if they were dropped."""
        return inference_of(self._fit)

    def _inference(self) -> _core.Inference:
        inference = self._unchecked()
        return inference if self._terms is None else inference.identified_only()

    def _errors(self) -> tuple[int, _core.Covariance, int]:
        return self._target, self._covariance, self._fit.settings.threads

    def _penalised(self) -> dict[str, Any]:
        solution, settings, sums = self._fit.solution, self._fit.settings, self._fit.sums
        t = self._target
        coef = np.r_[solution.intercept[t : t + settings.fit_intercept], solution.coef[t]]
        centered, r2 = goodness_of(self._fit)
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
