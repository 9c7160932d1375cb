"""what a limit costs, and how far the driver's own memory can overshoot it"""

import itertools
import tempfile
import time
from dataclasses import replace

from harness.build import program
from harness.contender import SYNC, Contender
from harness.meter import MOST_SHARE, Meter
from harness.outcome import RunError
from harness.process import Process
from harness.units import GIB, KIB, MIB, size_text

from sections.bench import Bench
from sections.pairs import MOST_UNDER_LIMIT
from sections.report import percent
from sections.turns import interleave

# Room for a 16 KiB stack on every thread of the card, so that giving back idle chunks can cure an overshoot.
LIMIT = 8 * GIB
SIZES = (4 * KIB, 32 * MIB)
ROUNDS = 60
WATCH_SECONDS = 1.5
SAMPLE_SECONDS = 0.0005


def measure(bench: Bench) -> None:
    with tempfile.TemporaryDirectory(prefix="hbmshim-bench-") as folder:
        unlimited = replace(SYNC, name="no limit").with_variables(HBMSHIM_RUNTIME_DIR=folder)
        limited = replace(unlimited, name="limit").with_variables(HBMSHIM_LIMIT=str(LIMIT))
        with bench.keep_going():
            measure_costs(bench, unlimited, limited)
        for cause, title in (("stack", "16 KiB stack"), ("module", "256 MiB module")):
            with bench.keep_going():
                measure_overshoot(bench, limited, cause, title)


def measure_costs(bench: Bench, unlimited: Contender, limited: Contender) -> None:
    # Pools of one size, so that the limit is the only difference.
    both = [contender.with_variables(HBMSHIM_POOL="4G") for contender in (unlimited, limited)]
    rounds = interleave(bench, program("turns", *SIZES), both, ROUNDS)
    if set(rounds.samples("card").get(limited.name, ())) - {LIMIT}:
        raise RunError("the limit was not in force")

    def ratios(title: str, result: str) -> list[float]:
        bench.report.row(title, rounds.samples(result))
        return rounds.ratios(result, limited.name, unlimited.name)

    hits = {size_text(size): ratios(f"pool hit, {size_text(size)}", f"malloc.{size}") for size in SIZES}
    streams = {f"async {size_text(s)}": ratios(f"async pair, {size_text(s)}", f"async.{s}") for s in SIZES}
    launch = {"launch": ratios("kernel launch", "runtime")}
    bench.report.row("limit / no limit", hits | streams | launch, "{:.4g}x".format)
    bench.report.ratios_at_most("pool hit, limit / no limit, at the worst size", hits, 1.05)
    bench.report.ratios_at_most("async pair, limit / no limit, at the worst size", streams, MOST_UNDER_LIMIT)


def measure_overshoot(bench: Bench, limited: Contender, cause: str, title: str) -> None:
    meter = Meter(bench.card)
    with Process(program("overshoot", cause), limited.with_variables(CUDA_MODULE_LOADING="LAZY")) as process:
        process.expect("ready", 10)
        meter.wait_until_premapped(LIMIT)
        samples = [(time.monotonic(), meter.held())]
        process.resume()
        while samples[-1][0] - samples[0][0] < WATCH_SECONDS:
            time.sleep(SAMPLE_SECONDS)
            held = meter.held()
            samples.append((time.monotonic(), held))
        process.expect("done", 0)
        outcome = process.finish(10)

    intervals = [(end - start, held) for (start, held), (end, _) in itertools.pairwise(samples)]
    over = max(0, max(held for _, held in samples) - LIMIT)
    report = bench.report
    report.row(title, {"charged": [outcome.value("taken")], "most over the limit": [over]}, size_text)
    report.row(
        title,
        {
            "the call": [outcome.value("call")],
            "more than 1% over": [sum(seconds for seconds, held in intervals if held > MOST_SHARE * LIMIT)],
            "longest gap in sampling": [max(seconds for seconds, _ in intervals)],
        },
    )
    last = samples[-1][1] / LIMIT
    report.at_most(f"held {WATCH_SECONDS} s after a {title}, of the limit", last, MOST_SHARE, percent)
