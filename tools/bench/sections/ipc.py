"""opening the handles of 1,000 small blocks of another process"""

import tempfile
from pathlib import Path

from harness.build import program
from harness.contender import DRIVER, SYNC
from harness.process import Process, run
from harness.units import size_text

from sections.bench import Bench, Runs, alternate
from sections.report import times


def measure(bench: Bench) -> None:
    runs = Runs()
    for contender in alternate((DRIVER, SYNC), rounds=2):
        bench.card.wait_until_idle()
        with tempfile.TemporaryDirectory(prefix="hbmshim-bench-") as folder:
            handles = Path(folder) / "handles"
            with Process(program("ipc_open", "export", handles), contender) as exporter:
                exporter.expect("ready", 20)
                runs.add(contender, run(program("ipc_open", "import", handles), contender))
                exporter.finish(10)
    opens = bench.report.row("an open", runs.samples("open"))
    bench.report.row("a close", runs.samples("close"))
    addresses = {name: [max(samples)] for name, samples in runs.samples("addresses").items()}
    bench.report.row("addresses for all", addresses, size_text)
    bench.report.at_most("opening a handle, shim / driver", opens[SYNC.name] / opens[DRIVER.name], 2, times)
