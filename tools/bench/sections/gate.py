"""what the open gate adds to a launch, and to a training step of ResNet-50"""

from dataclasses import replace

from harness.build import program
from harness.contender import DRIVER, NO_POOL, SYNC

from sections.bench import Bench
from sections.turns import interleave, python

MOST = 1.01
# A fixed size, as the contenders share the card. Calls pass the gate with the pool off too.
POOL = replace(SYNC, name="pool").with_variables(HBMSHIM_POOL="8G")
CONTENDERS = (DRIVER, NO_POOL, POOL)


def measure(bench: Bench) -> None:
    for part in (measure_launch, measure_resnet):
        with bench.keep_going():
            part(bench)


def measure_launch(bench: Bench) -> None:
    rounds = interleave(bench, program("turns"), CONTENDERS, rounds=100)
    for result, title in (("linked", "cuLaunchKernel"), ("runtime", "<<<>>>")):
        bench.report.row(title, rounds.samples(result))
        # Two processes differ by more than the gate adds, so each is first compared with itself.
        costs = rounds.quotients(result, "direct")
        bench.report.row("over the driver's own", costs.samples(result), "{:.4g}x".format)
        for other in (DRIVER, NO_POOL):
            ratios = costs.ratios(result, POOL.name, other.name)
            bench.report.ratio_at_most(f"{title}, pool / {other.name}", ratios, MOST)


def measure_resnet(bench: Bench) -> None:
    rounds = interleave(bench, python("resnet_steps.py"), CONTENDERS, rounds=20)
    bench.report.row("ResNet-50 step", rounds.samples("step"))
    for other in (DRIVER, NO_POOL):
        ratios = rounds.ratios("step", POOL.name, other.name)
        bench.report.ratio_at_most(f"ResNet-50 with the cache, pool / {other.name}", ratios, MOST)
