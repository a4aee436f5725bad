"""NIST's Statistical Reference Datasets for linear least squares, from ../shared/nist."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

FOLDER = Path(os.environ.get("GRAMIAN_NIST", Path(__file__).parents[3] / "shared" / "nist"))
NAMES = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NAMES += [f"Wampler{number}" for number in range(1, 6)]
HEADER_LINES = 60

needed = pytest.mark.skipif(
    not FOLDER.is_dir(), reason=f"NIST's data is not in {FOLDER}; GRAMIAN_NIST can name its folder"
)


class Dataset(NamedTuple):
    """`theta`, `std_err` and `sigma` are the certified values, the intercept's first."""

    X: np.ndarray
    y: np.ndarray
    intercept: bool
    theta: np.ndarray
    std_err: np.ndarray
    sigma: float


def load(name):
    lines = (FOLDER / f"{name}.dat").read_text().splitlines()
    header = "\n".join(lines[:HEADER_LINES])
    certified = np.array(re.findall(r"^ +B(\d+) +(\S+) +(\S+) *$", header, re.M), dtype=float)
    sigma = float(re.search(r"Residual\s+Standard Deviation +(\S+)", header)[1])
    data = np.loadtxt(lines[HEADER_LINES:])
    y, X = data[:, 0], data[:, 1:]
    if X.shape[1] == 1:
        X = np.vander(X[:, 0], int(certified[-1, 0]) + 1, increasing=True)[:, 1:]
    return Dataset(X, y, bool(certified[0, 0] == 0), certified[:, 1], certified[:, 2], sigma)
