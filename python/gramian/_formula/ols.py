"""`gramian.ols`. This module imports nothing heavy until it is called."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gramian._errors import printable_errors
from gramian._fitting.settings import checked
from gramian._formula import require_tables
from gramian._formula.spellings import check_call


@printable_errors
def ols(
    formula: str,
    data: Any,
    weights: str | None = None,
    cov: str = "classical",
    cluster: str | Sequence[str] | None = None,
    by: str | Sequence[str] | None = None,
    progress: bool | None = None,
    *,
    where: str | None = None,
    time: str | None = None,
    unit: str | None = None,
    lags: int | None = None,
    weight_kind: str = "precision",
    alpha: float = 0.0,
    l1: float = 0.0,
    positive: bool = False,
    n_jobs: int | None = None,
    **csv: Any,
) -> Any:
    """Fits a formula, such as "log(wage) ~ educ + I(exper**2) + region", in bounded memory.

    Effects after a bar, as in "y ~ x | firm + year", are absorbed: they get no coefficients.
    Rows with a missing value and aliased columns are dropped, and the summary says so.
    Returns a `FormulaModel`; with `by`, a `GroupFits` as `fit_groups` does.

    Parameters
    ----------
    data : a pandas, polars, Arrow or Dask frame, a dict of columns, an Arrow stream, or a path,
        glob, folder or list of CSV, Parquet, Arrow, Excel, Stata, SPSS or SAS files.
    weights : the name of a column of weights, or an expression such as "1 / variance".
    cov : "classical", "HC0" to "HC3", "HAC" (Newey–West) or "DK" (Driscoll–Kraay). All but the
        first read the data a second time.
    cluster : the name of a column, or of two, whose rows' errors may be correlated. "a:b" is
        each combination of two columns.
    by : the name of a column, or several; fits one regression for each of its values.
    progress : whether to show a bar. None shows one for long work at a terminal.
    where : a condition, such as "year >= 2000"; the fit and its results see only those rows.
    time : for "HAC" and "DK", the name of a column of whole numbers or dates, in any order.
    unit : for "HAC" in a panel, the name of the column within whose values errors are correlated.
    lags : how many periods apart errors may be correlated; by default the periods' fourth root.
    weight_kind, alpha, l1, positive, n_jobs : as for `Regressor`.
    **csv : `sep`, `decimal`, `skip`, `nrows`, `encoding`, `na`, `date_format`, `totals` and
        `sheet`. A file that needs one of them is refused with a message that names it.
    """
    check_call(formula, data, csv)
    settings = checked(True, alpha, l1, positive, "drop", "drop", weight_kind, n_jobs)
    require_tables()
    from gramian._formula.absorbing import absorb
    from gramian._formula.derived import derived
    from gramian._formula.estimate import Estimate
    from gramian._formula.grouping import fit_by
    from gramian._formula.model import FormulaModel
    from gramian._formula.parse import variables
    from gramian._formula.planning import plan
    from gramian._formula.refusals import check_bare_levels
    from gramian._formula.sums import sum_source
    from gramian._formula.two_stage import check_errors
    from gramian._inference.choice import ErrorChoice, column_name, column_names
    from gramian._inference.factoring import penalty_of
    from gramian._readers.held import held
    from gramian._readers.opening import open_source

    weights, groups = column_name("weights", weights), column_names("by", by)
    choice = ErrorChoice.of(cov, cluster, time, unit, lags)
    robust, penalty = choice.option, penalty_of(settings)
    if groups and (penalty or choice.time):
        raise ValueError(f"by cannot take {penalty or robust}; fit a single group with where=")
    if robust and penalty:
        raise ValueError(f"a fit with {penalty} has no standard errors, so it cannot take {robust}")

    # What the formula's columns are and hold, and what terms such as poly() learn from them.
    source = open_source(data, csv, progress, settings.threads)
    source = derived(source, variables(formula), where, weights, choice.cluster)
    if robust:
        source.check_repeatable(robust)
    recipe = plan(formula, source, weights, (*groups, *choice.keys), choice.time)
    recipe = replace(recipe, where=where)
    settings = settings._replace(fit_intercept=recipe.formula.fits_intercept)
    if recipe.formula.effects and (groups or penalty):
        raise ValueError(
            f"a fit with absorbed effects cannot take {penalty or 'by'}; write them as terms, as in"
            " y ~ x + C(firm)"
        )
    if recipe.formula.instruments and (groups or penalty):
        raise ValueError(f"a fit with instruments cannot take {penalty or 'by'}")
    check_errors(recipe.formula, choice)
    if groups:
        return fit_by(recipe, groups, source, settings, choice)

    # Instruments are summed as further columns, and both stages are solved from those sums.
    rows, demeaned = source, None
    if recipe.formula.effects:
        # Passes find the effects, and then sum the rows less their effects.
        source.check_repeatable("absorbing effects")
        estimate, demeaned = absorb(recipe, rows := held(source, recipe.kinds), settings, choice)
    else:
        # One pass sums a column for every level. The solve then leaves out the base levels.
        if choice.is_series or (robust and recipe.formula.instruments):
            rows = held(source, recipe.kinds, whole=True)
        sums = sum_source(recipe, rows, may_settle_bases=True)
        check_bare_levels(sums.levels, sums.accumulator.rows, source)
        estimate = Estimate.of(sums, settings)

    # Robust errors need each row's residual, and so a second pass.
    if robust:
        estimate = estimate.with_errors(rows, recipe, choice, demeaned)
    return FormulaModel(estimate, source)
