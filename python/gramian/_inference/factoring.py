"""A fit's factoring for inference, made when first needed, and the quantiles that go with it."""

from __future__ import annotations

from numbers import Real
from weakref import WeakKeyDictionary

from gramian import _core
from gramian._data.design import Floats
from gramian._fitting.settings import Settings
from gramian._fitting.state import Fit

# Nobody wants an interval of this coverage, and statsmodels takes 0.05 for 95%.
_LIKELY_ALPHA = 0.2

# Kept beside the sums and not in the model, so that it is neither pickled nor saved.
_factored: WeakKeyDictionary[_core.Accumulator, tuple[object, _core.Inference]]
_factored = WeakKeyDictionary()
_explained: WeakKeyDictionary[_core.Solution, tuple[bool, Floats]] = WeakKeyDictionary()


def penalty_of(settings: Settings, target: int | None = None) -> str:
    """The parameters that make a fit other than least squares; empty if there are none."""
    if not (settings.alpha or settings.l1 or settings.positive):
        return ""
    alpha: object = settings.alpha
    if isinstance(alpha, tuple):
        alpha = "[...]" if target is None else str(alpha[target])
    values = {"alpha": alpha, "l1": settings.l1, "positive": settings.positive}
    return ", ".join(f"{name}={value}" for name, value in values.items() if value)


def is_weighted(fit: Fit) -> bool:
    return fit.sums.weight != fit.sums.rows or fit.sums.state()["log_weights"] != 0


def goodness_of(fit: Fit) -> tuple[bool, Floats]:
    """Whether R² is centred, and each target's. Their summaries share one computation."""
    solution, settings = fit.solution, fit.settings
    if solution not in _explained:
        _explained[solution] = _core.goodness(
            fit.sums, solution, settings.fit_intercept, settings.threads
        )
    return _explained[solution]


def inference_of(fit: Fit) -> _core.Inference:
    if penalty := penalty_of(fit.settings):
        raise ValueError(
            f"errors, tests, intervals and diagnostics hold for least squares only, "
            f"and this fit has {penalty}"
        )
    if fit.solved is None:
        fit.solve()  # Warns and refuses in the user's terms.
    settings, known = fit.settings, _factored.get(fit.sums)
    if known is None or known[0] != (settings, fit.absorbed):
        inference = _core.Inference(
            fit.sums,
            fit.solution,
            settings.fit_intercept,
            settings.collinear == "min_norm",
            settings.weight_kind == "frequency",
            settings.threads,
            fit.absorbed,
        )
        known = _factored[fit.sums] = (settings, fit.absorbed), inference
    return known[1]


def coefficient_names(fit: Fit) -> list[str]:
    return ["Intercept"] * fit.settings.fit_intercept + list(fit.schema.feature_names())


def checked_level(level: object) -> float:
    if not isinstance(level, (float, Real)) or not 0 < float(level) < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    if float(level) <= _LIKELY_ALPHA:
        raise ValueError(
            f"level is the interval's coverage, and {level} looks like an alpha; "
            f"for a {100 * (1 - float(level)):g}% interval, pass level={1 - float(level):g}"
        )
    return float(level)


def t_multiplier(level: float, df: float) -> float:
    """An interval's half-width, in standard errors."""
    from scipy.special import stdtrit

    return -float(stdtrit(df, (1 - checked_level(level)) / 2))
