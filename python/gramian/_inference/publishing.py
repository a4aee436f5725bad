"""The attributes by which the `maketables` package reads a model, without either importing the
other."""

from __future__ import annotations

from math import isnan
from typing import Any

from gramian._inference.choice import SERIAL

_STATISTICS = {
    "N": "n",
    "r2": "r2",
    "adj_r2": "adj_r2",
    "r2_within": "within_r2",
    "ll": "log_likelihood",
    "aic": "aic",
    "bic": "bic",
    "fvalue": "f_value",
    "f_pvalue": "f_p_value",
    "rmse": "sigma",
    "df_resid": "df_resid",
}


def error_kind(summary: Any) -> str:
    """A summary's errors, in a few words."""
    if summary.lags is not None:
        return f"{SERIAL[summary.cov_type]} ({summary.lags:,})"
    if summary.clusters:
        return f"by {' and '.join(summary.cluster_names)}" if summary.cluster_names else "clustered"
    return str(summary.cov_type)


class Publishable:
    def _summaries(self) -> list[Any]:
        """A `Summary` for each target."""
        found = self.summary()  # type: ignore[attr-defined]
        return found if isinstance(found, list) else [found]

    def _only_summary(self) -> Any:
        first, *others = self._summaries()
        if others:
            raise AttributeError("a column has one target; pass the items of model.summary()")
        return first

    @property
    def __maketables_coef_table__(self) -> Any:
        summary = self._only_summary()
        frame = summary.to_frame()[["coef", "std_err", "t", "p_value"]]
        frame = frame.set_axis(["b", "se", "t", "p"], axis=1).rename_axis("Coefficient")
        for percent in (95, 90):
            frame[[f"ci{percent}l", f"ci{percent}u"]] = summary.conf_int(percent / 100)
        return frame

    def __maketables_stat__(self, key: str) -> Any:
        summary = self._only_summary()
        if key == "se_type":
            return error_kind(summary)
        value = getattr(summary, _STATISTICS[key]) if key in _STATISTICS else None
        return None if value is None or isnan(value) else value

    @property
    def __maketables_depvar__(self) -> str:
        return str(self._only_summary().target)

    @property
    def __maketables_fixef_string__(self) -> str | None:
        return "+".join(self._only_summary().absorbed or ()) or None

    @property
    def __maketables_vcov_info__(self) -> dict[str, Any]:
        summary = self._only_summary()
        return {
            "vcov_type": summary.cov_type,
            "clustervar": "+".join(summary.cluster_names) or None,
        }
