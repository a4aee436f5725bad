"""From a CSV file's bytes, in UTF-8, to Arrow columns, a chunk at a time."""

from __future__ import annotations

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from gramian._readers.csv.layout import TableShape, split

Columns: TypeAlias = dict[int, pa.Array]

# A shorter last chunk joins the one before it, so that the notes below a table stay together.
_MIN_CHUNK = 1 << 16
# A quoted cell that goes on for more bytes than this is taken to be left open.
_MAX_CELL = 1 << 26
_SLICE = 1 << 19
_CR, _LF = b"\r\n"


def _as_string(data: Any) -> pa.Array:
    bounds = pa.py_buffer(np.array([0, len(data)], np.int64))
    return pa.LargeStringArray.from_buffers(1, bounds, pa.py_buffer(data))


def _is_closed(data: bytes, sep: str) -> bool:
    """Whether text ends outside a quoted cell. Arrow reads on from a stray quote to the next, and
    loses the rows between. So a cell of several lines must be quoted properly."""
    end = rf"\x{{{ord(sep):x}}}\n"
    cell = rf'(?:[^"{end}][^{end}]*|"(?:[^"]|"")*"[ \r]*|"(?:[^"\n]|"")*"[^"{end}][^{end}]*)?'
    return bool(len(rows_matching(_as_string(data), f"^(?:{cell}[{end}])*{cell}$")))


def _quote_error(data: bytes, sep: str) -> csv.Error:
    odd = (line for line in data.splitlines() if line.count(b'"') % 2 and not _is_closed(line, sep))
    line = next(odd, b"").decode(errors="replace")
    return csv.Error(f"a quote that is not closed, as in the line {line[:80]!r}")


def _end_of_rows(data: bytes, end: int, sep: str) -> int:
    """The last line end, up to `end`, that is not in a quoted cell."""
    # No cell is open after a single quote that cannot start one, so the text above is not needed.
    last_closing = re.compile(rb'(?s).*[^%b\n"]"(?!")' % re.escape(sep.encode())).match
    while (quote := data.rfind(b'"', 0, end)) >= 0:
        closing = last_closing(data, max(quote - _MIN_CHUNK, 0), quote + 1)
        if _is_closed(data[closing.end() if closing else 0 : end], sep):
            break
        quotes = 0
        while end and not quotes % 2:  # Up to the line that opens it.
            start = data.rfind(b"\n", 0, end - 1) + 1
            quotes, end = data.count(b'"', start, end), start
    return end


def _byte_pairs(data: bytes) -> Iterator[tuple[NDArray[np.uint8], NDArray[np.uint8]]]:
    """Each byte but the last, and the one after it, in slices that stay in the CPU's cache."""
    codes = np.frombuffer(data, np.uint8)
    return (
        (codes[:-1][i : i + _SLICE], codes[1:][i : i + _SLICE])
        for i in range(0, len(codes), _SLICE)
    )


def _with_line_feeds(data: bytes) -> bytes:
    """A carriage return that stands alone ends a line too."""
    if b"\r" in data and any(((a == _CR) > (b == _LF)).any() for a, b in _byte_pairs(data)):
        return re.sub(rb"\r(?=[^\n])", b"\n", data)
    return data


def _blocks(file: pa.NativeFile, size: int) -> Iterator[bytes]:
    """Most end with a line, which spares `chunks` two copies."""
    rest = b""
    while block := file.read_buffer(size):
        last = block[-_MIN_CHUNK:].to_pybytes().rpartition(b"\n")[2]
        yield b"".join([rest, block[: len(block) - len(last)]])
        rest = last
    yield rest


def chunks(file: pa.NativeFile, size: int, shape: TableShape) -> Iterator[tuple[bytes, bool]]:
    """The table in whole rows, about `size` bytes at a time, and whether they are the last."""
    ready, rest, skip = b"", b"", shape.skip
    for block in _blocks(file, size):
        *above, data = _with_line_feeds(rest + block).split(b"\n", skip)
        skip -= len(above)
        end = _end_of_rows(data, data.rfind(b"\n") + 1, shape.sep)
        if ready and end >= _MIN_CHUNK:
            yield ready, False
            ready = b""
        ready, rest = ready + data[:end], data[end:]
        if len(rest) > _MAX_CELL:
            raise _quote_error(rest, shape.sep)
    if '"' in rest.decode() and not _is_closed(rest, shape.sep):
        raise _quote_error(rest, shape.sep)
    yield ready + (b"" if skip else rest), True


