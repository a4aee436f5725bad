"""Tests and linear combinations of coefficients. All come from the core's Wald test of R b = v:
W = (R b − v)ᵀ (R V Rᵀ)⁻¹ (R b − v), and F = W ÷ the number of restrictions."""

from __future__ import annotations

from collections.abc import Sequence
from math import isnan, nan, sqrt
from typing import NamedTuple

import numpy as np

from gramian import _core
from gramian._data.design import Floats
from gramian._fitting.migrations import restorable
from gramian._inference.factoring import t_multiplier
from gramian._inference.names import factors_of
from gramian._text import count, number, p_text, printable, with_error

REASONS = {
    "aliased": "collinear columns leave the value unidentified",
    "no_freedom": "there are no degrees of freedom left",
    "unit_leverage": "a row of leverage 1 takes part, and its variance is unknown to HC2 and HC3",
    "no_variance": "the robust covariance is singular or negative there, as with too few clusters",
}
# A difference of two statistics that is a smaller share of them has lost too many digits.
_LEAST_DIFFERENCE = 1e-5


def _outcome(test: str, statistic: float, p_value: float, reason: str) -> str:
    p = p_text(p_value)
    result = f": {reason}" if reason else f", p < {p[1:]}" if p[0] == "<" else f", p = {p}"
    return f"{test} = {number(statistic)}{result}"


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
        test = f"F({self.df[0]}, {count(self.df[1]).replace(',', '')})"
        return _outcome(test, self.statistic, self.p_value, self.reason)


@restorable
class ChiSquareTest(NamedTuple):
    statistic: float
    p_value: float
    df: int
    reason: str = ""
    """Why the statistic is NaN, if it is."""

    @staticmethod
    def of(statistic: float, df: int) -> ChiSquareTest:
        from scipy.special import chdtrc

        return ChiSquareTest(float(statistic), float(chdtrc(df, statistic)), df)

    def __repr__(self) -> str:
        return _outcome(f"χ²({self.df})", self.statistic, self.p_value, self.reason)


class Combination(NamedTuple):
    """An estimated linear combination of coefficients. `t` and `p_value` test it against 0."""

    name: str
    coef: float
    std_err: float
    t: float
    p_value: float
    df: float
    level: float
    reason: str = ""
    """Why the error is NaN, if it is."""

    def conf_int(self, level: float | None = None) -> Floats:
        """The two ends, at the summary's level unless another is given."""
        half = t_multiplier(self.level if level is None else level, self.df) * self.std_err
        return np.array([self.coef - half, self.coef + half])

    def __repr__(self) -> str:
        coef, error, lower, upper = with_error(self.coef, self.std_err, *self.conf_int())
        if self.reason:
            return printable(f"{self.name} = {coef}, with no error: {self.reason}")
        return printable(
            f"{self.name} = {coef}, std err {error}, {_outcome('t', self.t, self.p_value, '')}; "
            f"{100 * self.level:g}% interval {lower} to {upper}"
        )


