"""how much of the card a program can get"""

from harness.build import program
from harness.contender import DRIVER, SYNC
from harness.units import MIB, size_text

from sections.bench import Bench, Runs
from sections.report import percent, times


def measure(bench: Bench) -> None:
    with bench.keep_going():
        judge_share(bench, "largest block", compare(bench, "largest"), "largest", 0.99)
    for name, size in (("1 MiB + 512 B", MIB + 512), ("20 MiB", 20 * MIB), ("100 MiB", 100 * MIB)):
        with bench.keep_going():
            judge_share(bench, f"blocks of {name}", compare(bench, "fill", size), "filled", 0.99)
    with bench.keep_going():
        runs = measure_holes(bench, 512 * MIB)
        share = runs.samples_of(SYNC, "written")[0] / runs.samples_of(SYNC, "card")[0]
        bench.report.at_least("one block after a 512 MiB checkerboard, of the card", share, 0.45, percent)
    with bench.keep_going():
        runs = compare(bench, "churn")
        show_share(bench, "20 MiB blocks after churn", runs, "filled")
        judge_share(bench, "total after churn", runs, "total", 0.995)
    # The worst case: every chunk keeps live blocks, and each of them has to move.
    with bench.keep_going():
        measure_holes(bench, 2 * MIB)
    with bench.keep_going():
        time_holes(bench, 2 * MIB)


def compare(bench: Bench, *arguments: object) -> Runs:
    return bench.compare(program("capacity", *arguments), (DRIVER, SYNC), timeout=90)


def measure_holes(bench: Bench, size: int) -> Runs:
    runs = compare(bench, "holes", size)
    judge_share(bench, f"blocks of {size_text(size)}", runs, "filled", 0.99)
    judge_share(bench, f"{size_text(size)} checkerboard", runs, "largest", 0.995)
    return runs


def time_holes(bench: Bench, size: int) -> None:
    runs = compare(bench, "timed", size)
    parts = {"fill": "fill", "free": "free every second", "large": "one large block", "all": "all three"}
    seconds = {
        part: bench.report.row(title, {c.name: runs.samples_of(c, part) for c in (DRIVER, SYNC)})
        for part, title in parts.items()
    }
    ratio = seconds["all"][SYNC.name] / seconds["all"][DRIVER.name]
    bench.report.at_most(f"time for a {size_text(size)} checkerboard, shim / driver", ratio, 1, times)


def show_share(bench: Bench, title: str, runs: Runs, result: str) -> float:
    sizes = bench.report.row(title, {c.name: runs.samples_of(c, result) for c in (DRIVER, SYNC)}, size_text)
    share = sizes[SYNC.name] / sizes[DRIVER.name]
    bench.report.ratios(title, {"sync / driver": share})
    return share


def judge_share(bench: Bench, title: str, runs: Runs, result: str, goal: float) -> None:
    bench.report.at_least(f"{title}, shim / driver", show_share(bench, title, runs, result), goal, percent)
