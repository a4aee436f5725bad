"""Timing, the machine's limit and Markdown tables."""

import functools
import os
import platform
import subprocess
import tempfile
import time
from pathlib import Path

from gramian import _core

# A contender's threads may spin for a while after it returns.
PAUSE = 0.25


def best_time(call, runs=5, seconds=1.0, pause=PAUSE):
    """The least time of one call, in seconds: of `runs` runs, or as many as fit in `seconds`.

    Short calls are repeated within a run, so that the clock does not matter.
    """
    time.sleep(pause)
    start = time.perf_counter()
    call()
    first = time.perf_counter() - start
    if first > seconds:
        return first
    repeats = max(1, int(0.01 / first))
    best = first
    for _ in range(runs):
        began = time.perf_counter()
        for _ in range(repeats):
            call()
        best = min(best, (time.perf_counter() - began) / repeats)
        if time.perf_counter() - start > seconds:
            break
    return best


def run_cpp(name, options, *arguments):
    """Compiles a program of this folder, and returns what it prints."""
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "program"), Path(__file__).with_name(name)
        command = [os.environ.get("CXX", "c++"), "-O3", "-std=c++17", "-pthread", source]
        subprocess.run([*command, *options, "-o", program], check=True)
        return subprocess.check_output([program, *arguments])


@functools.cache
def peaks():
    """Bytes read and double-precision operations a second, on all usable threads."""
    options = ["-march=native", "-ffp-contract=fast"]
    printed = run_cpp("limit.cpp", options, str(_core.default_threads()))
    bandwidth, flops = map(float, printed.split())
    return bandwidth, flops


def limit(X, y):
    """The least time in which this machine can read X and y, or form the Gram matrix."""
    bandwidth, flops = peaks()
    rows, cols = X.shape
    return max((X.nbytes + y.nbytes) / bandwidth, rows * cols * (cols + 1) / flops)


def machine():
    bandwidth, flops = peaks()
    return (
        f"{platform.system()} {platform.machine()}, {_core.default_threads()} threads, "
        f"kernel {_core.kernel()}, {bandwidth / 1e9:.0f} GB/s, {flops / 1e9:.0f} GFLOP/s"
    )


def duration(seconds):
    if seconds == float("inf"):
        return "no answer"
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size or unit == "µs":
            value = seconds / size
            return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"


def times(ratio):
    return f"{ratio:.{0 if ratio >= 100 else 1 if ratio >= 3 else 2}f}×"


def table(title, *columns):
    """Prints a table's heading, and returns a function that prints one row."""

    def row(*cells):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)

    print(f"\n### {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")
    return row
