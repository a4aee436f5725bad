"""Results as text, CSV, JSON and pictures."""

from __future__ import annotations

import io
import json
import math
import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from gramian._data.design import Floats
from gramian._errors import require
from gramian._models.groups import GroupFits
from gramian._text import Table, plain, printable

# What a spreadsheet would run. Text that has its own ' gets one more, so that keys stay distinct.
_FORMULA = re.compile(r"'*([\t\r]|\s*[-+=@－＋＝＠])")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
# Spreadsheets split at semicolons and tabs too, and some readers end lines at other characters.
_SEPARATORS = re.compile(r'[,;"\x00-\x1f\x85\u2028\u2029]')
# Bounds the memory of a table's text.
_ROWS_AT_ONCE = 100_000

_STATISTICS = (
    *("target", "cov_type", "clusters", "cluster_names", "lags", "level", "n", "n_dropped"),
    *("df_resid", "sigma", "r2"),
    *("adj_r2", "f_value", "f_p_value", "log_likelihood", "aic", "bic", "aliased", "notes"),
    *("absorbed", "n_singletons", "within_r2"),
    *("first_stage", "endogeneity", "overidentification"),
    *("names", "coef", "std_err", "t", "p_value"),
)
# How matplotlib's files begin: PNG, SVG, PDF, PostScript, PGF, JPEG, TIFF, WebP and GIF.
_PICTURES = (
    *(b"\x89PNG", b"<?xml", b"<svg", b"%PDF", b"%!PS", b"%% Creator"),
    *(b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"RIFF", b"GIF8"),
)


def check_picture(path: Path) -> None:
    """Refuses to draw in an unknown format, or over anything but a picture. Judging a file by its
    content protects an input however it is reached: by a glob, a link or standard input."""
    formats = require("matplotlib.backend_bases", "plot").FigureCanvasBase.filetypes
    if path.suffix[1:].lower() not in formats:
        raise ValueError(f"cannot draw {path}; end its name in .png, .svg or .pdf")
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(16)
        if start and not start.startswith(_PICTURES):
            raise ValueError(
                f"{path} exists and is not a picture, so it is not replaced; "
                "choose another name, or remove it first"
            )


def _plain(value: Any) -> Any:
    """As JSON can hold it: with null for what is not finite."""
    value = value.tolist() if hasattr(value, "tolist") else value
    value = value._asdict() if hasattr(value, "_asdict") else value
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _print_json(value: Any) -> None:
    print(json.dumps(_plain(value), indent=2, default=str))


def print_summaries(models: Sequence[Any], options: Namespace) -> None:
    summaries = []
    for model in models:
        found = model.summary(level=options.level)
        summaries += [(model, each) for each in (found if isinstance(found, list) else [found])]
    if options.json:
        reports = [
            {
                "formula": getattr(model, "formula", None),
                **{name: getattr(summary, name) for name in _STATISTICS},
                "conf_int": summary.conf_int(),
            }
            for model, summary in summaries
        ]
        _print_json(reports if len(reports) > 1 else reports[0])
    elif options.format == "csv" and len(summaries) > 1:
        frames = [summary.to_frame() for _, summary in summaries]
        keys = [summary.target for _, summary in summaries]
        joined = require("pandas", "tables").concat(frames, keys=keys, names=["target", "name"])
        _print_frame(joined.reset_index())
    else:
        for k, (_, summary) in enumerate(summaries):
            print(end="\n" * (k > 0))
            print_table(summary, options)


def print_table(result: Any, options: Namespace) -> None:
    """Of a summary or a comparison."""
    if options.format == "csv":
        frame = result.to_frame()
        _print_frame(
            frame.reset_index(
                names=[name or "name" for name in frame.index.names], allow_duplicates=True
            )
        )
    else:
        print(getattr(result._table(), options.format or "text")())


def _cell(value: Any) -> str:
    """One CSV cell. Python's writer would leave a carriage return, and so a new row, unquoted."""
    text = str(value)
    if isinstance(value, str) and _FORMULA.match(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _SEPARATORS.search(text) else text


def _cells(column: Any) -> list[str]:
    text = column.astype(str) if column.dtype.kind in "fiubmM" else column.map(_cell).astype(object)
    return list(text.mask(column.isna(), "NaN"))


def _print_csv(rows: Iterable[Iterable[str]]) -> None:
    if sys.stdout.isatty():
        rows = (map(printable, row) for row in rows)
    sys.stdout.writelines(",".join(row) + "\n" for row in rows)


def print_groups(fits: GroupFits, options: Namespace) -> None:
    frame = fits.to_frame()
    if options.json:
        _print_json(frame.to_dict("records"))
    elif options.format in (None, "csv"):
        _print_frame(frame)
    else:
        keys, rows = frame.columns.get_loc("coef"), frame.itertuples(index=False)
        cells = [
            [plain(v) if j >= keys and isinstance(v, float) else str(v) for j, v in enumerate(row)]
            for row in rows
        ]
        print(getattr(Table("", [[list(map(str, frame.columns))], cells], []), options.format)())


def _print_frame(frame: Any) -> None:
    _print_csv([map(_cell, frame.columns)])
    for first in range(0, len(frame), _ROWS_AT_ONCE):
        rows = frame.iloc[first : first + _ROWS_AT_ONCE]
        _print_csv(zip(*(_cells(column) for _, column in rows.items()), strict=True))


def _kept_cell(value: Any) -> str:
    """A number that a file held as text is no formula, whatever its sign."""
    return "" if value is None else str(value) if _NUMBER.fullmatch(str(value)) else _cell(value)


def print_rows(
    header: Sequence[str],
    pieces: Iterator[Floats],
    kept: Iterator[tuple[Any, ...]] | None,
    options: Namespace,
) -> None:
    """As CSV, or as one JSON object a line, each row after its `kept` values. Nothing is printed
    before the first rows are good."""
    import pyarrow as pa
    import pyarrow.csv

    pairs = ((piece, list(islice(kept, len(piece))) if kept else []) for piece in pieces)
    first = list(islice(pairs, 1))
    if not options.json:
        _print_csv([map(_cell, header)])
    for piece, leading in chain(first, pairs):
        if options.json:
            for own, row in zip(leading or [()] * len(piece), _plain(piece), strict=True):
                print(json.dumps(dict(zip(header, [*own, *row], strict=True)), default=str))
            continue
        text, bare = io.BytesIO(), pyarrow.csv.WriteOptions(include_header=False)
        pyarrow.csv.write_csv(pa.table(list(piece.T), names=header[-piece.shape[1] :]), text, bare)
        numbers = text.getvalue().decode().replace("nan", "NaN")
        if leading:
            rows = zip(leading, numbers.splitlines(), strict=True)
            _print_csv([*map(_kept_cell, own), line] for own, line in rows)
        else:
            sys.stdout.write(numbers)
