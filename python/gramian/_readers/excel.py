"""A sheet of a workbook. fastexcel reads it whole, and it is then taken as the CSV file that it
would be saved as, so that titles, notes and totals are found by the same rules."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial, reduce
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gramian._errors import listed, require
from gramian._readers.csv.file import CsvFile
from gramian._readers.options import ReadOptions, option
from gramian._readers.records import find_column, to_numbers

# fastexcel's names for the errors of a formula, and Excel's.
_ERRORS = {"Div0": "#DIV/0!", "NA": "#N/A", "Name": "#NAME?", "Null": "#NULL!", "Num": "#NUM!"}
_ERRORS |= {"Ref": "#REF!", "Value": "#VALUE!"}


def _load(book: Any, sheet: str | int, dtype: str) -> Any:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype)


def _choose(book: Any, wanted: str | int | None, name: str) -> Any:
    """The sheet of this name or position, with its cells as text; by default the first on show."""
    names = book.sheet_names
    if wanted is None:
        sheets = (_load(book, sheet, "string") for sheet in names)
        return next((s for s in sheets if s.visible == "visible"), None) or _choose(book, 0, name)
    if wanted not in names and str(wanted).isdecimal() and int(wanted) < len(names):
        wanted = names[int(wanted)]
    if str(wanted) not in names:
        raise ValueError(f"{name} has no sheet {wanted!r}, only {listed(names)}")
    return _load(book, str(wanted), "string")


def _as_text(book: Any, sheet: Any, decimal: str) -> tuple[list[pa.Array], bool]:
    """Each column, with numbers to their last digit, ISO dates and durations in days; and whether
    the decimal mark was used."""
    cells, errors = sheet.to_arrow_with_errors()
    typed = cache(lambda dtype: _load(book, sheet.name, dtype).to_arrow())
    columns, has_fractions = [], False
    for j, text in enumerate(cells.columns):
        # As text, fastexcel rounds a number to 9 decimals. As a float, it also reads text.
        numbers = typed("float")[j]
        rounded = pc.match_substring_regex(text, r"^-?(0|[1-9]\d*)(\.\d{0,8}[1-9])?$")
        fractions = pc.and_(rounded, pc.not_equal(numbers, pc.trunc(numbers)))
        if decimal == ",":  # Only a cell that holds a number can be read as true or false.
            fractions = pc.and_(fractions, typed("boolean")[j].is_valid())
        numbers = pc.if_else(fractions, numbers, None)
        dated = pc.match_substring_regex(text, r"^\d{4}-\d\d-\d\d \d\d:").true_count
        # Durations and times of day show as dates just after Excel's first.
        if 0 < dated == pc.match_substring_regex(text, r"^(1899|190[04])-.{5} \d\d:").true_count:
            days = pa.array(to_numbers(typed("duration")[j]), from_pandas=True)
            numbers = pc.coalesce(numbers, days)
        elif 0 < dated == pc.ends_with(text, " 00:00:00").true_count:
            text = pc.replace_substring(text, " 00:00:00", "")
        has_fractions |= numbers.null_count < len(numbers)
        spelled = pc.replace_substring(numbers.cast(pa.string()), ".", decimal)
        columns.append(pc.coalesce(spelled, text))
    faulty = [(*error.position, error.detail) for error in errors.errors] if errors else []
    mended = {j: columns[j].to_pylist() for j in {j for _, j, _ in faulty}}
    for row, j, detail in faulty:
        held = detail.rpartition("(")[2].strip(")'\"")
        mended[j][row] = _ERRORS.get(held, "#ERROR!")
        if "DurationIso" in detail:  # As .ods stores times.
            mended[j][row] = str(pd.Timedelta(held) / pd.Timedelta(days=1)).replace(".", decimal)
            has_fractions = True
    return [pa.array(mended[j]) if j in mended else c for j, c in enumerate(columns)], has_fractions


def _unmerged(columns: list[pa.Array], workbook: bytes, sheet: Any) -> list[pa.Array]:
    """A cell that is merged down a column stands for each of its rows, but is stored in the first.
    fastexcel does not tell which are, so they are looked up, in .xlsx only."""
    if not zipfile.is_zipfile(io.BytesIO(workbook)):
        return columns
    with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return columns
        sheets = ElementTree.XML(archive.read("xl/workbook.xml")).iterfind("{*}sheets/*")
        links = ElementTree.XML(archive.read("xl/_rels/workbook.xml.rels"))
        entry = next(entry for entry in sheets if entry.get("name") == sheet.name)
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        target = next(other.attrib["Target"] for other in links if other.get("Id") == link)
        xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    rows = {column.absolute_index: np.arange(sheet.height) for column in sheet.selected_columns}
    for letters, top, bottom in re.findall(rb'mergeCell ref="([A-Z]+)(\d+):\1(\d+)"', xml):
        j = reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0) - 1
        if j in rows:
            rows[j][int(top) : int(bottom)] = int(top) - 1
    return [column.take(taken) for column, taken in zip(columns, rows.values(), strict=True)]


class Sheet(CsvFile):
    def __init__(self, path: str, name: str, options: ReadOptions) -> None:
        fastexcel = require("fastexcel", "tables")
        workbook = Path(path).read_bytes()
        try:
            book = fastexcel.read_excel(workbook)
            sheet = _choose(book, options.sheet, name)
            columns, has_fractions = _as_text(book, sheet, options.decimal or ".")
        except BaseException as error:  # A damaged .xls makes Rust panic, which is no Exception.
            if not isinstance(error, fastexcel.FastExcelError) and "Panic" not in str(type(error)):
                raise
            cause = str(error).splitlines()[0]
            raise ValueError(f"{name} is damaged, locked or no Excel file: {cause}") from error
        self._other_sheets = [other for other in book.sheet_names if other != sheet.name]
        text = pa.BufferOutputStream()
        table = pa.table(_unmerged(columns, workbook, sheet), names=[""] * len(columns))
        pyarrow.csv.write_csv(table, text, pyarrow.csv.WriteOptions(include_header=False))
        decimal = options.decimal or ("." if has_fractions else None)
        as_csv = replace(options, sep=",", decimal=decimal, encoding=None)
        vars(as_csv)["units"] = options.units  # All files share them.
        name = f"{name}, sheet {sheet.name!r}"
        super().__init__(partial(pa.BufferReader, text.getvalue()), name, as_csv)

    def header(self, expected: Sequence[str]) -> list[str]:
        """If the table is not found, give the cures that a workbook has."""
        try:
            header = super().header(expected)
            for name in expected[:1]:
                find_column(name, header, self.name)
        except ValueError as error:
            problem = re.sub(r"if its separator .*?, and ", "", str(error))
            if others := self._other_sheets:
                problem += f". Or choose one of the sheets {listed(others)}, as in"
                problem += f" {option('sheet', others[0])}"
            raise ValueError(problem) from None
        return header
