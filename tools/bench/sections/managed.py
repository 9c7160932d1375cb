"""managed memory: what the pool and the counters cost, and what each piece of advice gains"""

from dataclasses import replace

from harness.build import program
from harness.contender import DRIVER, SYNC
from harness.managed import COUNTED, EXAMPLES, cupti_of

from sections.bench import Bench, Runs, alternate
from sections.report import times

WORKS = ("round_trip", *EXAMPLES)
FIXED = tuple(f"{example}.fixed" for example in EXAMPLES)
TIMES = 4
MOST_ADDED = 1.05
POOL = replace(SYNC, name="pool")
ALONE = replace(DRIVER, name="CUPTI alone")


def measure(bench: Bench) -> None:
    runs = Runs()
    cupti = ""
    for contender in alternate((DRIVER, POOL, COUNTED, ALONE), rounds=10):
        works = ",".join(WORKS + FIXED if contender is DRIVER else WORKS)
        outcome = bench.run(
            program("managed", works, TIMES, *([cupti] if contender is ALONE else [])), contender
        )
        cupti = cupti_of(outcome) if contender is COUNTED else cupti
        runs.add(contender, outcome)

    for work in WORKS:
        seconds = bench.report.row(work, runs.samples(work))
        for measured, base in ((POOL, DRIVER), (COUNTED, ALONE)):
            ratio = seconds[measured.name] / seconds[base.name]
            bench.report.at_most(f"{work}, {measured.name} / {base.name}", ratio, MOST_ADDED, times)
    for example, fixed in zip(EXAMPLES, FIXED, strict=True):
        cells = {"as written": runs.samples_of(DRIVER, example), "fixed": runs.samples_of(DRIVER, fixed)}
        seconds = bench.report.row(f"advice {example}", cells)
        bench.report.ratios("  gain", {example: seconds["as written"] / seconds["fixed"]})
