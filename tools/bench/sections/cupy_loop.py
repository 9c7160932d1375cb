"""sort(x * 2 + 1).sum() on 4M floats in CuPy, without its own pool"""

from harness.contender import BARE_POOL, DRIVER, ORDERED, SYNC

from sections.bench import Bench
from sections.speedup import judge_speedup


def measure(bench: Bench) -> None:
    runs = bench.compare_python("cupy_steps.py", (DRIVER, SYNC, ORDERED, BARE_POOL))
    judge_speedup(bench, "CuPy loop", bench.report.row("step", runs.samples("step")), 2.4)
