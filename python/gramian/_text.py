"""Users' names, numbers and tables as text: for a terminal, a notebook, Markdown and LaTeX."""

from __future__ import annotations

import re
from collections.abc import Sequence
from math import floor, isfinite, log10
from typing import NamedTuple

TextTable = Sequence[Sequence[str]]
_Cell = tuple[str, int | None]
"""With the blanks that must follow it, or None if it is not a number."""

# Control characters, line separators, marks that reorder text or cannot be seen, and surrogates.
_UNPRINTABLE = (
    "[\x00-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ufeff\ud800-\udfff]"
)
# A cell that holds a number, perhaps in brackets or with stars. The group follows its whole part.
_NUMBER = r"[(<]?-?\d[\d,]*((?:\.\d+)?(?:e[-+]\d+)?\)?\**)"
# Numbers that need more decimals than this, or are this large, get an exponent.
_MAX_DECIMALS = 10
_LARGE = 1e15
# An error below this share of its value is only rounding, and does not say which digits matter.
_ROUNDING = 1e-12
# Smaller p-values underflow.
_LEAST_P = 1e-300
_LATEX = {char: f"\\{char}" for char in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\char34}",
    "²": r"\textsuperscript{2}",
    "–": "--",
}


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


def text_rows(rows: TextTable, labels: int = 0, between: str = "  ") -> list[str]:
    """Lines of equal width. The first `labels` columns are set to the left, the rest right."""
    columns = []
    for j, column in enumerate(zip(*rows, strict=True)):
        cells = list(map(printable, column))
        widest, pad = max(map(_width, cells)), str.ljust if j < labels else str.rjust
        columns.append([pad(cell, len(cell) + widest - _width(cell)) for cell in cells])
    return list(map(between.join, zip(*columns, strict=True)))


def html_table(rows: TextTable, style: str = "") -> str:
    lines = ("".join(_html_cell("td", cell, "text-align:right") for cell in row) for row in rows)
    return f'<table style="{style}">{"".join(f"<tr>{line}</tr>" for line in lines)}</table>'


def _html_cell(tag: str, text: str, style: str) -> str:
    return f'<{tag} style="{style}">{html_text(printable(text))}</{tag}>'


def html_text(text: str) -> str:
    """Notebooks look for TeX between dollar signs, but not across elements."""
    from html import escape

    return escape(text).replace("$", "<span>$</span>")


def _markdown_text(text: str) -> str:
    from html import escape

    marks = r"[][\\`*_|~$#^@]|(?<=:)/|(?<=www)\.|^[-+](?= )|(?<=\d)[.)](?= )"
    return re.sub(marks, r"\\\g<0>", escape(printable(text), quote=False))


def _latex_text(text: str) -> str:
    """Braces keep hyphens from joining, and a leading [ or * from the last row's end."""
    escaped = re.sub("-(?=-)", "-\0", printable(text)).translate(str.maketrans(_LATEX))
    return "{}" * escaped.startswith(("[", "*")) + escaped.replace("\0", "{}")


def count(value: float) -> str:
    """A number of rows, which frequency weights can make fractional."""
    return f"{value:,.15g}" if value == round(value) else f"{value:,.2f}"


def decimals_for(value: float, digits: int) -> int:
    """The decimals that show this many significant digits."""
    return max(0, digits - 1 - floor(log10(abs(value)))) if value and isfinite(value) else 0


def number(value: float, digits: int = 4) -> str:
    """With this many significant digits, or its whole part if that is longer."""
    if decimals_for(value, 3) > _MAX_DECIMALS or abs(value) >= _LARGE:
        return f"{value:.{digits - 1}e}"
    return f"{value + 0.0:.{decimals_for(value, digits)}f}"


def in_decimals(values: Sequence[float], decimals: int) -> list[str]:
    """All with the same decimals, unless that takes too many digits."""
    if decimals > _MAX_DECIMALS or any(abs(value) >= _LARGE for value in values):
        return [number(value, 6) for value in values]
    return [f"{round(float(value), decimals) + 0.0:.{decimals}f}" for value in values]


def with_error(value: float, error: float, *others: float) -> list[str]:
    """All to the same decimals, which give the value six digits and its error at least three."""
    if not error > _ROUNDING * abs(value):
        first, *rest = (plain(each) for each in (value, *others))
        return [first, number(error, 3), *rest]
    size = max(abs(value), error)
    decimals = max(decimals_for(error, 3), min(decimals_for(size, 6), _MAX_DECIMALS))
    return in_decimals([value, error, *others], decimals)


def plain(value: float, digits: int = 6) -> str:
    """As `number`, without trailing zeros."""
    return re.sub(r"(\.\d*[1-9])0+$|\.0+$", r"\1", number(value, digits))


