"""Absorbed effects from a pandas frame, beside fereg and pyfixest, and from a Parquet file."""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import gramian
from harness import best_time, duration, table, times

YEARS, WORKERS_A_FIRM = 10, 23
THREE = "worker + firm + year"
DESIGNS = {
    "one effect": ("random", "worker"),
    "two effects": ("random", "worker + firm"),
    "random firms": ("random", THREE),
    "the same, shuffled": ("shuffled", THREE),
    "a ring": ("ring", THREE),
    "2% move": ("movers", THREE),
}
# pyfixest takes minutes on more.
PYFIXEST_ROWS = 1_000_000

FROM_FILE = """
import sys, time, gramian
start = time.perf_counter()
gramian.ols(sys.argv[1], sys.argv[2], progress=False).summary()
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.perf_counter() - start, peak.split()[1])
"""


def panel(rng, kind, rows, regressors):
    workers = rows // YEARS
    firms = max(2, workers // WORKERS_A_FIRM)
    worker, year = np.divmod(np.arange(rows), YEARS)
    if kind == "ring":
        firm = np.arange(rows) % firms
    elif kind == "movers":  # One move in ten goes anywhere, and the others at most five firms on.
        far = rng.random(rows) < 0.1
        steps = np.where(far, rng.integers(0, firms, rows), rng.integers(-5, 6, rows))
        steps = (steps * (rng.random(rows) < 0.02)).reshape(workers, YEARS)
        steps[:, 0] = rng.integers(0, firms, workers)
        firm = steps.cumsum(axis=1).ravel() % firms
    else:
        firm = rng.integers(0, firms, rows)
    effects = rng.normal(size=workers)[worker] + rng.normal(size=firms)[firm] + year / YEARS
    columns = {f"x{j}": rng.normal(size=rows) + effects / 2 for j in range(regressors)}
    columns["y"] = columns["x0"] + effects + rng.normal(size=rows)
    columns |= {"worker": worker, "firm": firm, "year": year}
    order = rng.permutation(rows) if kind == "shuffled" else slice(None)
    return pd.DataFrame({name: values[order] for name, values in columns.items()})


def formula(regressors, effects):
    return f"y ~ {' + '.join(f'x{j}' for j in range(regressors))} | {effects}"


def race(text, frame, cluster, peer, **options):
    """Our time and the peer's, once their answers agree."""
    vcov = {"CRV1": cluster} if cluster else "iid"

    def ours():
        return gramian.ols(text, frame, cluster=cluster, progress=False).summary()

    def theirs():
        return peer.feols(text, frame, vcov=vcov, **options)

    found, expected = ours(), theirs()
    np.testing.assert_allclose(found.coef, expected.coef(), atol=1e-6)
    np.testing.assert_allclose(found.std_err, expected.se(), rtol=1e-2)  # Components change K.
    return [best_time(call, runs=2, seconds=3, pause=0.02) for call in (ours, theirs)]


def run(options):
    import fereg

    warnings.simplefilter("ignore")
    rng = np.random.default_rng(options.seed)
    sizes = [(1000, 1), (10**6, 1), (10**6, 10)]
    sizes += [] if options.quick else [(10**7, 1), (10**7, 10)]
    heading = ("gramian", "fereg", "ratio")
    row = table(
        "Absorbed effects", "design", "rows × regressors", *heading, "clustered", *heading[1:]
    )
    for rows, regressors in sizes:
        for name, (kind, effects) in DESIGNS.items():
            frame, cells = panel(rng, kind, rows, regressors), []
            for cluster in (None, "worker"):
                ours, theirs = race(formula(regressors, effects), frame, cluster, fereg)
                cells += [duration(ours), duration(theirs), times(theirs / ours)]
            row(name, f"{rows:,} × {regressors}", *cells)

    if options.quick:
        return
    import pyfixest

    row = table("Beside pyfixest, with its LSMR solver", "design", "gramian", "pyfixest", "ratio")
    for name, (kind, effects) in DESIGNS.items():
        frame, lsmr = panel(rng, kind, PYFIXEST_ROWS, 1), pyfixest.LsmrDemeaner()
        ours, theirs = race(formula(1, effects), frame, None, pyfixest, demeaner=lsmr)
        row(name, duration(ours), duration(theirs), times(theirs / ours))

    row = table("10 regressors from Parquet", "design", "rows", "time", "peak memory")
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("random", "shuffled") if sys.platform == "linux" else ():
            for rows in (10**6, 10**7):
                panel(rng, kind, rows, 10).to_parquet(path := Path(folder, "panel.parquet"))
                command = [sys.executable, "-c", FROM_FILE, formula(10, THREE), path]
                seconds, kilobytes = map(float, subprocess.check_output(command).split())
                row(kind, f"{rows:,}", duration(seconds), f"{kilobytes * 1024 / 1e6:.0f} MB")
