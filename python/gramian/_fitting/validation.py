"""The errors of a grid of penalties: over folds or leaving one out, from the sums or the rows."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from gramian import _core
from gramian._data.batches import Batch
from gramian._data.design import Floats
from gramian._fitting.folds import leaves_one_out, passes, row_numbers
from gramian._fitting.settings import Settings
from gramian._fitting.state import Fit
from gramian._fitting.wide import Counted, WideRows, copied, is_wide

# Each target's error in each row waits until it is asked for, if there are more than this.
_MAX_EAGER_ERRORS = 2**22


class Validated(NamedTuple):
    sums: Counted
    """Of all rows."""
    grids: dict[str, Floats]
    errors: Floats | Callable[[], Floats]
    """Alphas × l1s × folds, with the targets before the folds if they are kept apart; or what
    makes them, where they would be far larger than the rows."""
    means: Floats
    """Over the folds: alphas × l1s × targets, or × 1."""


class Validation(NamedTuple):
    batch: Batch
    asked: dict[str, int | Floats]
    """The penalties to search, by name: their values, or how many default ones."""
    settings: Settings
    per_target: bool

    def run(self, cv: Any, split_arguments: tuple[Any, Any, Any]) -> Validated:
        ridge = "l1" not in self.asked and not self.settings.positive
        wide = ridge and is_wide(self.batch.x.shape, self.settings)
        if not leaves_one_out(cv, split_arguments[2]):
            return (self._wide_folds if wide else self._folds)(cv, split_arguments)
        if ridge:
            return self._left_out(wide)
        weights = None if self.batch.weights is None else self.batch.weights.to_numpy()[:, 0]
        return self._folds(max(self.batch.x.rows, 2), (None, None, None), weights)

    def _folds(
        self, cv: Any, split_arguments: tuple[Any, Any, Any], weights: Floats | None = None
    ) -> Validated:
        each_pass = passes(self.batch, cv, split_arguments, self.settings)
        blocks, folds = next(each_pass)
        sums = reduce(_core.Accumulator.merged, blocks)
        grids = self._grids(sums)
        validate = partial(self.batch.schema.call, _core.cross_validate)
        arguments = grids["alpha"], grids["l1"], self.settings, self.per_target
        errors = [validate(blocks, folds, *arguments)]
        del blocks
        errors += [validate(*more, *arguments) for more in each_pass]
        return _averaged(sums, grids, np.concatenate(errors, axis=-1), weights)

    def _wide_folds(self, cv: Any, split_arguments: tuple[Any, Any, Any]) -> Validated:
        folds = row_numbers(self.batch.x.rows, cv, split_arguments)
        rows, products = self._wide()
        grids = self._grids(rows)
        validate = partial(self.batch.schema.call, products.fold_errors)
        errors = np.stack([validate(*fold, grids["alpha"], self.settings) for fold in folds], -1)
        return _averaged(rows, grids, (errors if self.per_target else errors.mean(axis=1))[:, None])

    def _left_out(self, wide: bool) -> Validated:
        batch, settings = self.batch, self.settings
        sums = self._wide()[0] if wide else batch.accumulate(settings.drop, settings.threads)
        grids = self._grids(sums)
        if sums.rows < 2:
            raise ValueError("cannot leave one out of so few rows (n_samples=1)")
        alphas, targets = grids["alpha"], batch.y.cols
        each = len(alphas) * targets * self.per_target
        later = each > 2 * (batch.x.cols + targets) and each * batch.x.rows > _MAX_EAGER_ERRORS
        errors, means = self._replace(per_target=self.per_target and not later).left_out(
            sums, alphas
        )
        means = means if self.per_target else means.mean(axis=2, keepdims=True)
        if not later:
            return Validated(sums, grids, errors, means)
        own = self if wide else self._replace(batch=copied(batch))
        return Validated(sums, grids, lambda: own.left_out(sums, alphas)[0], means)

    def left_out(self, sums: Counted, alphas: Floats) -> tuple[Floats, Floats]:
        """The errors of the rows, and each target's mean."""
        batch = self.batch
        if isinstance(sums, WideRows):
            assert sums.products is not None
            validate = partial(sums.products.leave_one_out)
        else:
            validate = partial(_core.leave_one_out, sums, batch.x, batch.y, batch.weights)
        errors, means = batch.schema.call(validate, alphas, self.settings, self.per_target)
        shape = len(alphas), 1, *[batch.y.cols] * self.per_target
        return errors.reshape(*shape, -1), means.reshape(*shape[:2], -1)

    def _wide(self) -> tuple[WideRows, _core.Wide]:
        rows = WideRows.of(self.batch, self.settings, keep=True)  # For the coefficient path.
        assert rows.products is not None
        return rows, rows.products

    def _grids(self, sums: Counted) -> dict[str, Floats]:
        """A penalty that is not searched has the one value 0."""
        schema, settings = self.batch.schema, self.settings
        if sums.rows == 0:
            Fit(sums, schema, settings).solve()  # Says why there are none.
        grids = {"alpha": np.zeros(1), "l1": np.zeros(1)}
        for name, grid in self.asked.items():
            if not isinstance(grid, int):
                grids[name] = grid
            elif isinstance(sums, WideRows):
                assert sums.products is not None
                grids[name] = sums.products.default_alphas(grid)
            else:
                default = _core.default_alphas if name == "alpha" else _core.default_l1s
                grids[name] = schema.call(default, sums, grid, settings)
        return grids


def _averaged(
    sums: Counted,
    grids: dict[str, Floats],
    errors: Floats,
    weights: Floats | None = None,
) -> Validated:
    counted = ~np.isnan(errors.reshape(-1, errors.shape[-1])[0])
    if not counted.any():
        raise ValueError("no fold has both rows to fit and rows to predict")
    means = np.average(errors[..., counted], -1, None if weights is None else weights[counted])
    return Validated(sums, grids, errors, means.reshape(*errors.shape[:2], -1))
