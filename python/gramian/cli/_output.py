"""Results as text, CSV and JSON."""

from __future__ import annotations

import csv
import io
import json
import math
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from gramian._data.design import Floats
from gramian._models.groups import GroupFits

_STATISTICS = (
    *("target", "cov_type", "clusters", "level", "n", "n_dropped", "df_resid", "sigma", "r2"),
    *("adj_r2", "f_value", "f_p_value", "log_likelihood", "aic", "bic", "aliased", "notes"),
    *("names", "coef", "std_err", "t", "p_value"),
)


def _plain(value: Any) -> Any:
    """As JSON can hold it: with null for what is not finite."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _print_json(value: Any) -> None:
    print(json.dumps(_plain(value), indent=2, default=str))


def print_summary(model: Any, options: Namespace) -> None:
    found = model.summary(level=options.level)
    if not options.json:
        print(found)
        return
    reports = [
        {
            "formula": getattr(model, "formula", None),
            **{name: getattr(summary, name) for name in _STATISTICS},
            "conf_int": summary.conf_int(),
        }
        for summary in (found if isinstance(found, list) else [found])
    ]
    _print_json(reports if isinstance(found, list) else reports[0])


def _as_text(cell: Any) -> Any:
    """Keep a spreadsheet from running a key or a term's name as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


def print_groups(fits: GroupFits, options: Namespace) -> None:
    frame = fits.to_frame()
    if options.json:
        _print_json(frame.to_dict("records"))
        return
    for name in frame.columns[: len(fits.key_names) + 1]:
        frame[name] = frame[name].map(_as_text)
    frame.rename(columns=_as_text).to_csv(
        sys.stdout, index=False, na_rep="NaN", lineterminator="\n"
    )


def print_rows(header: Sequence[str], pieces: Iterator[Floats], options: Namespace) -> None:
    """As CSV, or as one JSON object a line. Nothing is printed before the first rows are good."""
    import pyarrow as pa
    import pyarrow.csv

    first = list(islice(pieces, 1))
    if not options.json:
        csv.writer(sys.stdout, lineterminator="\n").writerow(header)
    for piece in chain(first, pieces):
        if options.json:
            rows = (dict(zip(header, row, strict=True)) for row in _plain(piece))
            sys.stdout.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            text, bare = io.BytesIO(), pyarrow.csv.WriteOptions(include_header=False)
            pyarrow.csv.write_csv(pa.table(list(piece.T), names=header), text, bare)
            sys.stdout.write(text.getvalue().decode().replace("nan", "NaN"))