def share(value: float) -> str:
    """An R²: to four decimals, or as many as tell it from 0 and 1."""
    decimals = max(4, decimals_for(min(abs(value), 1 - value), 2))
    return in_decimals([value], decimals if decimals <= _MAX_DECIMALS else 4)[0]


def p_text(p: float) -> str:
    return f"<{_LEAST_P}" if p < _LEAST_P else f"{p:.1e}" if p < 1e-3 else f"{p:.3f}"


class Table(NamedTuple):
    """Each row starts with its label. The body's numbers are aligned on the decimal point."""

    title: str
    parts: Sequence[TextTable]
    """The header, the body and any further groups of rows."""
    notes: Sequence[str]

    def text(self) -> str:
        cells = [
            [[cell + " " * (gap or 0) for cell, gap in row] for row in part]
            for part in self._aligned()
        ]
        lines = iter(text_rows([row for part in cells for row in part], labels=1))
        header, *parts = ("\n".join(next(lines).rstrip() for _ in part) for part in cells)
        body = header + "\n" * bool(parts) + "\n\n".join(parts)
        return "\n\n".join(filter(None, [self.title, body, "\n".join(self.notes)]))

    def html(self) -> str:
        def cell(tag: str, j: int, text: str, gap: int | None) -> str:
            style = f"text-align:right;padding-right:{1 + (gap or 0)}ch" if j else "text-align:left"
            return _html_cell(tag, text, style)

        parts = []
        for k, part in enumerate(self._aligned()):
            tag, group = ("td", "tbody") if k else ("th", "thead")
            rows = ("".join(cell(tag, j, *each) for j, each in enumerate(row)) for row in part)
            lines = "".join(f"<tr>{row}</tr>" for row in rows)
            parts.append(f'<{group} style="border-bottom:1px solid">{lines}</{group}>')
        title = f"<p><b>{html_text(self.title)}</b></p>" * bool(self.title)
        style, notes = "border-collapse:collapse;font-family:monospace", map(html_text, self.notes)
        table = f'<table style="{style}">{"".join(parts)}</table>'
        return f"<div>{title}{table}<p>{'<br>'.join(notes)}</p></div>"

    def markdown(self) -> str:
        cells = [
            [_markdown_text(cell) if gap is None else cell + " " * gap for cell, gap in row]
            for part in self._aligned()
            for row in part
        ]
        cells.insert(1, [":--", *["--:"] * (len(cells[0]) - 1)])
        table = "\n".join(f"| {line} |" for line in text_rows(cells, 1, " | "))
        notes = "  \n".join(map(_markdown_text, self.notes))
        return "\n\n".join(filter(None, [_markdown_text(self.title), table, notes]))

    def latex(self) -> str:
        """A `tabular` that needs no package."""

        def cell(text: str, gap: int | None) -> str:
            if gap is None:
                return _latex_text(text)
            text = re.sub(r"([\d.]+)e\+?(-?)0*(\d+)", r"\1\\times10^{\2\3}", text)
            text = re.sub(r"[^*]+", r"$\g<0>$", text) if re.search("[-<^]", text) else text
            return text + rf"\hspace*{{{gap / 2:g}em}}" * (gap > 0)

        def across(text: str) -> str:
            from textwrap import wrap

            rows = (rf"\footnotesize {_latex_text(line)}" for line in wrap(text, 90))
            return "\n".join(rf"\multicolumn{{{width}}}{{l}}{{{row}}} \\" for row in rows)

        width = len(self.parts[0][0])
        lines = [rf"\begin{{tabular}}{{l{'r' * (width - 1)}}}", across(self.title), r"\hline"]
        for part in self._aligned():
            lines += [
                *(" & ".join(cell(*each) for each in row) + r" \\" for row in part),
                r"\hline",
            ]
        return "\n".join(filter(None, [*lines, *map(across, self.notes), r"\end{tabular}"]))

    def _aligned(self) -> list[list[list[_Cell]]]:
        def tail(j: int, cell: str) -> int | None:
            found = j and re.fullmatch(_NUMBER, cell)
            return len(found[1]) if found else None

        def aligned(j: int, cell: str) -> _Cell:
            return cell, None if (own := tail(j, cell)) is None else longest[j] - own

        header, body, *below = self.parts
        columns = enumerate(zip(*body, strict=True))
        longest = [max(tail(j, cell) or 0 for cell in column) for j, column in columns]
        parts: list[list[list[_Cell]]]
        parts = [[[(cell, None) for cell in row] for row in part] for part in (header, *below)]
        numbers = [list(map(aligned, range(len(row)), row)) for row in body]
        return [part for part in (parts[0], numbers, *parts[1:]) if part]


class Tabular:
    """What prints, renders and exports as its `_table`."""

    def _table(self) -> Table:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()

    def to_markdown(self) -> str:
        return self._table().markdown()

    def to_latex(self) -> str:
        """A `tabular` that needs no package."""
        return self._table().latex()
