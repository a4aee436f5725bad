"""Tables of text cells, for a terminal and for a notebook."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape

Cells = Sequence[Sequence[str]]


def text_rows(rows: Cells, labels: int = 0) -> list[str]:
    """Lines of equal length. The first `labels` columns are set to the left, the rest right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if j < labels else cell.rjust(width)
            for j, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
    ]


def html_table(rows: Cells, header: bool = False, style: str = "") -> str:
    lines = []
    for i, row in enumerate(rows):
        tag = "th" if header and i == 0 else "td"
        cells = (f'<{tag} style="text-align:right">{html_text(cell)}</{tag}>' for cell in row)
        lines.append(f"<tr>{''.join(cells)}</tr>")
    return f'<table style="{style}">{"".join(lines)}</table>'


def html_text(text: str) -> str:
    """Notebooks look for TeX between dollar signs, but not across elements."""
    return escape(text).replace("$", "<span>$</span>")


def count(value: float) -> str:
    """A number of rows, which frequency weights can make fractional."""
    return f"{value:,.15g}" if value == round(value) else f"{value:,.2f}"
