"""Errors that give gramian's spelling for the names that statsmodels' users try first."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NoReturn, TypeVar

_Class = TypeVar("_Class", bound=type)

_OF_SUMMARY = {
    "bse": "std_err",
    "tvalues": "t",
    "pvalues": "p_value",
    "rsquared": "r2",
    "rsquared_adj": "adj_r2",
    "fvalue": "f_value",
    "f_pvalue": "f_p_value",
    "llf": "log_likelihood",
    "nobs": "n",
    "cov_params": "cov",
    "mse_resid": "sigma ** 2",
    "scale": "sigma ** 2",
    "t_test": 'estimate("a + 2 * b")',
    "wald_test": 'f_test("a = 0, b = 0")',
    "wald_test_terms": "anova()",
    "as_latex": "to_latex()",
    "as_csv": "to_frame().to_csv()",
    "tables": "to_frame()",
}
_SAME = ("conf_int", "f_test", "aic", "bic", "df_resid", "anova", "estimate", "std_err", "r2")

ON_SUMMARY = {old: f"summary.{new}" for old, new in _OF_SUMMARY.items()} | {
    "params": "summary.coef, or summary.to_frame() for the names too",
    "as_text": "str(summary)",
    "resid": "the model's residuals()",
    "fittedvalues": "the model's predict()",
}
_ON_MODEL = {
    **{old: f"model.summary().{new}" for old, new in _OF_SUMMARY.items()},
    **{name: f"model.summary().{name}" for name in _SAME},
    "summary2": "model.summary()",
}
ON_ARRAYS = _ON_MODEL | {
    "params": "model.intercept_ and model.coef_",
    "resid": "model.residuals(X, y)",
    "fittedvalues": "model.predict(X)",
    "get_prediction": "model.predict_interval(X)",
    "get_influence": "model.diagnostics(X, y)",
    "get_robustcov_results": 'model.summary(X, y, cov="HC1")',
    **{f"HC{k}_se": f'model.summary(X, y, cov="HC{k}").std_err' for k in range(4)},
}
ON_FORMULA = _ON_MODEL | {
    "fit": 'the model itself, which ols has fitted; errors are chosen as in ols(..., cov="HC1")',
    "fit_regularized": "ols(..., alpha=, l1=)",
    "resid": "model.residuals()",
    "fittedvalues": "model.predict()",
    "get_prediction": "model.predict_interval(data)",
    "get_influence": "model.diagnostics()",
    "get_robustcov_results": 'model.summary(cov="HC1")',
    **{f"HC{k}_se": f'model.summary(cov="HC{k}").std_err' for k in range(4)},
}


class _Absent:
    """An attribute that is not there. Unlike `__getattr__`, it slows no other attribute."""

    def __init__(self, name: str, spelling: str) -> None:
        self._name, self._spelling = name, spelling

    def __get__(self, instance: object, owner: type) -> NoReturn:
        raise AttributeError(
            f"{owner.__name__!r} object has no attribute {self._name!r}; use {self._spelling}",
            name=None,
        )


def hinting(spellings: Mapping[str, str]) -> Callable[[_Class], _Class]:
    def decorate(cls: _Class) -> _Class:
        absent = {name for name in spellings if not hasattr(cls, name)}
        for name in absent:
            setattr(cls, name, _Absent(name, spellings[name]))

        def names(self: object) -> list[str]:
            return [n for n in object.__dir__(self) if n not in absent or hasattr(self, n)]

        cls.__dir__ = names  # type: ignore[method-assign, assignment]
        return cls

    return decorate
