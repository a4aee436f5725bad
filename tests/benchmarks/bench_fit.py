"""A whole fit on each kernel, beside peers that are held to the same instruction set."""

import json
import os
import subprocess
import sys
from argparse import Namespace

import numpy as np

from gramian import _core
from harness import duration, table, times
from peers import FAST, SLOW, problem, race

WIDTHS = (1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 75, 141, 512, 1000, 2000)
LAYOUTS = ((16, "column-major"), (141, "column-major"), (19, "float32"), (64, "float32"))
SMALL = ((100, 3), (8000, 13), (100_000, 10), (1000, 100))
# scikit-learn and statsmodels take seconds to minutes, so they run at one width.
SLOW_WIDTH = 16
# Each library reads its variable as it loads, so each kernel races in a process of its own.
HELD_TO = {"avx2": {"OPENBLAS_CORETYPE": "Haswell", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}}


def rows_for(cols, options, itemsize=8):
    """As many as fill about 500 MB, y included."""
    return (100_000_000 if options.quick else 500_000_000) // itemsize // (cols + 1)


def cases(options):
    """The rows, columns and layout of each problem, by the title of its table."""
    drawn = int(np.random.default_rng(options.seed).integers(3, 65))
    widths = (1, 17, 141) if options.quick else sorted({*WIDTHS, drawn})
    layouts = [
        (rows_for(p, options, 4 if kind == "float32" else 8), p, kind) for p, kind in LAYOUTS
    ]
    return {
        "float64, row-major": [(rows_for(cols, options), cols, "") for cols in widths],
        "Other layouts, and small inputs": [*layouts, *((*shape, "") for shape in SMALL)],
    }


def race_all(options):
    """gramian's time and each peer's, for each case of each table."""
    rng = np.random.default_rng(options.seed)
    doubles = rng.standard_normal(rows_for(0, options))
    singles = rng.standard_normal(rows_for(0, options, 4), np.float32)

    def timed(rows, cols, kind):
        values = singles if kind == "float32" else doubles
        order = "F" if kind == "column-major" else "C"
        return race(*problem(rows, cols, options.seed, order, values.dtype, values=values))

    return {title: [timed(*case) for case in each] for title, each in cases(options).items()}


def race_on(kernel, options):
    command = [sys.executable, __file__, str(options.seed), str(int(options.quick))]
    held = {"GRAMIAN_KERNEL": kernel, **HELD_TO.get(kernel, {})}
    return json.loads(subprocess.check_output(command, env=os.environ | held))


def draw(results, title, widths, path):
    import matplotlib.pyplot as plt

    figure = plt.figure(figsize=(9, 3.6), layout="constrained")
    panels = figure.subplots(1, len(results), sharey=True, squeeze=False)[0]
    for axes, (kernel, tables) in zip(panels, results.items(), strict=True):
        for name in FAST:
            axes.plot(widths, [theirs[name] * 1e3 for _, theirs in tables[title]], ".-", label=name)
        axes.plot(widths, [ours * 1e3 for ours, _ in tables[title]], "o-k", label="gramian")
        axes.set(xscale="log", yscale="log", xlabel="columns", title=kernel)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")
    panels[0].set_ylabel("ms to fit 500 MB; lower is better")
    panels[0].legend(frameon=False)
    figure.savefig(path, dpi=110)


def cells(ours, theirs):
    name = min(theirs, key=theirs.get)
    return duration(ours), f"{name}, {duration(theirs[name])}", times(theirs[name] / ours)


def run(options):
    kernels = _core.available_kernels()[:0:-1] or ["baseline"]
    results = {kernel: race_on(kernel, options) for kernel in kernels}
    columns = [name for kernel in kernels for name in (kernel, "fastest peer", "speed-up")]
    for title, each in cases(options).items():
        row = table(title, "rows × columns", *columns)
        for k, (rows, cols, kind) in enumerate(each):
            label = f"{rows:,} × {cols:,}" + (f", {kind}" if kind else "")
            row(label, *(cell for kernel in kernels for cell in cells(*results[kernel][title][k])))
    if options.charts:
        title, each = next(iter(cases(options).items()))
        draw(results, title, [cols for _, cols, _ in each], options.charts / "speed.png")

    X, y = problem(rows_for(SLOW_WIDTH, options), SLOW_WIDTH, options.seed)
    ours, theirs = race(X, y, SLOW)
    row = table(f"The usual tools, at {len(X):,} × {SLOW_WIDTH}", "peer", "time", "speed-up")
    for name, seconds in theirs.items():
        row(name, duration(seconds), times(seconds / ours))


if __name__ == "__main__":
    print(json.dumps(race_all(Namespace(seed=int(sys.argv[1]), quick=sys.argv[2] == "1"))))