def split_chunk(
    data: bytes,
    shape: TableShape,
    positions: Sequence[int],
    plain: Collection[int],
    *,
    blanks: bool,
) -> tuple[Columns, int]:
    """The columns at these positions, up to the first line that does not fit the header, and the
    number of cells in that line, or 0. With `blanks`, an empty line is a row of empty cells.

    The `plain` columns come as numbers if Arrow can read them so, and all else as text."""
    try:
        _as_string(data).validate(full=True)
    except pa.ArrowInvalid as error:
        raise UnicodeError from error
    odd: dict[int, list[str]] = {}
    data, blanks = data or b"\n", blanks and bool(data)

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd[row.number - 1] = next(split([row.text], shape.sep), [row.text])
        return "skip"

    sep = shape.sep if shape.sep.isascii() else "\x1f"  # Arrow splits at one byte.
    beyond = range(len(shape.header), shape.width)
    wanted = [*positions, *beyond]

    def read(numbers: Collection[int]) -> Columns:
        types = {str(i): pa.float64() if i in numbers else pa.string() for i in wanted}
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data if sep == shape.sep else data.replace(shape.sep.encode(), b"\x1f")),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=len(data) + 1,
                column_names=list(map(str, range(shape.width))),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=sep,
                ignore_empty_lines=not blanks,
                invalid_row_handler=None if numbers else set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=list(types),
                column_types=types,
                null_values=shape.marks,
                decimal_point=shape.decimal or "\x1f",  # Only whole numbers while it is unknown.
                check_utf8=False,
            ),
        )
        whole = (c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns)
        return dict(zip(wanted, whole, strict=True))

    columns: Columns = {}
    with suppress(pa.ArrowInvalid):
        columns = read(plain) if plain else {}
    if columns and empty(columns.values()).any():  # As numbers, NA and an empty cell are alike.
        has_blanks = len(rows_matching(_as_string(data), r"(?m)^[^\w\n]*(\n|[^\w\n]\z)"))
        columns = {} if has_blanks else columns | {i: columns[i].fill_null(np.nan) for i in plain}
    columns = columns or read(())
    count = len(columns[0]) + len(odd)
    if b'"' in data:  # Only a cell of several lines can hide rows.
        breaks = sum(np.count_nonzero(codes == _LF) for codes, _ in _byte_pairs(data))
        if count <= breaks and not _is_closed(data, shape.sep):
            raise _quote_error(data, shape.sep)
    filled = {line: cells for line, cells in odd.items() if "".join(cells).strip()}
    misfits = {line: len(cells) for line, cells in filled.items() if not shape.fits(cells)}
    extra = [row for i in beyond for row in rows_matching(columns.pop(i), r"\S", r"\S")[:1]]
    if odd or extra:  # Put those lines back in their places.
        lines, kept = np.delete(np.arange(count), list(odd)), odd if blanks else filled
        misfits |= dict.fromkeys(lines[extra], shape.width)
        lines = np.append(lines, list(kept))
        order = np.argsort(lines, kind="stable")[: np.sum(lines < min(misfits, default=count))]
        for i, column in columns.items():
            cells = pa.array(["".join(row[i : i + 1]).strip() for row in kept.values()], "string")
            columns[i] = pa.concat_arrays([column, cells]).take(order)
    if sep != " " and f'{shape.sep} "'.encode() in data[:_MIN_CHUNK]:
        for i, column in columns.items():  # Arrow sees no quote after a space.
            if column.type == pa.string():
                columns[i] = pc.replace_substring_regex(column, '^ +"(.*)" *$', r"\1")
    return columns, misfits[min(misfits)] if misfits else 0


def empty(columns: Iterable[pa.Array]) -> NDArray[np.bool_]:
    """Which lines have nothing in any of these columns."""
    lines: Any = np.True_
    for column in columns:
        is_text = column.type == pa.string()
        gaps = np.asarray(pc.binary_length(column)) == 0 if is_text else column.is_null()
        if not (lines := np.asarray(gaps) & lines).any():
            break
    return np.asarray(lines)


def rows_matching(text: pa.Array, pattern: str, hint: str = "") -> NDArray[np.intp]:
    """Numbers match nothing. `hint` is a pattern without anchors that any match
    contains: all cells are searched for it in one go."""
    if text.type == pa.float64() or (
        hint and not len(rows_matching(_as_string(text.buffers()[2] or b""), hint))
    ):
        return np.empty(0, np.intp)
    return np.array(pc.indices_nonzero(pc.match_substring_regex(text, pattern)), np.intp)