class Hypotheses(NamedTuple):
    names: Sequence[str]
    terms: Sequence[str] | None
    """That of each coefficient, if the model has a formula."""
    coef: Floats
    inference: _core.Inference
    unchecked: _core.Inference
    """The same fit, which also tests what is identified only since aliased columns were dropped."""
    errors: tuple[int, _core.Covariance, int]
    """The target, its covariance and the threads."""

    def test(self, text: str) -> FTest:
        from gramian._inference.restrictions import Restrictions

        found = Restrictions(text, self.names, self.terms)
        matrix, values = found.matrix, found.values
        if found.names_a_term and not values.any() and ((matrix != 0).sum(axis=1) == 1).all():
            return self._test_columns(set(matrix.nonzero()[1].tolist()))
        return self._wald(self.inference, matrix, values)

    def estimate(self, text: str, level: float) -> Combination:
        from scipy.special import stdtr

        from gramian._inference.restrictions import Restrictions

        found = Restrictions(text, self.names, self.terms)
        if len(found.matrix) > 1 or not found.matrix.any():
            raise ValueError(
                f'estimate takes one combination of coefficients, like "a + 2 * b", not {text!r};'
                " to test several at once, use f_test"
            )
        products = found.matrix[0] * np.nan_to_num(self.coef)
        # F = ((a b − v) ÷ error)² gives the error without forming aᵀVa, which can cancel. With v
        # this far away, the rounding of a b does not matter.
        distance = 1024 * float(np.abs(products).sum()) or 1.0
        test = self._wald(self.inference, found.matrix, np.array([products.sum() - distance]))
        unknown = test.reason == REASONS["aliased"]
        coef = nan if unknown else float(products.sum() - found.values[0])
        std_err, df = distance / sqrt(test.statistic), test.df[1]
        with np.errstate(all="ignore"):
            t = float(np.divide(coef, std_err))
        p_value = float(2 * stdtr(df, -abs(t)))
        return Combination(text, coef, std_err, t, p_value, df, level, test.reason)

    def of_terms(self) -> dict[str, FTest]:
        """Type II: each term is tested in the model without the terms that contain it."""
        terms = self.terms or self.names
        factors = {term: set(factors_of(term) if self.terms else [term]) for term in terms}
        return {
            term: self._test_given(
                {j for j, other in enumerate(terms) if other == term},
                {j for j, other in enumerate(terms) if own < factors[other]},
            )
            for term, own in factors.items()
            if term != "Intercept"
        }

    def _test_given(self, own: set[int], higher: set[int]) -> FTest:
        """That the `own` coefficients are 0, given that the `higher` are: W(both) − W(higher)."""
        both = self._test_columns(own | higher)
        if not self._kept(higher) or both.reason == REASONS["aliased"]:
            return both._replace(df=(len(self._kept(own)), both.df[1]))
        given, columns, others = self._test_columns(higher), self._kept(own), self._kept(higher)
        if not columns or isnan(given.statistic):
            reason = given.reason or REASONS["aliased"]
            return FTest(nan, nan, (len(columns), both.df[1]), reason)
        total = both.statistic * both.df[0]
        difference = total - given.statistic * given.df[0]
        if difference > _LEAST_DIFFERENCE * total:
            return f_test_of(difference / len(columns), len(columns), both.df[1], "")
        # The same test, as that of what the higher coefficients do not predict of the others.
        cov, matrix = self.unchecked.matrix(*self.errors), self._units(columns)
        if cov[others, others].all():
            slopes = np.linalg.solve(cov[np.ix_(others, others)], cov[np.ix_(others, columns)])
            matrix[:, others] = -slopes.T
            return self._wald(self.unchecked, matrix, np.zeros(len(columns)))
        return FTest(nan, nan, (len(columns), both.df[1]), "the fit is exact")

    def _test_columns(self, columns: set[int]) -> FTest:
        """Against the model without these columns. Dropped ones need no test. But if another
        dropped column depends on these, that model would need it back."""
        kept = self._kept(columns)
        needed = np.isnan(self.coef).any() and any(
            each[-1] not in columns and columns.intersection(each)
            for each in self.unchecked.dependencies()
        )
        if needed or not kept:
            df = whole(self.inference.df(self.errors[1]))
            return FTest(nan, nan, (len(kept), df), REASONS["aliased"])
        return self._wald(self.unchecked, self._units(kept), np.zeros(len(kept)))

    def _kept(self, columns: set[int]) -> list[int]:
        return sorted(j for j in columns if not isnan(self.coef[j]))

    def _units(self, columns: Sequence[int]) -> Floats:
        return np.equal.outer(columns, np.arange(len(self.coef))).astype(np.float64)

    def _wald(self, inference: _core.Inference, matrix: Floats, values: Floats) -> FTest:
        return f_test_of(*inference.f_test(matrix, values, *self.errors))


def whole(value: float) -> float:
    return int(value) if float(value).is_integer() else value


def f_test_of(statistic: float, restrictions: int, df: float, gap: str) -> FTest:
    from scipy.special import fdtrc

    p_value = float(fdtrc(restrictions, df, statistic))
    return FTest(statistic, p_value, (restrictions, whole(df)), REASONS.get(gap, ""))
