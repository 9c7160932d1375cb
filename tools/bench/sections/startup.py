"""the first allocation, and mapping in the background"""

import statistics

from harness.build import program
from harness.contender import DRIVER, SYNC
from harness.units import GIB, MIB, size_text, time_text

from sections.bench import Bench, alternate
from sections.report import percent

LARGEST_CHUNK = 512 * MIB


def measure(bench: Bench) -> None:
    for size in (256, GIB):
        with bench.keep_going():
            measure_first_allocation(bench, size)
    measure_launches(bench, window=measure_mapping(bench))


def measure_first_allocation(bench: Bench, size: int) -> None:
    runs = bench.compare(program("startup", "first", size), alternate((DRIVER, SYNC), rounds=3))
    bench.report.row(f"context, before {size_text(size)}", runs.samples("context"))
    first = bench.report.row(
        f"first block, {size_text(size)}", {c.name: runs.samples_of(c, "first") for c in (DRIVER, SYNC)}
    )
    delay = first[SYNC.name] - first[DRIVER.name]
    bench.report.at_most(f"first allocation of {size_text(size)}, later by", delay, 0.035, time_text)


def measure_mapping(bench: Bench) -> float:
    report = bench.report
    runs = bench.compare(program("startup", "mapping", 256), (SYNC, SYNC))
    seconds = report.row("mapping ends after", {SYNC.name: runs.samples_of(SYNC, "mapping")})[SYNC.name]
    free = statistics.median(runs.samples_of(SYNC, "free_before"))
    mapped = report.row("mapped", {SYNC.name: runs.samples_of(SYNC, "mapped")}, size_text)[SYNC.name]
    report.at_least(
        "free HBM mapped (95%, to the chunk)", mapped / free, 0.95 - LARGEST_CHUNK / free, percent
    )
    report.at_most("time to map it", seconds, 1, time_text)
    return seconds


def measure_launches(bench: Bench, window: float) -> None:
    runs = bench.compare(program("startup", "launches", window), alternate((DRIVER, SYNC), rounds=2))
    for statistic in ("median", "p99", "max"):
        bench.report.row(f"launch + wait, {statistic}", runs.samples(statistic))
    bench.report.row("launches while mapping", runs.samples("count"), "{:.0f}".format)
