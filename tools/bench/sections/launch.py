"""the host's cost of a kernel launch"""

from harness.build import program
from harness.contender import DRIVER, SYNC

from sections.bench import Bench, alternate


def measure(bench: Bench) -> None:
    report = bench.report
    runs = bench.compare(program("launch"), alternate((DRIVER, SYNC), rounds=3))
    across = report.row("<<<>>>", {c.name: runs.samples_of(c, "runtime") for c in (DRIVER, SYNC)})
    report.ratios("across processes", {"sync / driver": across[SYNC.name] / across[DRIVER.name]})

    # Without the shim both entries are one function, so that ratio shows the method's own noise.
    within = {}
    for contender in (DRIVER, SYNC):
        linked, direct = runs.samples_of(contender, "linked"), runs.samples_of(contender, "direct")
        report.row(f"cuLaunchKernel, {contender.name}", {"as linked": linked, "the driver's own": direct})
        within[contender.name] = [a / b for a, b in zip(linked, direct, strict=True)]
    report.row("as linked / driver's own", within, "{:.4g}x".format)
    report.ratio_at_most("launch, shim / driver, within one process", within[SYNC.name], 1.01)
