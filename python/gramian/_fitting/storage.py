"""The file of a saved model, which docs/format.md describes."""

from __future__ import annotations

import hashlib
import io
import json
import math
import os
import shutil
import uuid
import zipfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gramian._fitting.migrations import NewerFormat, Stored, check_version
from gramian._fitting.state import Fit, state_of

_DESCRIPTION = "model.json"
_CHECKSUMS = "SHA256SUMS"


def check_replaceable(path: str | os.PathLike[str]) -> None:
    """Refuses to save where anything would be lost but a model."""
    if not os.path.exists(path) or os.path.isdir(path):  # No file can replace a folder.
        return
    if not os.path.isfile(path) or (os.path.getsize(path) and not _holds_model(path)):
        raise ValueError(
            f"{os.fspath(path)} exists and is not a gramian model, so it is not replaced; "
            "choose another name, or remove it first"
        )


def _holds_model(path: str | os.PathLike[str]) -> bool:
    """Of any version, and with no other file added to its archive."""
    try:
        with zipfile.ZipFile(path) as archive:
            _describe(archive)
            listed = archive.read(_CHECKSUMS).decode().split()
            return set(archive.namelist()) <= {_CHECKSUMS, *listed}
    except PermissionError:
        raise
    except Exception:
        return False


def write(path: str | os.PathLike[str], fit: Fit, formula: Stored | None = None) -> None:
    """Replaces the file in one step, so that a failure leaves the earlier one whole.

    `formula` is what a formula model adds: JSON values and numeric arrays, nested at will.
    """
    check_replaceable(path)
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".gramian-{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            _pack(file, {"format": "gramian", **state_of(fit), "formula": formula})
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str], build: Callable[[Stored], Any]) -> Any:
    """What `build` makes of the file's state; its errors name the file too. Runs no stored code."""
    with open(path, "rb") as file:
        try:
            return build(_unpack(file, os.fspath(path)))
        except (NewerFormat, MemoryError, ImportError):
            raise
        except Exception as error:  # Damage surfaces as almost any error of zipfile, json or NumPy.
            raise ValueError(
                f"{os.fspath(path)} is not a gramian model, or is truncated or altered: {error}"
            ) from error


def _pack(file: io.BufferedWriter, state: dict[str, Any]) -> None:
    checksums: dict[str, str] = {}
    with zipfile.ZipFile(file, "w") as archive:

        def store(name: str, content: bytes) -> None:
            # A ZipInfo carries no date, so equal models give equal files.
            archive.writestr(zipfile.ZipInfo(name), content)
            checksums[name] = hashlib.sha256(content).hexdigest()

        def store_array(array: Any) -> dict[str, str]:
            name, content = f"{len(checksums)}.npy", io.BytesIO()
            np.save(content, array, allow_pickle=False)
            store(name, content.getvalue())
            return {"$array": name}

        store(_DESCRIPTION, json.dumps(state, default=store_array, indent=1).encode())
        store(_CHECKSUMS, "".join(f"{sha}  {name}\n" for name, sha in checksums.items()).encode())


def _describe(archive: zipfile.ZipFile) -> Any:
    # A compressed member could grow without bound.
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise ValueError("it has compressed members")
    description = json.loads(archive.read(_DESCRIPTION))
    if description["format"] != "gramian":
        raise ValueError(f"its format is {description['format']!r}")
    return description


def _unpack(file: io.BufferedReader, path: str) -> Stored:
    with zipfile.ZipFile(file) as archive:
        check_version(_describe(archive)["version"], path)
        checksums = archive.read(_CHECKSUMS).decode().splitlines()

        def fetch(name: str) -> bytes:
            content = archive.read(name)
            if f"{hashlib.sha256(content).hexdigest()}  {name}" not in checksums:
                raise ValueError(f"{name} does not match its checksum")
            return content

        array = cache(lambda name: _array(fetch(name), name))

        def with_arrays(node: Stored) -> Any:
            return array(node["$array"]) if list(node) == ["$array"] else node

        return dict(json.loads(fetch(_DESCRIPTION), object_hook=with_arrays))


def _array(content: bytes, name: str) -> Any:
    """Views the bytes in place, where `np.load` would first allocate what the header claims."""
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, by_column, dtype = np.lib.format.read_array_header_1_0(stream)
    data = memoryview(content)[stream.tell() :]
    if dtype.kind not in "fiub" or math.prod(shape) * dtype.itemsize != len(data):
        raise ValueError(f"{name} does not hold numbers of the shape {shape}")
    return np.frombuffer(data, dtype).reshape(shape, order="F" if by_column else "C")
