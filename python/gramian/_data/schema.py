"""What a model's columns are, and whether other rows or another model have the same ones."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from gramian._core import BadValue
from gramian._data.design import Array
from gramian._errors import BadRow, listed, warn
from gramian._text import printable

T = TypeVar("T")

_FAULTS = {
    "missing": 'is NaN or missing; pass missing="drop" to skip such rows',
    "infinite": "is infinite",
    "negative": "is negative; weights must be 0 or more",
    "too_large": "is too large: its squares overflow; rescale it",
    "too_small": "is too small: its squares underflow; rescale it",
}
_UNLABELLED = "is missing, but that row was fitted; give it a label, or fit without it"


class Schema(NamedTuple):
    features: int
    targets: int = 1
    flat: bool = True
    """Whether y has one dimension, so that results leave out the targets' axis."""
    names: tuple[str, ...] | None = None
    target_names: tuple[str, ...] | None = None
    labels: tuple[str, ...] | None = None
    """A frame's column labels, where they are not text."""

    def feature_names(self) -> tuple[str, ...]:
        """The features' names, or x0, x1, ... where they have none."""
        return self.names or tuple(f"x{j}" for j in range(self.features))

    def response_names(self) -> tuple[str, ...]:
        """The targets' names, or y or y0, y1, ... where they have none."""
        return self.target_names or (("y",) if self.flat else _numbered_targets(self.targets))

    @property
    def target_shape(self) -> tuple[int, ...]:
        """The shape of y without its rows."""
        return () if self.flat else (self.targets,)

    def check_rows(self, other: Schema, owner: str) -> None:
        """Refuses further rows whose features or targets are other than those that were fitted."""
        self.check_features(other, owner)
        self._check_targets(other)

    def check_compared(self, other: Schema, owner: str) -> None:
        """The same for rows that are only compared with the fit. Their targets may go by other
        names, as "actual" does, but not by the name of another fitted target."""
        fitted, given = self.target_names or (), other.target_names or ()
        misplaced = any(a != b and b in fitted for a, b in zip(fitted, given, strict=False))
        self.check_rows(other if misplaced else other._replace(target_names=None), owner)

    def check_names(self, other: Schema) -> None:
        fitted, given = self.names or self.labels, other.names or other.labels
        if fitted and given and fitted != given:
            raise ValueError(_name_mismatch(fitted, given))

    def check_mergeable(self, other: Schema) -> None:
        if self.features != other.features and not (self.names and other.names):
            raise ValueError(
                f"cannot merge a model of {other.features} features into one of {self.features}"
            )
        if (self.names is None) != (other.names is None):
            raise ValueError(
                f"cannot merge a model whose features are named "
                f"{listed(self.names or other.names or ())} with one whose features have no names"
            )
        self.check_rows(other, "the model")

    def call(self, function: Callable[..., T], *arguments: Any, origin: int | Array = 0) -> T:
        """Calls the core, and words a value that it refuses with these columns' names.

        `origin` is where the user's input has the rows: the first one's number, or each one's.
        """
        try:
            return function(*arguments)
        except BadValue as error:
            row, operand = error.row, error.operand
            cell = [":" if row < 0 else origin + row if isinstance(origin, int) else origin[row]]
            if operand == "X" or (operand == "y" and not self.flat):
                names = self.names if operand == "X" else self.target_names
                cell.append(listed([names[error.column]]) if names else error.column)
            fault = _UNLABELLED if operand == "cluster" else _FAULTS[error.fault]
            kind = ValueError if row < 0 else BadRow
            raise kind(f"{operand}[{', '.join(map(str, cell))}] {fault}") from None

    def check_features(self, other: Schema, owner: str) -> None:
        """Refuses columns other than those that were fitted."""
        self.check_names(other)
        if other.features != self.features:
            raise ValueError(
                f"X has {other.features} features, "
                f"but {owner} is expecting {self.features} features as input"
            )
        if self.names and not other.names:
            warn(
                f"X does not have valid feature names, but {owner} was fitted with feature names",
                UserWarning,
            )
        elif other.names and not self.names:
            warn(f"X has feature names, but {owner} was fitted without feature names", UserWarning)

    def _check_targets(self, other: Schema) -> None:
        if other.targets != self.targets:
            raise ValueError(f"y has {other.targets} targets, but the model has {self.targets}")
        if self.target_names and other.target_names and self.target_names != other.target_names:
            raise ValueError(
                f"the targets differ: the model was fitted to {listed(self.target_names)}, "
                f"not to {listed(other.target_names)}"
            )


@lru_cache(maxsize=64)
def plain_schema(features: int, target_shape: tuple[int, ...]) -> Schema:
    """The schema of unnamed arrays, where `target_shape` is y's shape without its rows."""
    return Schema(features, target_shape[0], False) if target_shape else Schema(features)


def _name_mismatch(fitted: tuple[str, ...], given: tuple[str, ...]) -> str:
    # scikit-learn's estimator checks, and programs written for it, match on these sentences.
    lines = ["The feature names should match those that were passed during fit."]
    unseen, absent = sorted(set(given) - set(fitted)), sorted(set(fitted) - set(given))
    for title, names in [
        ("Feature names unseen at fit time:", unseen),
        ("Feature names seen at fit time, yet now missing:", absent),
    ]:
        if names:
            lines += [
                title,
                *(f"- {printable(name)}" for name in names[:5]),
                *(["- ..."] * (len(names) > 5)),
            ]
    if not unseen and not absent:
        lines.append("Feature names must be in the same order as they were in fit.")
        lines.append(f"Expected {listed(fitted)}; got {listed(given)}.")
    return "\n".join(lines) + "\n"


@lru_cache(maxsize=1)  # Each target's summary asks for its name.
def _numbered_targets(count: int) -> tuple[str, ...]:
    return tuple(f"y{t}" for t in range(count))
