"""A grid of penalties, its cross-validated errors and the best of them."""

from __future__ import annotations

from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from gramian import _core
from gramian._data.design import Floats
from gramian._errors import GridWarning, warn
from gramian._fitting.migrations import restorable
from gramian._fitting.state import Fit
from gramian._fitting.validation import Validation
from gramian._fitting.wide import WideRows

_DEFAULT_COUNT = 100


def checked_grids(alphas: Any, l1s: Any) -> dict[str, int | Floats]:
    """The penalties to search, by name: their values, or how many default ones."""
    given = {name: grid for name, grid in [("alpha", alphas), ("l1", l1s)] if grid is not None}
    return {name: _checked(name, grid) for name, grid in given.items()} or {"alpha": _DEFAULT_COUNT}


def _checked(name: str, grid: Any) -> int | Floats:
    if isinstance(grid, Integral) and int(grid) >= 2:
        return int(grid)
    values = np.array(grid)
    numbers = values.dtype.kind in "fiu" and values.ndim == 1 and values.size
    if not numbers or not np.all(np.isfinite(values) & (values >= 0)):
        raise ValueError(
            f"{name}s must be a list of finite penalties, 0 or more, "
            f"or the size of a default grid, 2 or more, not {grid!r}"
        )
    return values.astype(np.float64)


@restorable
class Search:
    """`errors` is alphas × l1s × folds, or alphas × l1s × targets × folds where each target gets
    its own alpha. A penalty that is not searched has the one value 0."""

    def __init__(
        self, validation: Validation, cv: Any, split_arguments: tuple[Any, Any, Any]
    ) -> None:
        sums, self.grids, errors, each = validation.run(cv, split_arguments)
        vars(self)["_make_errors" if callable(errors) else "errors"] = errors
        self.searched = tuple(validation.asked)
        schema, settings = validation.batch.schema, validation.settings
        alphas, l1s = self.grids.values()
        self.mean_errors: Floats = each.mean(axis=2)
        k = int(each.min(axis=0).mean(axis=1).argmin())
        self.best = int(self.mean_errors[:, k].argmin()), k
        alpha = tuple(alphas[each[:, k].argmin(axis=0)].tolist())
        self.fit = Fit(sums, schema, settings._replace(alpha=alpha, l1=float(l1s[k])))

    @cached_property
    def errors(self) -> Floats:
        errors: Floats = vars(self)["_make_errors"]()
        return errors

    @property
    def per_target(self) -> bool:
        return "_make_errors" in vars(self) or self.errors.ndim == 4

    @cached_property
    def coefs(self) -> Floats:
        """Alphas × l1s × targets × features, fitted to all rows."""
        alphas, l1s = self.grids.values()
        if isinstance(rows := self.fit.counts, WideRows) and rows.products is not None:
            return rows.products.coefficient_path(alphas, self.fit.settings)
        return _core.coefficient_path(self.fit.sums, alphas, l1s, self.fit.settings)

    @property
    def pickled(self) -> dict[str, Any]:
        """Its attributes, with those that could not be made later without the rows."""
        rows = self.fit.counts
        if isinstance(rows, WideRows) and rows.products is not None and not rows.has_sums():
            _ = self.coefs
        state = vars(self) | {"errors": self.errors}
        state.pop("_make_errors", None)
        return state

    def along_searched(self, values: Floats) -> Floats:
        """Leaves out the axis of a penalty that is not searched."""
        return values[tuple(slice(None) if name in self.searched else 0 for name in self.grids)]

    def warn_at_edges(self) -> None:
        if np.ptp(self.mean_errors) == 0:
            return
        for name, grid in self.grids.items():
            chosen, low, high = np.array(getattr(self.fit.settings, name)), grid.min(), grid.max()
            for best, edge, advice in [
                (low, "smallest", "try smaller values, or 0"),
                (high, "largest", "try larger values, unless X does not help to predict y"),
            ]:
                if low < high and best > 0 and (count := np.sum(chosen == best)):
                    whose = f" of {count} of the {chosen.size} targets" * chosen.ndim
                    warn(
                        f"the best {name}{whose}, {best:.3g}, is the {edge} value and so at the "
                        f"edge of the grid; {advice}",
                        GridWarning,
                    )
