"""Ridge, lasso and elastic net, with the penalty chosen by cross-validation."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gramian._data.design import Floats
from gramian._data.inputs import check_beside, read_batch
from gramian._fitting.migrations import restorable
from gramian._fitting.search import Search, checked_grids
from gramian._fitting.settings import checked, flag
from gramian._fitting.validation import Validation
from gramian._models.array_model import ArrayModel
from gramian._models.estimator import penalty_name
from gramian._models.regressor import Regressor

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@restorable
class RegressorCV(ArrayModel):
    """A `Regressor` whose penalties have the least mean squared error over the folds.

    Each fold is summed once, and every penalty is solved from those sums.

    Parameters
    ----------
    alphas : the ridge penalties to try, or how many to take from a grid that follows the data's
        scale. None means no ridge, or 100 such values if `l1s` is None too.
    l1s : the same for the lasso; None means no lasso. With both, every pair is tried.
    cv : a number of contiguous folds, a scikit-learn splitter, or (train, test) pairs of rows.
        "loo", None and `LeaveOneOut()` leave one row out, which for ridge needs no refitting.
    alpha_per_target : whether each target gets its own ridge penalty. They share one `l1`.

    The other parameters are `Regressor`'s.
    """

    _search: Search
    alpha_per_target = False  # Pickles of 0.1 lack it.

    def __init__(
        self,
        alphas: Any = None,
        l1s: Any = None,
        cv: Any = 5,
        *,
        alpha_per_target: bool = False,
        fit_intercept: bool = True,
        positive: bool = False,
        collinear: str = "min_norm",
        missing: str = "raise",
        weight_kind: str = "precision",
        n_jobs: int | None = None,
    ) -> None:
        self.alphas = alphas
        self.l1s = l1s
        self.cv = cv
        self.alpha_per_target = alpha_per_target
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.collinear = collinear
        self.missing = missing
        self.weight_kind = weight_kind
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> RegressorCV:
        """Chooses the penalties, then fits all rows with them. `groups` goes to the splitter."""
        settings = checked(
            self.fit_intercept,
            0.0,
            0.0,
            self.positive,
            self.collinear,
            self.missing,
            self.weight_kind,
            self.n_jobs,
        )
        grids = checked_grids(self.alphas, self.l1s)
        per_target = flag("alpha_per_target", self.alpha_per_target)
        batch = read_batch(X, y, sample_weight)
        if groups is not None:
            inputs = {"X": X, "y": y, "sample_weight": sample_weight}
            check_beside(inputs, batch.x.rows, "groups", groups)
        validation = Validation(batch, grids, settings, per_target and not batch.schema.flat)
        search = Search(validation, self.cv, (X, y, groups))
        search.fit.solve()
        search.warn_at_edges()
        self._search, self._fit = search, search.fit
        return self

    def select(self, features: Any) -> Regressor:
        """As `Regressor.select`, with the penalties that were chosen for all the features."""
        return Regressor(**self._fitted().settings._asdict()).merge(self).select(features)

    def plot(self, X: Any = None, y: Any = None, sample_weight: Any = None, **which: Any) -> Figure:
        """With rows or `terms`, as `Regressor.plot`; without, `plot_path`."""
        if X is None and which.get("terms") is None:
            return self.plot_path()
        return super().plot(X, y, sample_weight, **which)

    def plot_path(self) -> Figure:
        """The error curve and the coefficient path, with the chosen penalty marked."""
        from gramian._report.path_plot import draw_path

        return draw_path(self._searched())

    @property
    def penalty(self) -> str | None:
        """As `Regressor.penalty`: of those searched, less a ridge that was chosen to be 0."""
        if self.l1s is None:
            return "l2"
        ridge = self.alphas is not None and (self._fit is None or bool(np.any(self.alpha_)))
        return penalty_name(ridge=ridge, lasso=True)

    @property
    def alpha_(self) -> Any:
        """The ridge penalty chosen; with `alpha_per_target`, one for each column of y."""
        search = self._searched()
        alpha = search.fit.settings.alpha
        return np.full(search.fit.schema.targets, alpha) if search.per_target else alpha

    @property
    def l1_(self) -> float:
        """The lasso penalty chosen."""
        return self._fitted().settings.l1

    @property
    def alphas_(self) -> Floats:
        """The ridge penalties tried, in the order given."""
        return self._searched().grids["alpha"]

    @property
    def l1s_(self) -> Floats:
        """The lasso penalties tried, in the order given."""
        return self._searched().grids["l1"]

    @property
    def mse_path_(self) -> Floats:
        """Penalties × folds, or alphas × l1s × folds; with `alpha_per_target`, the targets come
        before the folds. A fold that lacks rows has NaN."""
        search = self._searched()
        return search.along_searched(search.errors)

    @property
    def coef_path_(self) -> Floats:
        """`coef_` for each penalty, or for each alpha and l1, fitted to all rows."""
        search = self._searched()
        coefs = search.along_searched(search.coefs)
        return coefs[..., 0, :] if search.fit.schema.flat else coefs

    def _searched(self) -> Search:
        self._fitted()
        return self._search
