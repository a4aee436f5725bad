"""From a CSV file's text to Arrow columns of text, a chunk at a time."""

from __future__ import annotations

import csv
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from gramian._readers.csv.layout import TableShape, split

# A shorter last chunk joins the one before it, so that the notes below a table stay together.
_MIN_CHUNK = 1 << 16
# A quoted cell that goes on for more characters than this is taken to be left open.
_MAX_CELL = 1 << 26


def _quoting(sep: str) -> tuple[str, str]:
    """Patterns for text that ends outside a quoted cell, and for text that ends inside one.

    Arrow reads on from a stray quote to the next, and loses the rows between. So a cell of several
    lines must be quoted properly."""
    end = rf"\x{{{ord(sep):x}}}\n"
    inside = '"(?:[^"]|"")*'
    cell = rf'(?:[^"{end}][^{end}]*|{inside}" *|"(?:[^"\n]|"")*"[^"{end}][^{end}]*)?'
    return f"^(?:{cell}[{end}])*{cell}$", f"^(?:{cell}[{end}])*{inside}$"


def _is(text: str | pa.Buffer, pattern: str) -> bool:
    data = pa.py_buffer(text.encode()) if isinstance(text, str) else text
    bounds = pa.py_buffer(np.array([0, len(data)], np.int64))
    whole = pa.LargeStringArray.from_buffers(1, bounds, data)
    return bool(pc.match_substring_regex(whole, pattern).true_count)


def _whole_rows(file: TextIO, size: int, sep: str) -> str:
    """Empty at the end of the file."""
    closed, opened = _quoting(sep)
    parts = [last := file.read(size) + file.readline()]
    length = 0
    while '"' in last and not _is(last, closed):
        if not _is(last, opened):
            raise _quote_error("".join(parts), closed)
        while '"' not in (line := file.readline()):
            if not line or (length := length + len(line)) > _MAX_CELL:
                raise _quote_error("".join(parts), closed)
            parts.append(line)
        parts.append(line)
        last = '"\n' + line
    return "".join(parts)


def _quote_error(text: str, closed: str) -> csv.Error:
    lines = (line for line in text.split("\n") if line.count('"') % 2 and not _is(line, closed))
    return csv.Error(f"a quote that is not closed, as in the line {next(lines, '')[:80]!r}")


def chunks(file: TextIO, size: int, sep: str) -> Iterator[tuple[str, bool]]:
    """About `size` characters at a time, in whole rows, and whether they are the last."""
    chunk = _whole_rows(file, size, sep)
    while len(following := _whole_rows(file, size, sep)) >= _MIN_CHUNK:
        yield chunk, False
        chunk = following
    yield chunk + following, True


class Piece(NamedTuple):
    """A chunk's lines, up to the first that does not fit the header. Empty cells are null."""

    columns: dict[int, pa.Array]
    misfit: int
    """The number of cells in that line, or 0 if all lines fit."""


def split_chunk(text: str, shape: TableShape, positions: Sequence[int], *, blanks: bool) -> Piece:
    """The columns at these positions. With `blanks`, an empty line is a row of nulls."""
    odd: dict[int, list[str]] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd[row.number - 1] = next(split([row.text], shape.sep), [row.text])
        return "skip"

    sep = shape.sep if shape.sep.isascii() else "\x1f"  # Arrow splits at one byte.
    data = (text.replace(shape.sep, sep) or "\n").encode()
    beyond = range(len(shape.header), shape.width)
    names = [str(position) for position in (*positions, *beyond)]
    table = pyarrow.csv.read_csv(
        pa.py_buffer(data),
        pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=len(data) + 1,
            column_names=list(map(str, range(shape.width))),
        ),
        pyarrow.csv.ParseOptions(
            delimiter=sep,
            newlines_in_values=True,
            ignore_empty_lines=not blanks,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            include_columns=names,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    lines = np.delete(np.arange(len(table) + len(odd)), list(odd))
    filled = {i: cells for i, cells in odd.items() if "".join(cells).strip()}
    misfits = {i: len(cells) for i, cells in filled.items() if not shape.fits(cells)}
    for position in beyond:
        if len(extra := rows_matching(table[str(position)].combine_chunks(), r"\S")):
            misfits[lines[extra[0]]] = shape.width
    end = min(misfits, default=len(lines) + len(odd))
    if odd or misfits:  # Put those lines back in their places.
        kept = odd if blanks else filled
        cells = {
            n: ["".join(row[int(n) :][:1]).strip() or None for row in kept.values()] for n in names
        }
        lines = np.append(lines, list(kept))
        table = pa.concat_tables([table, pa.table(cells, table.schema)])
        table = table.take(np.argsort(lines, kind="stable")[: np.count_nonzero(lines < end)])
    columns = {
        p: c.chunk(0) if c.num_chunks == 1 else c.combine_chunks()
        for p, c in zip(positions, table.columns, strict=False)
    }
    if sep != " " and f'{shape.sep} "' in text[:_MIN_CHUNK]:  # Arrow sees no quote after a space.
        columns = {
            p: pc.replace_substring_regex(c, '^ +"(.*)" *$', r"\1") for p, c in columns.items()
        }
    return Piece(columns, misfits.get(end, 0))


def rows_matching(text: pa.Array, pattern: str, hint: str = "") -> NDArray[np.intp]:
    """`hint` is a pattern without anchors that any match contains: all cells are searched for it
    in one go."""
    if hint and not _is(text.buffers()[2] or "", hint):
        return np.empty(0, np.intp)
    return np.array(pc.indices_nonzero(pc.match_substring_regex(text, pattern)), np.intp)
