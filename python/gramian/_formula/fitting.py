"""What the first pass shows to be wrong with columns: no rows left, or misleading categories."""

from __future__ import annotations

import operator
import unicodedata
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gramian._data.labels import Labels
from gramian._errors import listed
from gramian._formula.levels import Levels
from gramian._readers.cells import Cells
from gramian._readers.options import ReadOptions
from gramian._readers.records import Kind, Records
from gramian._readers.source import Source

# With fewer rows, a level for each is more likely a toy example than an identifier.
_MIN_IDENTIFIER_ROWS = 10
# An error lists this many of the columns with most gaps.
_MOST_NAMED = 10


def _check_gaps(kinds: Mapping[str, Kind], source: Source) -> None:
    """If every row has a missing value, name the columns at fault. This takes a pass."""

    def count(records: Records) -> NDArray[np.intp]:
        columns = (records.columns[name] for name in kinds)
        gaps = [c.codes < 0 if isinstance(c, Labels) else np.isnan(c) for c in columns]
        return np.array([records.rows, np.any(gaps, axis=0).sum(), *np.sum(gaps, axis=1)])

    rows, incomplete, *counts = source.reduce(kinds, count, operator.add)
    if incomplete < rows:
        return
    worst = sorted(zip(kinds, counts, strict=True), key=lambda pair: -pair[1])[:_MOST_NAMED]
    if empty := [name for name, gaps in worst if gaps == rows]:
        cause = f"{listed(empty)} {'is' if len(empty) == 1 else 'are'} missing in all"
    else:
        cause = ", ".join(f"{listed([name])} lacks {gaps:,}" for name, gaps in worst if gaps)
    raise ValueError(f"there are no rows to fit: all {rows:,} have a missing value; {cause}")


def check_bare_levels(levels: Levels, rows: int, source: Source) -> None:
    """Refuse a text column that is an identifier, holds dates or amounts that were not read as
    such or, in a file, spells one level in two ways."""
    if not rows and source.repeatable:
        _check_gaps(levels.recipe.kinds, source)
    for name, (factor, seen) in levels.seen.items():
        if factor.wrapped:
            continue
        if not levels.orderings[name].declared:
            kind = Cells(ReadOptions()).kind(name, pa.array(sorted(seen), pa.string()))
            if kind in ("number", "date"):
                raise ValueError(
                    f"{name} holds {kind}s stored as text, such as {min(seen)!r}; convert the"
                    f" column, or write C({name}) if it holds categories"
                )
        if len(seen) == rows >= _MIN_IDENTIFIER_ROWS:
            raise ValueError(
                f"{name} has a different value in every row, so it looks like an identifier;"
                f" leave it out, as in '. - {name}', or write C({name})"
            )
        spellings = defaultdict(list)
        for level in sorted(seen) if source.has_text_files else ():
            key = unicodedata.normalize("NFKC", level).casefold().strip(".\0")
            spellings[key].append(level)
        if alike := next((group for group in spellings.values() if len(group) > 1), None):
            raise ValueError(
                f"{name} has the levels {listed(alike)}, which look like one spelled in several"
                f" ways; correct them, or write C({name}) to keep them apart"
            )
