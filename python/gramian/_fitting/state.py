"""All that a fitted model holds: sums, their columns, the settings and, once read, the solution."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from gramian import _core
from gramian._data.batches import Batch, Batches
from gramian._data.design import Floats
from gramian._data.schema import Schema
from gramian._errors import AccuracyWarning, CollinearWarning, listed, warn
from gramian._fitting.settings import Settings, checked

# Of a fit's state, in files and pickles alike.
VERSION = 1


class Fit:
    """Never changed once made, but for solving. A model moves on by replacing its Fit in one
    assignment, so a call that fails changes nothing and threads need no lock to read one."""

    __slots__ = ("schema", "settings", "solved", "sums", "warned")

    def __init__(
        self,
        sums: _core.Accumulator,
        schema: Schema,
        settings: Settings,
        solved: _core.Solution | None = None,
        warned: tuple[int, ...] = (),
    ) -> None:
        self.sums = sums
        self.schema = schema
        self.settings = settings
        self.solved = solved
        self.warned = warned  # The aliased columns last warned of, so that a stream warns once.

    def __reduce__(self) -> tuple[Any, ...]:
        return fit_of, (state_of(self),)

    @property
    def solution(self) -> _core.Solution:
        return self.solved or self.solve()

    def solve(self) -> _core.Solution:
        settings = self.settings
        if self.sums.rows == 0:
            raise ValueError(self._why_no_rows())
        solution = self.schema.call(
            _core.solve,
            self.sums,
            settings.fit_intercept,
            settings.alpha,
            settings.collinear == "min_norm",
            settings.threads,
            settings.l1,
            settings.positive,
        )
        if solution.rank < self.schema.features and not settings.alpha:
            self._report_aliased(tuple(solution.aliased.tolist()))
        if solution.digits < _core.least_digits:
            warn(
                f"the scaled design has a condition of {solution.condition:.1e}, so expect only "
                f"about {max(solution.digits, 0):.0f} correct digits in the coefficients",
                AccuracyWarning,
            )
        self.solved = solution
        return solution

    def extended(self, other: Fit) -> Fit:
        """The rows of both, under the other's settings. The caller has compared the layouts."""
        if other.settings is not self.settings:
            self.check_weight_kind(other.settings)
        return Fit(self.sums.merged(other.sums), self.schema, other.settings, None, self.warned)

    def for_pass(self, rows: Batches) -> Fit:
        """Solved, so that the tasks of a pass share the solution; on one thread if remote."""
        settings = self.settings.for_workers() if rows.engine.remote else self.settings
        return Fit(self.sums, self.schema, settings, self.solution)

    def check_weight_kind(self, settings: Settings) -> None:
        if settings.weight_kind != self.settings.weight_kind:
            raise ValueError(
                f'cannot combine rows of weight_kind="{self.settings.weight_kind}" '
                f'with a model of weight_kind="{settings.weight_kind}"'
            )

    def predict(self, batch: Batch) -> Floats:
        """Rows × targets. The caller has compared the columns."""
        return _core.predict(self.solution, batch.x, self.settings.drop, self.settings.threads)

    def _why_no_rows(self) -> str:
        if dropped := self.sums.dropped:
            return f"there are no rows to fit: all {dropped} were dropped for missing values"
        return "there are no rows to fit: X has 0 rows, or every sample weight is zero"

    def _report_aliased(self, aliased: tuple[int, ...]) -> None:
        names, settings = self.schema.feature_names(), self.settings
        selecting = settings.l1 > 0 or settings.positive
        cause = (
            f"{listed([names[j] for j in aliased])} {'is' if len(aliased) == 1 else 'are'} "
            f"collinear with {'the selected' if selecting else 'earlier'} columns"
            f"{' and the intercept' * settings.fit_intercept}"
        )
        if (rows := self.sums.rows) < len(names) + settings.fit_intercept:
            cause += f", since there are fewer rows ({rows}) than coefficients"
        if settings.collinear == "raise":
            raise ValueError(f'{cause}; pass collinear="drop" or "min_norm" to fit anyway')
        if aliased != self.warned:
            dropping = selecting or settings.collinear == "drop"
            outcome = "such columns get 0" if dropping else "this is the solution of least norm"
            warn(f"{cause}; {outcome}", CollinearWarning)
            self.warned = aliased


def state_of(fit: Fit) -> dict[str, Any]:
    """A fit as plain values and arrays."""
    return {
        "version": VERSION,
        "parameters": fit.settings._asdict(),
        "columns": fit.schema._asdict(),
        "sums": fit.sums.state(),
        "solution": None if fit.solved is None else fit.solved.state(),
    }


def fit_of(state: Mapping[str, Any]) -> Fit:
    check_version(state["version"], "this pickle")
    sums = _core.Accumulator.from_state(state["sums"])
    solved = None if state["solution"] is None else _core.Solution.from_state(state["solution"])
    columns: dict[str, Any] = {
        k: tuple(v) if isinstance(v, list) else v for k, v in state["columns"].items()
    }
    schema = Schema(**columns)
    shapes = {(part.features, part.targets) for part in (sums, schema, solved or sums)}
    names = schema.labels or schema.feature_names(), schema.response_names()
    if shapes != {(len(names[0]), len(names[1]))}:
        raise ValueError("its parts disagree on the number of columns")
    settings = checked(*(state["parameters"][name] for name in Settings._fields))
    warned = () if solved is None else tuple(solved.aliased.tolist())
    return Fit(sums, schema, settings, solved, warned)


class NewerFormat(ValueError):
    """The state was written by a later gramian."""


def check_version(version: int, what: str) -> None:
    if version > VERSION:
        raise NewerFormat(
            f"{what} has format version {version}, and gramian {_core.version} reads "
            f"version {VERSION}; upgrade gramian to load it"
        )
