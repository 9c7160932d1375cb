"""a pair's cost, and host memory, as live blocks pile up"""

from harness.build import program
from harness.contender import DRIVER, ORDERED, SYNC, Contender
from harness.units import KIB, size_text

from sections.bench import Bench
from sections.report import times

COUNTS = (10, 1_000, 100_000, 1_000_000)
DRIVER_COUNTS = COUNTS[:-1]  # a million would cost the driver more time than the rest of the section
FLAT = 1.25


def measure(bench: Bench) -> None:
    for contender in (DRIVER, SYNC, ORDERED):
        with bench.keep_going():
            measure_equal_blocks(bench, contender)

    mixed = bench.run(program("live_blocks", 512, 16 * KIB, COUNTS[-1]), SYNC)
    host_bytes = mixed.value(f"host_bytes.{COUNTS[-1]}")
    bench.report.row("host bytes, mixed sizes", {SYNC.name: [host_bytes]}, size_text)
    bench.report.at_most("host memory a block, 512 B to 16 KiB", host_bytes, 128, size_text)


def measure_equal_blocks(bench: Bench, contender: Contender) -> None:
    report = bench.report
    counts = DRIVER_COUNTS if contender is DRIVER else COUNTS
    outcome = bench.run(program("live_blocks", 512, 512, *counts), contender)
    pairs = {
        title: report.row(
            f"{title}, {contender.name}", {f"{n:,}:": outcome.samples(f"{result}.{n}") for n in counts}
        )
        for title, result in (("pair", "pair"), ("two sizes in turn", "alternating"))
    }
    # Freeing a random old block adds the host's cache misses, which no allocator escapes.
    report.row(
        f"random victim, {contender.name}", {f"{n:,}:": outcome.samples(f"replace.{n}") for n in counts}
    )
    host_bytes = outcome.value(f"host_bytes.{counts[-1]}")
    report.row("host bytes, 512 B", {contender.name: [host_bytes]}, size_text)
    if contender is SYNC:
        for title, row in pairs.items():
            costs = list(row.values())
            report.at_most(
                f"{title}, worst up to 1,000,000 live / with 10", max(costs) / costs[0], FLAT, times
            )
        report.at_most("host memory a block, 512 B", host_bytes, 128, size_text)
