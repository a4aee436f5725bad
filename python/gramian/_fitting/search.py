"""A grid of penalties, its cross-validated errors and the best of them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial, reduce
from numbers import Integral
from typing import Any

import numpy as np

from gramian import _core
from gramian._data.design import Floats
from gramian._data.schema import Schema
from gramian._errors import GridWarning, warn
from gramian._fitting.folds import FoldSums
from gramian._fitting.migrations import restorable
from gramian._fitting.settings import Settings
from gramian._fitting.state import Fit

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
        self,
        passes: Iterator[FoldSums],
        grids: dict[str, int | Floats],
        schema: Schema,
        settings: Settings,
        per_target: bool = False,
    ) -> None:
        blocks, folds = next(passes)
        sums = reduce(_core.Accumulator.merged, blocks)
        if sums.rows == 0:
            Fit(sums, schema, settings).solve()  # Says why there are none.
        self.searched = tuple(grids)
        self.grids = {"alpha": np.zeros(1), "l1": np.zeros(1)}
        for name, grid in grids.items():
            default = _core.default_alphas if name == "alpha" else _core.default_l1s
            self.grids[name] = (
                schema.call(default, sums, grid, settings) if isinstance(grid, int) else grid
            )
        alphas, l1s = self.grids.values()
        validate = partial(schema.call, _core.cross_validate)
        errors = [validate(blocks, folds, alphas, l1s, settings, per_target)]
        del blocks
        errors += [validate(*more, alphas, l1s, settings, per_target) for more in passes]
        self.errors: Floats = np.concatenate(errors, axis=-1)
        if np.isnan(self.errors).all():
            raise ValueError("no fold has both rows to fit and rows to predict")
        each = np.nanmean(self.errors, axis=-1).reshape(len(alphas), len(l1s), -1)
        self.mean_errors: Floats = each.mean(axis=2)
        k = int(each.min(axis=0).mean(axis=1).argmin())
        self.best = int(self.mean_errors[:, k].argmin()), k
        alpha = tuple(alphas[each[:, k].argmin(axis=0)].tolist())
        self.fit = Fit(sums, schema, settings._replace(alpha=alpha, l1=float(l1s[k])))

    @cached_property
    def coefs(self) -> Floats:
        """Alphas × l1s × targets × features, fitted to all rows."""
        alphas, l1s = self.grids.values()
        return _core.coefficient_path(self.fit.sums, alphas, l1s, self.fit.settings)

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
