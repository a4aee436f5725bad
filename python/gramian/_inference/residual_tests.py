"""Tests of a fit's residuals e. A precision weight w makes them e √w; a frequency repeats them."""

from __future__ import annotations

from collections.abc import Callable
from math import nan

import numpy as np

from gramian import _core
from gramian._data.batches import Batch
from gramian._data.design import Design, Floats
from gramian._fitting.state import Fit
from gramian._inference.hypotheses import ChiSquareTest

_Tests = tuple[ChiSquareTest, float, ChiSquareTest]


class ResidualTests:
    """Takes the fitted rows in order. It works in units of the residuals' root mean square, so
    that no fourth power overflows."""

    def __init__(self, fit: Fit) -> None:
        self._fit, self._repeats = fit, fit.settings.weight_kind == "frequency"
        self._n = fit.sums.weight if self._repeats else fit.sums.rows
        self._units = np.sqrt(fit.solution.rss / self._n)
        self._scale = 1 / np.where(self._units > 0, self._units, 1)
        self._weights: list[Floats] = []
        self._sums = _core.Accumulator(fit.schema.features, fit.schema.targets)

    def add(self, batch: Batch, residuals: Callable[[Batch], Floats]) -> None:
        """Sums the regression of e² on X."""
        weights = None
        if batch.weights is not None:
            self._weights.append(weights := batch.weights.to_numpy()[:, 0])
            if len(present := np.flatnonzero(weights)) < len(weights):
                batch, weights = batch.take(present), weights[present]
        squares = residuals(batch)
        np.square(np.multiply(squares, self._scale, out=squares), out=squares)
        if weights is not None and not self._repeats:
            squares *= weights[:, None]
            batch = batch._replace(weights=None)
        own, settings = batch._replace(y=Design([squares])), self._fit.settings
        self._sums = self._sums.merged(own.accumulate(settings.drop, settings.threads))

    def finish(self, residuals: Floats) -> list[_Tests]:
        """For each target: Breusch–Pagan, Durbin–Watson and Jarque–Bera."""
        used = ~np.isnan(residuals[:, 0])
        scaled = (residuals if used.all() else residuals[used]) * self._scale
        counts = np.concatenate(self._weights)[used] if self._weights else None
        if counts is not None and not self._repeats:
            scaled, counts = scaled * np.sqrt(counts)[:, None], None
        exact = ChiSquareTest(nan, nan, 0, "the fit is exact")
        return [
            (spread, *_of_series(e, counts, self._n)) if unit > 0 else (exact, nan, exact)
            for spread, e, unit in zip(self._breusch_pagan(), scaled.T, self._units, strict=True)
        ]

    def _breusch_pagan(self) -> list[ChiSquareTest]:
        """Koenker's form, n R² of e² on X and a constant, which needs no normal errors."""
        threads = self._fit.settings.threads
        solution = _core.solve(self._sums, True, 0.0, False, threads)
        _, shares = _core.goodness(self._sums, solution, True, threads)
        reason = "no feature varies" * (solution.rank == 0)
        if self._fit.absorbed is not None:
            reason = "it needs the absorbed effects as terms, as in y ~ x + C(firm)"
        if reason:
            return [ChiSquareTest(nan, nan, solution.rank, reason)] * len(shares)
        return [ChiSquareTest.of(self._n * r2, solution.rank) for r2 in shares]


def _of_series(e: Floats, counts: Floats | None, n: float) -> tuple[float, ChiSquareTest]:
    """DW = Σ (eᵢ − eᵢ₋₁)² ÷ Σ e², and JB = n ÷ 6 × (skewness² + (kurtosis − 3)² ÷ 4)."""

    def total(*factors: Floats) -> np.float64:
        every = factors if counts is None else (*factors, counts)
        return np.float64(np.einsum(",".join("i" * len(every)) + "->", *every))

    steps = np.diff(e)
    durbin_watson = float(np.einsum("i,i", steps, steps) / total(e, e))
    e = e - total(e) / n
    squares = e * e
    with np.errstate(invalid="ignore"):
        variance = total(squares) / n
        skewness = total(squares, e) / n / variance**1.5
        kurtosis = total(squares, squares) / n / variance**2
    return durbin_watson, ChiSquareTest.of(n / 6 * (skewness**2 + (kurtosis - 3) ** 2 / 4), 2)
