"""copies in pool memory and in the driver's, within one process"""

from harness.build import program
from harness.contender import SYNC
from harness.units import GIB, MIB

from sections.bench import Bench
from sections.report import percent


def measure(bench: Bench) -> None:
    size = min(GIB, bench.card.total // 16 // (2 * MIB) * (2 * MIB))
    outcome = bench.run(program("bandwidth", size), SYNC.with_variables(HBMSHIM_NATIVE_ABOVE=str(size)))
    served, blocks = sum(outcome.served()), outcome.value("blocks")
    if not blocks <= served < 2 * blocks:
        raise outcome.error(f"the pool served {served} blocks, so it was not compared with the driver")

    for way in ("kernel", "memcpy"):
        cells = {memory: outcome.samples(f"{way}.{memory}") for memory in ("driver", "pool")}
        rates = bench.report.row(way, cells, lambda rate: f"{rate / 1e9:.0f} GB/s")
        bench.report.at_least(
            f"bandwidth of a {way}, pool / driver", rates["pool"] / rates["driver"], 0.99, percent
        )
