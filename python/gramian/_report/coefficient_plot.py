"""Coefficients with their intervals: one a line, or by period as an event study."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gramian._inference.names import chosen_columns, columns_by_name
from gramian._inference.summary import Summary
from gramian._text import decimals_for, in_decimals, plain, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

POINTS, LINE = "#1f5fa8", "#d1491f"
_MAX_COEFFICIENTS = 20
# A term with more coefficients than this is taken for a control, and shown only if asked for.
_MAX_OF_TERM = 5
_MAX_TICKS = 16


class EventStudy(NamedTuple):
    """An `i()` term."""

    term: str
    variable: str
    levels: Sequence[str]
    columns: Sequence[int | None]
    """Each level's coefficient; None for a reference."""


class Coefficients:
    """Those of the wanted terms. By default, an event study, or else all but the controls."""

    def __init__(
        self,
        summary: Summary,
        wanted: str | Sequence[str] | None,
        events: Sequence[EventStudy] = (),
    ) -> None:
        self._summary, self._remark = summary, ""
        if wanted is None:
            self.columns = _own(events[0]) if events else self._worth_showing()
        else:
            chosen = chosen_columns(wanted, [columns_by_name(summary.names, summary._terms)])
            self.columns = list(dict.fromkeys(j for (own,) in chosen for j in own))
            if not self.columns:
                raise ValueError("terms is empty; name a coefficient or a term to show")
        self.event = next((event for event in events if _own(event) == self.columns), None)

    def draw(self, axes: Axes) -> None:
        summary = self._summary
        title = "Coefficients" if self.event is None else short(self.event.term, 44)
        if not np.isnan(summary.std_err).all():
            title += f", {100 * summary.level:g}% intervals"
        axes.set_title(title + self._remark)
        if self.event is None:
            self._draw_lines(axes)
        else:
            self._draw_event(axes, self.event)

    def _worth_showing(self) -> list[int]:
        summary = self._summary
        first = int(summary._fit.settings.fit_intercept and len(summary.coef) > 1)
        shown, terms = list(range(first, len(summary.coef))), summary._terms or ()
        controls = [term for term, size in Counter(terms).items() if size > _MAX_OF_TERM]
        if controls and (others := [j for j in shown if terms[j] not in controls]):
            shown, self._remark = others, f"\nwithout {short(', '.join(controls), 40)}"
        if len(shown) > _MAX_COEFFICIENTS:
            estimated = not np.isnan(summary.std_err).all()
            self._remark += f"\nthe {_MAX_COEFFICIENTS} of {len(shown):,} with the largest "
            self._remark += "|t|" if estimated else "size"
            size = np.abs(summary.t if estimated else summary.coef)[shown]
            shown = sorted(shown[k] for k in np.argsort(-size)[:_MAX_COEFFICIENTS])
        return shown

    def _draw_lines(self, axes: Axes) -> None:
        summary, shown = self._summary, self.columns
        coef, (lower, upper) = summary.coef[shown], summary.conf_int()[shown].T
        places = np.arange(len(shown))
        axes.axvline(0, color=LINE)
        axes.hlines(places, lower, upper, color=POINTS)
        axes.scatter(coef, places, s=20, color=POINTS, zorder=3)
        axes.set_yticks(places, [short(summary.names[j]) for j in shown])
        axes.set_ylim(max(len(shown), 1) - 0.5, -0.5)
        axes.locator_params("x", nbins=5)
        # Columns have their own units, so a small coefficient can only be read as a number.
        axes.secondary_yaxis("right").set_ticks(places, list(map(_label, coef, upper - coef)))

    def _draw_event(self, axes: Axes, event: EventStudy) -> None:
        summary, shown = self._summary, self.columns
        try:
            places = np.array(event.levels, float)
            axes.locator_params("x", integer=True)
        except ValueError:
            places, step = np.arange(len(event.levels)), -(-len(event.levels) // _MAX_TICKS)
            labels = [short(level) for level in event.levels[::step]]
            axes.set_xticks(places[::step], labels, rotation=30, ha="right")
        reference = np.array([j is None for j in event.columns])
        axes.axhline(0, color=LINE, lw=1)
        axes.vlines(places[~reference], *summary.conf_int()[shown].T, color=POINTS)
        axes.scatter(places[~reference], summary.coef[shown], s=24, color=POINTS, zorder=3)
        if reference.any():
            style = {"s": 24, "color": "white", "edgecolors": POINTS, "zorder": 3}
            axes.scatter(places[reference], 0 * places[reference], label="reference", **style)  # type: ignore[arg-type]
            axes.legend(frameon=False)
        axes.set(xlabel=printable(event.variable), ylabel=f"effect on {printable(summary.target)}")


def _own(event: EventStudy) -> list[int]:
    return [j for j in event.columns if j is not None]


def _label(value: float, half: float) -> str:
    if np.isnan(value):
        return "dropped"
    if not half > 1e-6 * abs(value):
        return plain(value, 4)
    return " ± ".join(in_decimals([value, half], decimals_for(half, 2)))


def short(name: str, most: int = 28) -> str:
    name = printable(name)
    return name if len(name) <= most else f"{name[: most // 2 - 1]}…{name[-(most // 2) :]}"
