"""what spill costs when it is needed, and when it is not"""

from dataclasses import replace

from harness.build import program
from harness.contender import SYNC
from harness.units import GIB, KIB, MIB, size_text, time_text

from sections.bench import Bench, alternate
from sections.report import times
from sections.turns import interleave, python

SIZES = (4 * KIB, 32 * MIB, GIB)
UNSET = replace(SYNC, name="no spill")
UNUSED = replace(SYNC, name="spill unused").with_variables(HBMSHIM_SPILL="8G")
LIMITED = replace(SYNC, name="limit").with_variables(HBMSHIM_LIMIT="20G")
NEEDED = replace(UNUSED, name="limit 4G + spill").with_variables(HBMSHIM_LIMIT="4G")
# Above what two runs of one contender differ by.
NOISE = 1.03


def measure(bench: Bench) -> None:
    for part in (measure_calls, measure_unused, measure_needed):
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
