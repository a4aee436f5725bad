"""scikit-learn's estimator protocol, without importing scikit-learn until it asks."""

from __future__ import annotations

import sys
from typing import Any, TypeVar

from gramian._errors import NotFittedError

_Self = TypeVar("_Self", bound="Estimator")


class Estimator:
    """A subclass's `__init__` takes parameters with defaults, and only stores them."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _defaults(type(self))}

    def set_params(self: _Self, **params: Any) -> _Self:
        """Sets parameters, which take effect at the next `fit`, `partial_fit` or `merge`."""
        known = _defaults(type(self))
        if unknown := [name for name in params if name not in known]:
            raise ValueError(
                f"Invalid parameter {unknown[0]!r} for estimator {self!r}. "
                f"Valid parameters are: {sorted(known)}."
            )
        self.__dict__.update(params)
        return self

    def __repr__(self) -> str:
        changed = (
            f"{name}={getattr(self, name)!r}"
            for name, default in _defaults(type(self)).items()
            if repr(getattr(self, name)) != repr(default)
        )
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from gramian._models.sklearn import regressor_tags

        return regressor_tags(allow_nan=getattr(self, "missing", None) == "drop")

    def get_metadata_routing(self) -> Any:
        from gramian._models.sklearn import metadata_request

        return metadata_request(self)

    def set_fit_request(self: _Self, **aliases: bool | str | None) -> _Self:
        """Asks scikit-learn's metadata routing for `fit`'s arguments: `sample_weight=True`."""
        return self._request("fit", aliases)

    def set_score_request(self: _Self, **aliases: bool | str | None) -> _Self:
        """Asks scikit-learn's metadata routing for `score`'s `sample_weight`."""
        return self._request("score", aliases)

    def _request(self: _Self, method: str, aliases: dict[str, bool | str | None]) -> _Self:
        from gramian._models.sklearn import amended_request

        # scikit-learn's `clone` carries this attribute over.
        self._metadata_request = amended_request(self, method, aliases)
        return self


def penalty_name(*, ridge: bool, lasso: bool) -> str | None:
    if ridge:
        return "elasticnet" if lasso else "l2"
    return "l1" if lasso else None


def not_fitted(message: str) -> Exception:
    """A NotFittedError that is also scikit-learn's, if a caller could be catching that one."""
    if "sklearn.exceptions" not in sys.modules:
        return NotFittedError(message)
    from gramian._models.sklearn import NotFittedError as Both

    return Both(message)


def _defaults(estimator: type[Estimator]) -> dict[str, Any]:
    init = estimator.__init__
    positional = init.__code__.co_varnames[1 : init.__code__.co_argcount]
    return dict(zip(positional, init.__defaults__ or (), strict=True)) | (init.__kwdefaults__ or {})
