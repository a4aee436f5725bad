"""The AVX2 kernels, beside peers that are held to AVX2 too."""

import os
import subprocess
import sys
from argparse import Namespace

from bench_fit import rows_for
from gramian import _core
from harness import duration, table, times
from peers import problem, race

# Each library reads its variable as it loads, so the race runs in a process of its own.
HELD_TO_AVX2 = {
    "GRAMIAN_KERNEL": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def run(options):
    if "avx2" in _core.available_kernels():
        command = [sys.executable, __file__, str(options.seed), str(int(options.quick))]
        subprocess.run(command, env=os.environ | HELD_TO_AVX2, check=True)


if __name__ == "__main__":
    options = Namespace(seed=int(sys.argv[1]), quick=sys.argv[2] == "1")
    row = table("On AVX2", "rows × columns", "gramian", "fastest peer", "speed-up")
    for cols in (16,) if options.quick else (1, 5, 16, 33, 64):
        X, y = problem(rows_for(cols, options), cols, options.seed)
        ours, theirs = race(X, y)
        name = min(theirs, key=theirs.get)
        peer = f"{name}, {duration(theirs[name])}"
        row(f"{len(X):,} × {cols}", duration(ours), peer, times(theirs[name] / ours))
