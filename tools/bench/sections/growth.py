"""growing a buffer from 1 GiB to 32 GiB in steps of 1 GiB"""

from dataclasses import replace

from harness.build import program
from harness.contender import DRIVER, SYNC
from harness.units import GIB

from sections.bench import Bench
from sections.report import times

STEPS = 32
# A pool of a given size has smaller chunks than `auto`, and so more of them to map.
PREMAPPED = (
    replace(SYNC, name="auto"),
    replace(SYNC, name="40G").with_variables(HBMSHIM_POOL="40G"),
)
ON_DEMAND = replace(SYNC, name="grow").with_variables(HBMSHIM_POOL="grow")


def measure(bench: Bench) -> None:
    if bench.card.total < (2 * STEPS + 2) * GIB:
        bench.report.skip("copying needs twice the buffer's size")
        return
    report = bench.report
    copying = bench.run(program("growth", "copy", STEPS, 3), DRIVER).samples("seconds")
    baseline = report.row("allocate, copy and free", {DRIVER.name: copying})[DRIVER.name]
    runs = bench.compare(program("growth", "in_place", STEPS, 5), PREMAPPED)
    # Later rounds would find the first one's chunks still mapped.
    on_demand = bench.run(program("growth", "in_place", STEPS, 1), ON_DEMAND).samples("seconds")
    seconds = report.row("in place, by pool", {**runs.samples("seconds"), ON_DEMAND.name: on_demand})
    report.ratios("faster than copying", {name: baseline / time for name, time in seconds.items()})
    for name in runs.samples("seconds"):
        report.at_least(f"growing, copying / in place with pool {name}", baseline / seconds[name], 15, times)
