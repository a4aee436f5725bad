"""The file of a saved model, which docs/format.md describes."""

from __future__ import annotations

import hashlib
import io
import json
import os
import shutil
import uuid
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gramian._fitting.state import Fit, NewerFormat, check_version, fit_of, state_of

_DESCRIPTION = "model.json"
_CHECKSUMS = "SHA256SUMS"


class Saved(NamedTuple):
    """`formula` is what a formula model adds: JSON values and numeric arrays, nested at will."""

    fit: Fit
    formula: dict[str, Any] | None


def write(path: str | os.PathLike[str], fit: Fit, formula: dict[str, Any] | None = None) -> None:
    """Replaces the file in one step, so that a failure leaves the earlier one whole."""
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


def read(path: str | os.PathLike[str]) -> Saved:
    """Runs nothing that the file holds."""
    with open(path, "rb") as file:
        try:
            state = _unpack(file, os.fspath(path))
            return Saved(fit_of(state), state["formula"])
        except (NewerFormat, MemoryError):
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


def _unpack(file: io.BufferedReader, path: str) -> dict[str, Any]:
    with zipfile.ZipFile(file) as archive:
        if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
            raise ValueError("it has compressed members")
        description = json.loads(archive.read(_DESCRIPTION))
        if description["format"] != "gramian":
            raise ValueError(f"its format is {description['format']!r}")
        check_version(description["version"], path)
        checksums = archive.read(_CHECKSUMS).decode().splitlines()

        def fetch(name: str) -> bytes:
            content = archive.read(name)
            if f"{hashlib.sha256(content).hexdigest()}  {name}" not in checksums:
                raise ValueError(f"{name} does not match its checksum")
            return content

        def fetch_array(node: dict[str, Any]) -> Any:
            if list(node) != ["$array"]:
                return node
            return np.lib.format.read_array(io.BytesIO(fetch(node["$array"])), allow_pickle=False)

        return dict(json.loads(fetch(_DESCRIPTION), object_hook=fetch_array))
