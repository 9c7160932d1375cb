"""what spill costs when it is needed, and when it is not"""

import contextlib
import tempfile
from dataclasses import replace

from harness.build import COMMAND, program
from harness.contender import DRIVER, SYNC
from harness.outcome import RunError
from harness.partner import Figures
from harness.process import run
from harness.units import GIB, KIB, MIB, size_text, time_text

from sections.bench import Bench, alternate
from sections.report import times
from sections.turns import Lineup, Rounds, interleave, python

SIZES = (4 * KIB, 32 * MIB, GIB)
UNSET = replace(SYNC, name="no spill")
UNUSED = replace(SYNC, name="spill unused").with_variables(HBMSHIM_SPILL="8G")
LIMITED = replace(SYNC, name="limit").with_variables(HBMSHIM_LIMIT="20G")
NEEDED = replace(UNUSED, name="limit 4G + spill").with_variables(HBMSHIM_LIMIT="4G")
# Above what two runs of one contender differ by.
NOISE = 1.03
RETURNS = 21
SPILLED_STEPS = 4
RETURN_STEPS = 6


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
    """The limit is raised between two steps. Full speed is that of the same step without the shim.

    Single steps vary by a fifth on a busy host, so the limit goes down and up many times.
    """
    bench.card.wait_until_idle()
    jobs = {
        "cache": NEEDED,
        "expandable": NEEDED.with_variables(PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True"),
    }
    cycles: list[Rounds] = []  # in each, the last spilled step and those after it
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="hbmshim-spill-"))
        lineup = Lineup(bench, stack)
        lineup.start(python("large_training.py"), DRIVER)
        for name, job in jobs.items():
            spilling = job.with_variables(HBMSHIM_RUNTIME_DIR=folder, HBMSHIM_GROUP=name)
            lineup.start(python("large_training.py"), replace(spilling, name=name))
        lineup.enter()

        def steps_under(limit: str, name: str, count: int) -> list[Figures]:
            if name in jobs:
                run([str(COMMAND), "limit", "--runtime-dir", folder, name, limit], DRIVER)
            return [lineup.ask([name], "turn")[name] for _ in range(count)]

        for _ in range(RETURNS):
            cycles.append(Rounds({} for _ in range(1 + RETURN_STEPS)))
            for name in lineup.names:
                steps = steps_under("4G", name, SPILLED_STEPS)[-1:] + steps_under("20G", name, RETURN_STEPS)
                for turns, figures in zip(cycles[-1], steps, strict=True):
                    turns[name] = figures
        lineup.finish()

    if any(len({each["loss"] for each in turns.values()}) > 1 for cycle in cycles for turns in cycle):
        raise RunError("the losses with spill differ")
    spilled, *after = (Rounds(turns) for turns in zip(*cycles, strict=True))
    bench.report.row("spilled step", spilled.samples("step"))
    for number, rounds in enumerate(after, start=1):
        bench.report.row(f"step {number} after", rounds.samples("step"))
    for name in jobs:
        if min(spilled.ratios("step", name, DRIVER.name)) < 2:
            raise RunError(f"the job had not always spilled ({name})")
        ratios = after[3].ratios("step", name, DRIVER.name)
        bench.report.ratio_at_most(f"{name}: 4th step / full speed", ratios, 1.05)
