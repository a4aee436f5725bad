"""Text columns that would mislead as categories."""

from __future__ import annotations

import unicodedata
from collections import defaultdict

import pyarrow as pa

from gramian._errors import listed
from gramian._formula.levels import Levels
from gramian._readers.cells import Cells
from gramian._readers.options import ReadOptions
from gramian._readers.source import Source

# With fewer rows, a level for each is more likely a toy example than an identifier.
_MIN_IDENTIFIER_ROWS = 10


def check_bare_levels(levels: Levels, rows: int, source: Source) -> None:
    """Refuse a text column that is an identifier, holds dates or amounts that were not read as
    such or, in a file, spells one level in two ways."""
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
