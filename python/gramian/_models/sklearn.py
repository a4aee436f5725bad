"""The parts of the estimator protocol that are made of scikit-learn's own classes."""

from __future__ import annotations

import copy
import inspect
from typing import Any

from sklearn import exceptions, get_config
from sklearn.utils import InputTags, RegressorTags, Tags, TargetTags
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from gramian import _errors


class NotFittedError(_errors.NotFittedError, exceptions.NotFittedError):  # type: ignore[misc]
    pass


def regressor_tags(allow_nan: bool) -> Any:
    return Tags(
        estimator_type="regressor",
        target_tags=TargetTags(required=True, multi_output=True),
        regressor_tags=RegressorTags(),
        input_tags=InputTags(sparse=True, allow_nan=allow_nan),
    )


def metadata_request(estimator: Any) -> Any:
    """What the estimator asks for. Unless it was told, it wants `groups` if its splitter does."""
    request, cv = _own_request(estimator), getattr(estimator, "cv", None)
    undecided = request.fit.requests.get("groups", False) is None
    # A splitter that knows nothing of routing may want them too, so the user has to say.
    silent = hasattr(cv, "split") and not hasattr(cv, "get_metadata_routing")
    if undecided and not silent:
        wanted = get_routing_for_object(cv).split.requests.get("groups", False)
        request.fit.add_request(param="groups", alias=wanted)
    return request


def _own_request(estimator: Any) -> Any:
    """What was requested, or else every argument beside X and y, each still undecided."""
    if hasattr(estimator, "_metadata_request"):
        return copy.deepcopy(estimator._metadata_request)
    request = MetadataRequest(owner=type(estimator).__name__)
    for method in ("fit", "partial_fit", "score"):
        if hasattr(estimator, method):
            for name in list(inspect.signature(getattr(estimator, method)).parameters)[2:]:
                getattr(request, method).add_request(param=name, alias=None)
    return request


def amended_request(estimator: Any, method: str, aliases: dict[str, Any]) -> Any:
    if not get_config()["enable_metadata_routing"]:
        raise RuntimeError("first call sklearn.set_config(enable_metadata_routing=True)")
    request = _own_request(estimator)
    of_method = getattr(request, method)
    for name, alias in aliases.items():
        if name not in of_method.requests:
            raise TypeError(f"{method} takes no metadata called {name!r}")
        of_method.add_request(param=name, alias=alias)
    return request
