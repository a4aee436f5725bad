"""Runs the benchmarks: `python tests/benchmarks [--quick] [--seed N] [TOPIC...]`.

A topic is a module `bench_<topic>.py` with a function `run(options)` that prints Markdown.
"""

import argparse
import importlib
from pathlib import Path

import harness

topics = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*"))
parser = argparse.ArgumentParser(prog="python tests/benchmarks", description=__doc__)
parser.add_argument("topics", nargs="*", metavar="TOPIC", help=f"default: all of {topics}")
parser.add_argument("--quick", action="store_true", help="smaller inputs and fewer of them")
parser.add_argument("--seed", type=int, default=0, help="for the data, and for drawn shapes")
parser.add_argument("--charts", type=Path, metavar="FOLDER", help="where to draw the charts")

if __name__ == "__main__":
    options = parser.parse_args()
    if unknown := set(options.topics) - set(topics):
        parser.error(f"no such topic: {', '.join(sorted(unknown))}")
    print(harness.machine())
    for topic in options.topics or topics:
        importlib.import_module(f"bench_{topic}").run(options)
