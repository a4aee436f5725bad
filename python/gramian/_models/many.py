"""The results of many regressions on the same columns, as arrays and as a tidy frame."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from gramian import _core
from gramian._data.batches import Batch
from gramian._data.design import Array, Floats
from gramian._data.schema import Schema
from gramian._errors import AccuracyWarning, require, warn
from gramian._fitting.settings import Settings, checked, choice

# In the order of the core's Status.
_STATUSES = ("ok", "too few rows", "collinear", "inaccurate", "out of range")
_INACCURATE, _OUT_OF_RANGE = _STATUSES.index("inaccurate"), _STATUSES.index("out of range")


def many_settings(
    fit_intercept: bool, collinear: str, missing: str, weight_kind: str, n_jobs: int | None
) -> Settings:
    choice("collinear", collinear, ("min_norm", "drop"))  # One fit never stops the others.
    return checked(fit_intercept, 0.0, 0.0, False, collinear, missing, weight_kind, n_jobs)


def fit_options(settings: Settings, *, identified_only: bool = False) -> _core.FitOptions:
    """With `identified_only`, dropping a column gives no errors to those that depend on it."""
    return _core.FitOptions(
        settings.fit_intercept,
        settings.collinear == "min_norm",
        settings.weight_kind == "frequency",
        identified_only,
    )


class Fits:
    """Each array has one row a fit, and then an axis of targets if y had two dimensions.

    Attributes
    ----------
    names : the features' names.
    coef, std_err : one a feature. The errors are classical, unless `ols` was asked for others.
    intercept, intercept_std_err, sigma : as in a Regressor and its summary.
    r2 : about y's mean; uncentred if there is no intercept and X's columns span no constant.
    n, n_dropped, df_resid : the rows fitted, those skipped for a missing value, and what is left.
    rank : the number of independent features; the intercept is not counted.
    """

    _unit = "fits"

    def __init__(self, arrays: dict[str, Array], schema: Schema, settings: Settings) -> None:
        self._arrays, self._layout, self._settings = arrays, schema, settings
        self.names = schema.feature_names()
        self.coef = self._by_target("coef")
        self.std_err = self._by_target("std_err")
        self.intercept = self._by_target("intercept")
        self.intercept_std_err = self._by_target("intercept_std_err")
        self.sigma = self._by_target("sigma")
        self.r2 = self._by_target("r2")
        self.n, self.n_dropped = arrays["n"], arrays["n_dropped"]
        self.df_resid, self.rank = arrays["df_resid"], arrays["rank"]

    def __len__(self) -> int:
        return len(self.n)

    def __repr__(self) -> str:
        counts = np.bincount(self._arrays["status"])
        found = ", ".join(f"{count:,} {_STATUSES[k]}" for k, count in enumerate(counts) if count)
        return f"<{type(self).__name__} of {len(self):,} {self._unit}: {found or 'none'}>"

    @property
    def ok(self) -> Array:
        """Whether each fit's status is "ok"."""
        return np.asarray(self._arrays["status"] == 0)

    @cached_property
    def status(self) -> Array:
        """ "ok", "too few rows", "collinear", "inaccurate" or "out of range", for each fit."""
        return np.asarray(np.array(_STATUSES, object)[self._arrays["status"]])

    def to_frame(self) -> Any:
        """A pandas frame with one row for each fit, target and term, the intercept first. A
        column that was dropped has no estimate there, though `coef` holds 0."""
        from scipy.special import stdtr

        pandas, arrays, schema = require("pandas", "tables"), self._arrays, self._layout
        coef, std_err, terms = arrays["coef"], arrays["std_err"], self.names
        if "aliased" in arrays:
            coef = np.where(arrays["aliased"][:, None], np.nan, coef)
        if self._settings.fit_intercept:
            coef = np.dstack([arrays["intercept"], coef])
            std_err = np.dstack([arrays["intercept_std_err"], std_err])
            terms = ("Intercept", *terms)
        fit, target, term = np.indices(coef.shape).reshape(3, -1)
        with np.errstate(divide="ignore", invalid="ignore"):
            t = (coef / std_err).ravel()
        columns = {} if schema.flat else {"target": pandas.Index(schema.response_names())[target]}
        columns |= {
            "term": pandas.Index(terms)[term],
            "coef": coef.ravel(),
            "std_err": std_err.ravel(),
            "t": t,
            "p_value": 2 * stdtr(arrays.get("df_errors", self.df_resid)[fit], -abs(t)),
            "n": self.n[fit],
            "rank": self.rank[fit],
            "sigma": arrays["sigma"][fit, target],
            "r2": arrays["r2"][fit, target],
            "status": pandas.Categorical.from_codes(arrays["status"][fit], _STATUSES),
        }
        leading: dict[str, Any] = {}
        for name, values in self._identifiers():
            while name in columns or name in leading:
                name += "_"
            leading[name] = values[fit]
        return pandas.DataFrame(leading | columns, copy=False)

    def _identifiers(self) -> list[tuple[str, Array]]:
        """The named columns that tell the fits apart."""
        raise NotImplementedError

    def _by_target(self, name: str) -> Floats:
        return self._arrays[name][:, 0] if self._layout.flat else self._arrays[name]

    def _report_lost_digits(self, batch: Batch | None = None) -> None:
        """Warns of fits that are inaccurate or out of range. Where that leaves none, and one fit
        of the whole `batch` fails too, raises its error, which names the column."""
        status, settings = self._arrays["status"], self._settings
        if status.max(initial=0) < _INACCURATE:
            return
        if count := np.count_nonzero(status == _OUT_OF_RANGE):
            if batch is not None and np.isnan(self.intercept).all():
                batch.schema.call(_core.solve, batch.accumulate(settings.drop, settings.threads))
            warn(
                f"{count:,} of {len(self):,} {self._unit} hold values whose squares overflow or "
                f'underflow; their results are NaN, and their status is "out of range"',
                AccuracyWarning,
            )
        if count := np.count_nonzero(status == _INACCURATE):
            warn(
                f"{count:,} of {len(self):,} {self._unit} are so ill-conditioned that fewer than 8 "
                f'digits of their coefficients can be expected; their status is "inaccurate"',
                AccuracyWarning,
            )
