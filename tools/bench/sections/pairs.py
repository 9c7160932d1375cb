"""cudaMalloc + cudaFree on an idle GPU"""

from harness.build import program
from harness.contender import DRIVER, ORDERED, SYNC
from harness.units import GIB, KIB, MIB, size_text

from sections.bench import Bench, Runs, alternate
from sections.report import times

SIZES = (256, 4 * KIB, 64 * KIB, MIB, 2 * MIB, 32 * MIB, 256 * MIB, GIB, 8 * GIB)


def measure(bench: Bench) -> None:
    sizes = [size for size in SIZES if size <= bench.card.total // 4]
    runs = Runs()
    for contender in alternate((DRIVER, SYNC, ORDERED), rounds=2):
        with bench.keep_going():
            command = program("pairs", "all" if contender is DRIVER else "malloc", *sizes)
            runs.add(contender, bench.run(command, contender))

    report = bench.report
    report.row("floor", {"2 runtime entries + idle sync": runs.samples_of(DRIVER, "floor")})
    rows = {
        size: report.row(
            size_text(size),
            {"async": runs.samples_of(DRIVER, f"async.{size}"), **runs.samples(f"malloc.{size}")},
        )
        for size in sizes
    }
    for mode in (SYNC.name, ORDERED.name):
        if mode not in rows[sizes[0]]:
            continue
        report.ratios(
            f"driver / {mode}", {size_text(size): r["driver"] / r[mode] for size, r in rows.items()}
        )
        worst = max(row[mode] / row["async"] for row in rows.values())
        report.at_most(f"pair, {mode} / warm cudaMallocAsync, at the worst size", worst, 1, times)
