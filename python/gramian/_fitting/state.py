"""All that a fitted model holds: sums, their columns, the settings and, once read, the solution."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from gramian import _core
from gramian._data.batches import Batch, Batches
from gramian._data.design import Floats
from gramian._data.schema import Schema
from gramian._errors import AccuracyWarning, CollinearWarning, listed, warn
from gramian._fitting.migrations import VERSION, Stored, pickled_as, upgraded
from gramian._fitting.settings import Settings, checked
from gramian._fitting.wide import Counted, WideRows

# A model remembers this many of the models merged into it, the latest, so that its size is bounded.
_MAX_ORIGINS = 1000


class Fit:
    """Never changed once made, but for solving. A model moves on by replacing its Fit in one
    assignment, so a call that fails changes nothing and threads need no lock to read one."""

    __slots__ = ("_origins", "absorbed", "counts", "schema", "settings", "solved", "warned")

    def __init__(
        self,
        sums: Counted,
        schema: Schema,
        settings: Settings,
        solved: _core.Solution | None = None,
        warned: tuple[int, ...] = (),
        origins: tuple[str, ...] = (),
        absorbed: _core.Absorbed | None = None,
    ) -> None:
        self.absorbed = absorbed  # What was projected out of the rows before they were summed.
        self.counts = sums  # Reading the counts of rows here never makes a wide fit's sums.
        self.schema = schema
        self.settings = settings.for_targets(schema.targets)
        self.solved = solved
        self.warned = warned  # The aliased columns last warned of, so that a stream warns once.
        self._origins = origins

    def __reduce__(self) -> tuple[Any, ...]:
        return pickled_as("Fit", state_of(self))

    @property
    def sums(self) -> _core.Accumulator:
        return self.counts.sums if isinstance(self.counts, WideRows) else self.counts

    @property
    def origins(self) -> tuple[str, ...]:
        """A random name for each model whose rows are here. Copies and files keep the names, which
        tells a copy from other rows that happen to have the same sums."""
        if not self._origins and self.counts.rows:
            self._origins = (os.urandom(8).hex(),)
        return self._origins

    def origins_with(self, other: Fit, allow_repeats: bool) -> tuple[str, ...]:
        """The origins of the two when merged. Refuses to count a model's rows twice."""
        ours, theirs = self.origins, other.origins
        if not allow_repeats and not set(theirs).isdisjoint(ours):
            raise ValueError(
                "cannot merge a model with itself, a copy of it or one that it was merged into, "
                "since rows would count twice; pass allow_repeats=True if they should"
            )
        return (ours + theirs)[-_MAX_ORIGINS:]

    @property
    def solution(self) -> _core.Solution:
        return self.solved or self.solve()

    def solve(self) -> _core.Solution:
        settings = self.settings
        if self.counts.rows == 0:
            raise ValueError(self._why_no_rows())
        if isinstance(self.counts, WideRows):
            solution = self.counts.solve(settings)
        else:
            solution = self.schema.call(
                _core.solve,
                self.sums,
                settings.fit_intercept,
                settings.alpha,
                settings.collinear == "min_norm",
                settings.threads,
                settings.l1,
                settings.positive,
                self.absorbed,
            )
        if solution.rank < self.schema.features and not np.all(settings.alpha):
            self._report_aliased(tuple(solution.aliased.tolist()))
        if solution.digits < _core.least_digits:
            warn(
                f"the scaled design has a condition of {solution.condition:.1e}, so expect only "
                f"about {max(solution.digits, 0):.0f} correct digits in the coefficients",
                AccuracyWarning,
            )
        self.solved = solution
        return solution

    def extended(self, other: Fit, origins: tuple[str, ...] = ()) -> Fit:
        """The rows of both, under the other's settings and by default with this one's origins.
        The caller has compared the schemas."""
        origins = origins or self._origins or self.origins
        if other.settings is not self.settings:
            self.check_weight_kind(other.settings)
        sums = self.sums.merged(other.sums)
        return Fit(sums, self.schema, other.settings, None, self.warned, origins)

    def for_pass(self, rows: Batches) -> Fit:
        """Solved, so that the tasks of a pass share the solution; on one thread if remote."""
        solution = self.solution
        if not rows.engine.remote:
            return self
        return Fit(
            self.counts, self.schema, self.settings.for_workers(), solution, absorbed=self.absorbed
        )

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
        if dropped := self.counts.dropped:
            return f"there are no rows to fit: all {dropped} were dropped for missing values"
        return "there are no rows to fit: X has 0 rows, or every sample weight is zero"

    def _report_aliased(self, aliased: tuple[int, ...]) -> None:
        names, settings = self.schema.feature_names(), self.settings
        selecting = settings.l1 > 0 or settings.positive
        cause = (
            f"{listed([names[j] for j in aliased])} {'is' if len(aliased) == 1 else 'are'} "
            f"collinear with {'the selected' if selecting else 'earlier'} columns"
            f"{' and the intercept' * settings.fit_intercept}"
            f"{' and the absorbed effects' * (self.absorbed is not None)}"
        )
        if (rows := self.counts.rows) < len(names) + settings.fit_intercept:
            cause += f", since there are fewer rows ({rows}) than coefficients"
        if settings.collinear == "raise":
            raise ValueError(f'{cause}; pass collinear="drop" or "min_norm" to fit anyway')
        if aliased != self.warned:
            dropping = selecting or settings.collinear == "drop"
            outcome = "such columns get 0" if dropping else "this is the solution of least norm"
            warn(f"{cause}; {outcome}", CollinearWarning)
            self.warned = aliased


