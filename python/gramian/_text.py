"""Users' names and tables of cells as text, for a terminal and for a notebook."""

from __future__ import annotations

import re
from collections.abc import Sequence

TextTable = Sequence[Sequence[str]]

# Control characters, line separators, marks that reorder text or cannot be seen, and surrogates.
_UNPRINTABLE = (
    "[\x00-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ufeff\ud800-\udfff]"
)


def printable(text: str) -> str:
    """With an escape, such as \\x1b, for each character that a terminal would obey and not show."""
    if text.isprintable():
        return text
    return re.sub(_UNPRINTABLE, lambda found: ascii(found[0])[1:-1], text)


def _width(text: str) -> int:
    """In a terminal's cells: two for an East Asian character, none for a combining one."""
    if text.isascii():
        return len(text)
    from unicodedata import category, east_asian_width

    shown = (char for char in text if category(char) not in ("Mn", "Me", "Cf"))
    return sum(2 if east_asian_width(char) in "WF" else 1 for char in shown)


def text_rows(rows: TextTable, labels: int = 0) -> list[str]:
    """Lines of equal width. The first `labels` columns are set to the left, the rest right."""
    columns = []
    for j, column in enumerate(zip(*rows, strict=True)):
        cells = list(map(printable, column))
        widest, pad = max(map(_width, cells)), str.ljust if j < labels else str.rjust
        columns.append([pad(cell, len(cell) + widest - _width(cell)) for cell in cells])
    return list(map("  ".join, zip(*columns, strict=True)))


def html_table(rows: TextTable, header: bool = False, style: str = "") -> str:
    lines = []
    for i, row in enumerate(rows):
        tag = "th" if header and i == 0 else "td"
        cells = (
            f'<{tag} style="text-align:right">{html_text(printable(cell))}</{tag}>' for cell in row
        )
        lines.append(f"<tr>{''.join(cells)}</tr>")
    return f'<table style="{style}">{"".join(lines)}</table>'


def html_text(text: str) -> str:
    """Notebooks look for TeX between dollar signs, but not across elements."""
    from html import escape

    return escape(text).replace("$", "<span>$</span>")


def count(value: float) -> str:
    """A number of rows, which frequency weights can make fractional."""
    return f"{value:,.15g}" if value == round(value) else f"{value:,.2f}"
