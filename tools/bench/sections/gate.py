"""what the open gate adds to a launch, and to a training step of ResNet-50"""

import statistics
from collections.abc import Sequence
from dataclasses import replace

from harness.build import program
from harness.contender import DRIVER, NO_POOL, SYNC

from sections.bench import Bench
from sections.report import times

MOST = 1.01
# A fixed size, as the contenders share the card. Calls pass the gate with the pool off too.
POOL = replace(SYNC, name="pool").with_variables(HBMSHIM_POOL="8G")
CONTENDERS = (DRIVER, NO_POOL, POOL)


def measure(bench: Bench) -> None:
    for part in (measure_launch, measure_resnet):
        with bench.keep_going():
            part(bench)


def median_ratio(samples: Sequence[float], references: Sequence[float]) -> float:
    """Of the samples of one turn, between which the machine's speed has had no time to drift."""
    return statistics.median(a / b for a, b in zip(samples, references, strict=True))


def measure_launch(bench: Bench) -> None:
    runs = bench.interleave(program("turns"), CONTENDERS, turns=100)
    for result, title in (("linked", "cuLaunchKernel"), ("runtime", "<<<>>>")):
        bench.report.row(title, runs.samples(result))
        # Two processes differ by more than the gate adds, so each is first compared with itself.
        costs = {
            c.name: median_ratio(runs.samples_of(c, result), runs.samples_of(c, "direct")) for c in CONTENDERS
        }
        bench.report.ratios("over the driver's own", costs)
        for other in (DRIVER, NO_POOL):
            bench.report.at_most(
                f"{title}, pool / {other.name}", costs[POOL.name] / costs[other.name], MOST, times
            )


def measure_resnet(bench: Bench) -> None:
    runs = bench.interleave_python("resnet_steps.py", CONTENDERS, turns=20)
    bench.report.row("ResNet-50 step", runs.samples("step"))
    for other in (DRIVER, NO_POOL):
        ratio = median_ratio(runs.samples_of(POOL, "step"), runs.samples_of(other, "step"))
        bench.report.at_most(f"ResNet-50 with the cache, pool / {other.name}", ratio, MOST, times)
