"""what spill costs when it is needed, and when it is not"""

import contextlib
import statistics
import tempfile
from dataclasses import replace

from harness.build import COMMAND, program
from harness.contender import DRIVER, SYNC
from harness.outcome import RunError
from harness.process import run
from harness.units import GIB, KIB, MIB, size_text, time_text

from sections.bench import Bench, alternate
from sections.report import times
from sections.turns import Lineup, interleave, python

SIZES = (4 * KIB, 32 * MIB, GIB)
UNSET = replace(SYNC, name="no spill")
UNUSED = replace(SYNC, name="spill unused").with_variables(HBMSHIM_SPILL="8G")
LIMITED = replace(SYNC, name="limit").with_variables(HBMSHIM_LIMIT="20G")
NEEDED = replace(UNUSED, name="limit 4G + spill").with_variables(HBMSHIM_LIMIT="4G")
# Above what two runs of one contender differ by.
NOISE = 1.03
RETURN_STEPS = 8


def measure(bench: Bench) -> None:
    for part in (measure_calls, measure_unused, measure_needed, measure_return):
        with bench.keep_going():
            part(bench)


def measure_calls(bench: Bench) -> None:
    """With spill, stream-ordered allocations are counted as under a limit, and should cost no more."""
    report = bench.report
    runs = bench.compare(program("hot_calls", *SIZES), alternate((UNSET, UNUSED, LIMITED), rounds=6))
    for call, results, text, baseline in (
        ("cudaMalloc pair", [f"malloc.{size}" for size in SIZES], time_text, UNSET),
        ("cuMemAllocAsync pair", [f"async_over_direct.{size}" for size in SIZES], times, LIMITED),
        ("launch", ["launch"], time_text, UNSET),
    ):
        rows = [report.row(result, runs.samples(result), text) for result in results]
        worst = max(row[UNUSED.name] / row[baseline.name] for row in rows)
        report.at_most(f"{call}, spill unused / {baseline.name}", worst, NOISE, times)


def measure_unused(bench: Bench) -> None:
    """Without PyTorch's cache, so that every tensor comes from the pool."""
    contenders = [
        contender.with_variables(PYTORCH_NO_CUDA_MEMORY_CACHING="1", HBMSHIM_POOL="8G")
        for contender in alternate((UNSET, UNUSED), rounds=2)
    ]
    rounds = interleave(bench, python("resnet_steps.py"), contenders, rounds=8)
    bench.report.row("ResNet-50 step", rounds.samples("step"))
    ratios = rounds.ratios("step", UNUSED.name, UNSET.name)
    bench.report.ratio_at_most("ResNet-50 step, spill unused / no spill", ratios, NOISE)


def measure_needed(bench: Bench) -> None:
    contenders = (UNSET, NEEDED)
    runs = bench.compare_python("large_training.py", contenders)
    bench.report.row("PyTorch reserves", runs.samples("reserved"), size_text)
    step = bench.report.row("training step", {c.name: runs.samples_of(c, "step") for c in contenders})
    bench.report.ratios("slowdown", {NEEDED.name: step[NEEDED.name] / step[UNSET.name]})


def measure_return(bench: Bench) -> None:
    """The limit is raised between two steps. Full speed is that of the same job without the shim."""
    bench.card.wait_until_idle()
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="hbmshim-spill-"))
        jobs = {
            "cache": NEEDED,
            "expandable": NEEDED.with_variables(PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True"),
        }
        lineup = Lineup(bench, stack)
        lineup.start(python("large_training.py"), DRIVER)
        for name, job in jobs.items():
            spilling = job.with_variables(HBMSHIM_RUNTIME_DIR=folder, HBMSHIM_GROUP=name)
            lineup.start(python("large_training.py"), replace(spilling, name=name))
        lineup.enter()
        slow = lineup.take_turns(lineup.names, rounds=2, unused=2)
        bench.report.row("spilled step", slow.samples("step"))
        played = {}
        for name in jobs:
            run([str(COMMAND), "limit", "--runtime-dir", folder, name, "20G"], DRIVER)
            played[name] = [lineup.ask([name], "turn")[name] for _ in range(RETURN_STEPS)]
        played[DRIVER.name] = [lineup.ask([DRIVER.name], "turn")[DRIVER.name] for _ in range(RETURN_STEPS)]
        lineup.finish()

    full = statistics.median(figures["step"] for figures in played[DRIVER.name])
    for name in jobs:
        if [each["loss"] for each in played[name]] != [each["loss"] for each in played[DRIVER.name]]:
            raise RunError(f"the losses with spill differ ({name})")
        steps = [figures["step"] for figures in played[name]]
        bench.report.row(f"{name}: steps after", {str(i + 1): [step] for i, step in enumerate(steps[:5])})
        bench.report.at_most(
            f"{name}: slowest from the 4th step / full speed", max(steps[3:]) / full, 1.05, times
        )
