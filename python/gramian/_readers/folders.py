"""The files that paths, globs and folders stand for, and the columns in their folders' names."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import unquote

import pyarrow as pa

from gramian._readers.records import fold

# What Spark and pyarrow leave out, and what editors, browsers and copies leave behind.
# Dask's 0.part, 1.part and so on are finished.
_HIDDEN = re.compile(
    r"\..*|_[^=]*|~\$.*|.*(~|_\$folder\$|\._COPYING_)"
    r"|(?!\d+\.part$).*\.(tmp|temp|part|partial|crdownload|inprogress|crc|bak|orig)",
    re.IGNORECASE,
)
# These folders hold replaced and deleted rows too, which only a table's log tells from the rest.
_VERSIONED = {
    "_delta_log": "a Delta table; pass polars.scan_delta(folder)",
    "metadata/*.metadata.json*": "an Iceberg table; pass polars.scan_iceberg(table)",
    "_spark_metadata": "the output of a Spark stream; pass a frame that Spark read, as toArrow()",
    ".hoodie": "a Hudi table; read it with Hudi and pass the frame",
}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Found:
    path: str
    base: str
    """The folder that was given or, for a glob or a file, the last that is spelled out."""
    named: bool
    """Whether the file was asked for, by its name or by a glob that ends in a suffix."""


def _is_left_out(path: str, base: str) -> bool:
    """By its names below `base`. A partition's value may end in anything: `sensor=a.temp`."""
    *folders, name = _parts(path[len(base) :])
    plain = [folder for folder in folders if not re.match(r"[^.=][^=]*=", folder)]
    return any(map(_HIDDEN.fullmatch, [*plain, name]))


def _in_folder(folder: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    """Every entry that is no folder. Broken links too, which pyarrow.dataset passes over in
    silence: they stand for data that is not there. A link to a folder `above` is not followed."""
    if (real := os.path.realpath(folder)) not in above:
        for entry in list(os.scandir(folder)):
            if not entry.is_dir():
                yield entry.path
            elif not _is_left_out(entry.name + "/", ""):
                yield from _in_folder(entry.path, (*above, real))


def _parts(path: str) -> list[str]:
    return path.replace(os.sep, "/").split("/")


def _check_unversioned(paths: Sequence[str]) -> None:
    seen = set()
    for folder in map(os.path.abspath, {os.path.dirname(path) for path in paths}):
        while folder not in seen:
            seen.add(folder)
            for mark, table in _VERSIONED.items():
                if glob.glob(os.path.join(glob.escape(folder), mark)):
                    raise ValueError(f"{folder} is {table}, since not all of its files are current")
            folder = os.path.dirname(folder)


def _expand(pattern: str) -> Iterator[Found]:
    pattern = os.path.expanduser(pattern)
    if pattern == "-" or (os.path.exists(pattern) and not os.path.isdir(pattern)):
        yield Found(pattern, os.path.dirname(pattern), named=True)
        return
    if re.match(r"\w{2,}://", pattern):
        raise FileNotFoundError(f"{pattern} is an address, and only local files are read")
    base, matches = pattern, [pattern]
    if not os.path.isdir(pattern):
        matches = glob.glob(pattern, recursive=True)
        while re.search(r"[*?[]", base):
            base = os.path.dirname(base)
    # A glob such as _*.csv or *.tmp asks for what would be left out.
    asked = _is_left_out(pattern, base)
    suffixed = base != pattern and bool(re.search(r"\.\w+$", pattern))
    found = {}
    for match in matches:
        inside = os.path.isdir(match)
        if not asked and _is_left_out(match + "/" * inside, base):
            continue
        for path in _in_folder(match) if inside else [match]:
            if not (inside and _HIDDEN.fullmatch(os.path.basename(path))):
                found[path] = Found(path, base, named=suffixed and not inside)
    if not found:
        problem = f"the folder {pattern} holds no data file"
        raise FileNotFoundError(problem if os.path.isdir(pattern) else f"no file matches {pattern}")
    _check_unversioned(list(found))
    yield from map(found.get, sorted(found))


def find_files(patterns: Sequence[str]) -> list[Found]:
    """In the order given, and each once however many links or patterns lead to it."""
    real_folder = lru_cache(None)(os.path.realpath)
    files: dict[str, Found] = {}
    for file in (file for pattern in patterns for file in _expand(pattern)):
        folder, name = os.path.split(file.path)
        linked = os.path.islink(file.path)
        real = os.path.realpath(file.path) if linked else os.path.join(real_folder(folder), name)
        # Of `latest/a.csv` and `year=2024/a.csv`, the second says more.
        if real not in files or file.path.count("=") > files[real].path.count("="):
            files[real] = file
    return list(files.values())


def _keys(folder: str) -> dict[str, str | None]:
    pairs = (part.split("=", 1) for part in _parts(folder) if "=" in part)
    return {unquote(k): None if v == _NULL_PARTITION else unquote(v) for k, v in pairs}


def _typed(text: pa.Array) -> pa.Array:
    """In the first type that fits all values and keeps them apart, as it must 01 and 1."""
    for dtype in (pa.int64(), pa.float64(), pa.date32(), pa.timestamp("us"), pa.bool_()):
        try:
            values = text.cast(dtype)
        except pa.ArrowInvalid:
            continue
        return values if len(values.unique()) == len(text.unique()) else text
    return text


class Partitions:
    """The columns that a data set keeps in its folders' names, as in `year=2024/`."""

    def __init__(self, files: Sequence[Found]) -> None:
        names: dict[str, str] = {}  # `Year=` and `year=` are one column, as in files.
        self.keys = [
            {names.setdefault(fold(k), k): v for k, v in _keys(os.path.dirname(file.path)).items()}
            for file in files
        ]
        """Each file's own, as text."""
        text = {n: [keys.get(n) for keys in self.keys] for n in names.values()}
        self.table = pa.table({n: _typed(pa.array(v, pa.string())) for n, v in text.items()})
        """A row for each file."""
        root = os.path.commonpath([os.path.abspath(base) for base in {file.base for file in files}])
        below = _keys(os.path.abspath(os.path.dirname(files[0].path))[len(root) :])
        self.above = _keys(root).keys() - below.keys()
        """Those that the given folder is itself a part of, which `.` leaves out."""
