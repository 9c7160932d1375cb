#!/usr/bin/env python3
"""Measures the shim against the driver and other contenders on this machine's card, which must be idle.

Figures are medians, with the interquartile range in brackets. A target that is judged from turns has its
95% confidence interval, and is undecided if that spans the goal. The exit status is 1 if a program failed;
a missed target does not change it. BUILD_DIR names the build folder.
"""

import argparse
import importlib.util
import json
import sys
import time
import traceback
from pathlib import Path

from harness.card import Card, NoCardError
from sections import (
    async_backend,
    bandwidth,
    capacity,
    cupy_loop,
    gate,
    growth,
    ipc,
    launch,
    live_blocks,
    managed,
    neighbours,
    pairs,
    peers,
    quota,
    resnet,
    spill,
    startup,
    swap,
    tracing,
)
from sections.bench import Bench
from sections.report import Report

SECTIONS = {
    "pairs": pairs,
    "peers": peers,
    "async": async_backend,
    "live": live_blocks,
    "bandwidth": bandwidth,
    "launch": launch,
    "gate": gate,
    "startup": startup,
    "capacity": capacity,
    "quota": quota,
    "neighbours": neighbours,
    "ipc": ipc,
    "growth": growth,
    "spill": spill,
    "swap": swap,
    "resnet": resnet,
    "cupy": cupy_loop,
    "trace": tracing,
    "managed": managed,
}
PACKAGES = {
    "async": ("torch", "torchvision", "transformers"),
    "gate": ("torch", "torchvision"),
    "spill": ("torch",),
    "swap": ("torch", "torchvision", "transformers"),
    "resnet": ("torch", "torchvision"),
    "cupy": ("cupy",),
    "trace": ("torch", "torchvision", "transformers"),
}


def section_names(text: str) -> list[str]:
    names = text.split(",")
    for name in names:
        if name not in SECTIONS:
            raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(SECTIONS)}")
    return names


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", type=section_names, default=list(SECTIONS), metavar="A,B", help=", ".join(SECTIONS)
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every figure to this file")
    return parser.parse_args()


def run_section(bench: Bench, name: str) -> None:
    section = SECTIONS[name]
    bench.report.begin(name, str(section.__doc__))
    missing = [package for package in PACKAGES.get(name, ()) if importlib.util.find_spec(package) is None]
    if missing:
        bench.report.skip(f"needs {' and '.join(missing)}")
        return
    started = time.monotonic()
    try:
        with bench.keep_going():
            section.measure(bench)
    except Exception as error:  # one section's odd figures should not cost the others their run
        bench.report.fail(f"{error!r}\n{traceback.format_exc()}")
    print(f"({time.monotonic() - started:.0f} s)", flush=True)


def main() -> int:
    arguments = parse_arguments()
    try:
        card = Card()
    except NoCardError as error:
        print(f"The benchmarks need a GPU: {error}.", file=sys.stderr)
        return 1

    print(card)
    report = Report(str(card))
    for name in arguments.only:
        run_section(Bench(card, report), name)
        if arguments.json:
            arguments.json.write_text(json.dumps(report.as_json(), indent=1) + "\n")
    print(report.summary())
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
