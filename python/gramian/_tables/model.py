"""A fitted formula."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gramian._design import Design, Floats
from gramian._regressor import Regressor
from gramian._settings import Settings
from gramian._summary import Summary
from gramian._tables.opening import open_source
from gramian._tables.source import Source
from gramian._tables.sums import Sums


class FormulaModel:
    """What `gramian.ols` returns."""

    def __init__(self, sums: Sums, settings: Settings) -> None:
        levels = sums.levels
        if sums.accumulator.rows == 0:
            dropped = sums.accumulator.dropped
            why = f"all {dropped:,} have a missing value" if dropped else "every weight is 0"
            raise ValueError(f"there are no rows to fit: {why}")
        self._sums = sums
        self._recipe = levels.recipe
        self._regressor = Regressor(**settings._asdict())._adopt(
            sums.columns(levels.fitted), levels.names, [self._recipe.formula.response.name]
        )
        self._regressor._fitted().solve()

    @property
    def formula(self) -> str:
        return self._recipe.formula.text

    @property
    def levels(self) -> dict[str, list[str]]:
        """The levels of each categorical factor, the base first."""
        return {name: list(levels) for name, levels in self._sums.levels.ordered.items()}

    @property
    def params(self) -> dict[str, float]:
        """The coefficients by name."""
        fitted = self._regressor
        first = {"Intercept": float(fitted.intercept_)} if fitted.fit_intercept else {}
        return first | dict(zip(self._sums.levels.names, fitted.coef_.tolist(), strict=True))

    def summary(self, *, level: float = 0.95) -> Summary:
        """The regression table."""
        return Summary(self._regressor._fitted(), level=level)

    def predict(self, data: Any, **csv: Any) -> Floats:
        """One prediction for each row of `data`; NaN where a row has a missing value."""
        pieces = self._apply(open_source(data, csv), self._regressor.predict)
        return np.concatenate([np.empty(0), *pieces])

    def _apply(self, source: Source, function: Callable[[Design], Floats]) -> Iterator[Floats]:
        """A function of the design, batch by batch."""
        levels, recipe = self._sums.levels, self._recipe
        for batch in source.batches(recipe.predictors, every_row=True):
            rows = recipe.rows(batch, fitting=False)
            levels.check_seen(rows)
            parts = rows.design(recipe.blocks, levels.fitted).parts
            result = function(Design(parts, levels.names, batch.rows))
            result[~rows.used] = np.nan
            yield result
