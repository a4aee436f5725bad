"""One Parquet file as a source."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from gramian._readers.records import (
    Kind,
    Place,
    Records,
    batch_rows,
    find_column,
    kind_of,
    to_records,
)

# Bytes read ahead for each column. Without a buffer Arrow reads a whole row group at once.
_BUFFER_BYTES = 1 << 18


def _partition_values(path: Path) -> dict[str, pa.Scalar]:
    """The columns that a partitioned data set keeps in its folder names, as in `year=2024/`."""
    values = {}
    for folder in path.parts[:-1]:
        name, equals, text = map(unquote, folder.partition("="))
        if equals:
            whole = text.removeprefix("-").isdecimal()
            null = text == "__HIVE_DEFAULT_PARTITION__"
            values[name] = pa.scalar(None if null else int(text) if whole else text)
    return values


class ParquetFile:
    """Read by Arrow, which hands over a text column's dictionary without expanding it."""

    def __init__(self, path: Path, name: str) -> None:
        self.name = name
        self._path = path
        with self._naming_errors():
            self._schema = pq.read_schema(path)
        self._constants = {
            column: value
            for column, value in _partition_values(path).items()
            if column not in self._schema.names
        }

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{self.name} is damaged or cut short: {error}") from error

    def _stored_name(self, name: str) -> str:
        header = [*self._schema.names, *self._constants]
        return str(header[find_column(name, header, self.name)])

    def header(self, expected: Sequence[str]) -> list[str]:
        stored = [name for name in self._schema.names if not name.startswith("__index_level_")]
        return [*stored, *self._constants]

    def kinds(self, names: Sequence[str]) -> dict[str, Kind | None]:
        types = {column: value.type for column, value in self._constants.items()}
        types.update(zip(self._schema.names, self._schema.types, strict=True))
        return {name: kind_of(name, types[self._stored_name(name)]) for name in names}

    def batches(self, kinds: Mapping[str, Kind], *, every_row: bool) -> Iterator[Records]:
        stored = {name: self._stored_name(name) for name in kinds}
        read = {name: column for name, column in stored.items() if column not in self._constants}
        pandas_columns = (self._schema.pandas_metadata or {}).get("columns", [])
        categorical = {c["name"] for c in pandas_columns if c["pandas_type"] == "categorical"}
        start = 0
        with (
            self._naming_errors(),
            pq.ParquetFile(
                self._path,
                read_dictionary=[column for name, column in read.items() if kinds[name] == "label"],
                buffer_size=_BUFFER_BYTES,
                pre_buffer=False,
            ) as file,
        ):
            columns = list(dict.fromkeys(read.values()))
            for piece in file.iter_batches(batch_rows(len(kinds)), columns=columns):
                arrays = {}
                for name, column in stored.items():
                    if name not in read:
                        array = pa.repeat(self._constants[column], len(piece))
                    elif column in categorical and pa.types.is_dictionary(piece[column].type):
                        array = pa.DictionaryArray.from_arrays(
                            piece[column].indices, piece[column].dictionary, ordered=True
                        )
                    else:
                        array = piece[column]
                    arrays[name] = array
                yield to_records(arrays, kinds, len(piece), Place(self.name, start))
                start += len(piece)
