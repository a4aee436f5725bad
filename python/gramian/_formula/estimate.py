"""Everything that a formula model knows, as one value that never changes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gramian import _core
from gramian._data.design import Design, Floats
from gramian._fitting.settings import Settings
from gramian._fitting.state import Fit
from gramian._formula.recipe import Rows
from gramian._formula.sums import Sums
from gramian._inference.summary import Summary
from gramian._readers.records import Records


@dataclass(frozen=True)
class Estimate:
    sums: Sums
    fit: Fit
    """Of the same rows, without the base levels' columns."""
    cov_type: str = "classical"
    covariance: _core.Covariance | None = None

    @staticmethod
    def of(sums: Sums, settings: Settings) -> Estimate:
        if sums.accumulator.rows == 0:
            dropped = sums.accumulator.dropped
            why = f"all {dropped:,} have a missing value" if dropped else "every weight is 0"
            raise ValueError(f"there are no rows to fit: {why}")
        fit = Fit(sums.columns(sums.levels.fitted), sums.levels.schema, settings)
        fit.solve()
        return Estimate(sums, fit)

    def for_workers(self) -> Estimate:
        return replace(self, fit=self.fit.for_workers())

    def design(self, rows: Rows) -> Design:
        """The fitted columns of these rows, which must hold only levels that were fitted."""
        levels = self.sums.levels
        levels.check_seen(rows)
        return rows.design(levels.recipe.blocks, levels.fitted)

    def apply(self, function: Callable[[Fit, Design], Floats], batch: Records) -> Floats:
        """A function of new rows' design, with NaN for the rows that have a missing value."""
        rows = self.sums.levels.recipe.rows(batch, fitting=False)
        result = function(self.fit, self.design(rows))
        result[~rows.used] = np.nan
        return result


class FormulaSummary(Summary):
    """A summary that also states the unit of dates and names factors that never vary."""

    def __init__(self, estimate: Estimate, level: float) -> None:
        super().__init__(estimate.fit, 0, level, estimate.covariance, estimate.cov_type)
        self._levels = estimate.sums.levels

    @property
    def notes(self) -> list[str]:
        dates, factors = self._levels.recipe.dates, self._levels.ordered
        return [
            *super().notes,
            *(f"{name} counts days (dates count from 1970-01-01)." for name in dates),
            *(
                f"{name} is {only[0]!r} in every row."
                for name, only in factors.items()
                if len(only) == 1
            ),
        ]
