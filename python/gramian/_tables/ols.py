"""`gramian.ols`. This module imports nothing heavy until it is called."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gramian._settings import checked
from gramian._tables import require_tables

if TYPE_CHECKING:
    from gramian._tables.model import FormulaModel


def ols(
    formula: str,
    data: Any,
    *,
    weights: str | None = None,
    progress: bool | None = None,
    weight_kind: str = "precision",
    alpha: float = 0.0,
    l1: float = 0.0,
    positive: bool = False,
    n_jobs: int | None = None,
    **csv: Any,
) -> FormulaModel:
    """Fits a formula, such as "log(wage) ~ educ + I(exper**2) + region", in bounded memory.

    Rows with a missing value and aliased columns are dropped, and the summary says so.

    Parameters
    ----------
    data : a pandas, polars, Arrow or Dask frame, a dict of columns, an Arrow stream, or a path,
        glob, folder or list of CSV or Parquet files.
    weights : the name of a column of weights.
    cov : "classical", or "HC0" to "HC3", which read the data a second time.
    cluster : the name of a column, or of two, whose rows' errors may be correlated.
    by : the name of a column, or several; fits one regression for each of its values.
    progress : whether to show a bar. None shows one for long work at a terminal.
    weight_kind, alpha, l1, positive, n_jobs : as for `Regressor`.
    **csv : `sep`, `decimal`, `skip`, `encoding`, `na`, `date_format` and `totals`. A CSV file that
        needs one of them is refused with a message that names it.
    """
    settings = checked(True, alpha, l1, positive, "drop", "drop", weight_kind, n_jobs)
    require_tables()
    from gramian._tables.fitting import fit_formula
    from gramian._tables.opening import open_source

    source = open_source(data, csv, progress, settings.threads)
    return fit_formula(formula, source, settings, weights)