def state_of(fit: Fit) -> Stored:
    """A fit as plain values and arrays."""
    counts = fit.counts
    return {
        "version": VERSION,
        "parameters": fit.settings._asdict(),
        "columns": fit.schema._asdict(),
        **(counts.state() if isinstance(counts, WideRows) else {"sums": counts.state()}),
        "solution": None if fit.solved is None else fit.solved.state(),
        "origins": fit.origins,
    } | ({} if fit.absorbed is None else {"absorbed": fit.absorbed.state()})


def fit_of(state: Stored) -> Fit:
    """The inverse of `state_of`, for any version. It refuses what no fit could have given."""
    state = upgraded(state)
    sums = (
        WideRows.from_state(state)
        if state["sums"] is None
        else _core.Accumulator.from_state(state["sums"])
    )
    solved = None if state["solution"] is None else _checked_solution(state["solution"], sums)
    schema = _checked_schema(state["columns"], sums)
    settings = checked(*(state["parameters"][name] for name in Settings._fields))
    warned = () if solved is None else tuple(solved.aliased.tolist())
    origins = (
        state["origins"]
        if "origins" in state
        else _named_by_content(Fit(sums, schema, settings).sums)
    )
    absorbed = _core.Absorbed.from_state(state["absorbed"]) if "absorbed" in state else None
    return Fit(sums, schema, settings, solved, warned, tuple(map(str, origins)), absorbed)


def _checked_solution(state: Stored, sums: Counted) -> _core.Solution:
    if (state["features"], state["targets"]) != (sums.features, sums.targets):
        raise ValueError("its parts disagree on the number of columns")
    if not 0 <= state["rank"] <= sums.features:
        raise ValueError(f"its rank is {state['rank']}, with {sums.features} features")
    return _core.Solution.from_state(state)


def _checked_schema(columns: Stored, sums: Counted) -> Schema:
    fields: Stored = {k: tuple(v) if isinstance(v, list) else v for k, v in columns.items()}
    schema = Schema(**fields)
    if schema[:2] != (sums.features, sums.targets) or (schema.flat and schema.targets != 1):
        raise ValueError("its parts disagree on the number of columns")
    named = schema.names, schema.labels, schema.target_names
    for names, count in zip(named, (schema.features, schema.features, schema.targets), strict=True):
        if names is not None and len(names) != count:
            raise ValueError("its parts disagree on the number of columns")
        if names and not all(isinstance(name, str) for name in names):
            raise ValueError("the names of its columns are not text")
    return schema


def _named_by_content(sums: _core.Accumulator) -> list[str]:
    """The origin of a model from before origins were stored."""
    from hashlib import sha256

    state = sums.state()
    return [sha256(np.r_[state["shift"], state["high"]].data).hexdigest()[:16]] * bool(sums.rows)
