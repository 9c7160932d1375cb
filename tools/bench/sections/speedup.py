"""The target that the framework sections share."""

from harness.contender import BARE_POOL, DRIVER, SYNC

from sections.bench import Bench
from sections.report import times

# How much there is to gain depends on the card, and the speed-up goals were set on this one.
REFERENCE_CARD = "H200"


def judge_speedup(bench: Bench, title: str, seconds: dict[str, float], goal: float) -> None:
    """On the reference card the goal counts. On another, so does keeping up with the bare pool."""
    if DRIVER.name not in seconds or SYNC.name not in seconds:
        return
    report = bench.report
    speedups = {name: seconds[DRIVER.name] / time for name, time in seconds.items() if name != DRIVER.name}
    report.ratios("faster than the driver", speedups)
    if speedups[SYNC.name] >= goal or REFERENCE_CARD in bench.card.name or BARE_POOL.name not in seconds:
        report.at_least(f"{title}, driver / sync", speedups[SYNC.name], goal, times)
    else:
        report.at_most(
            f"{title}, sync / bare pool", seconds[SYNC.name] / seconds[BARE_POOL.name], 1.05, times
        )
