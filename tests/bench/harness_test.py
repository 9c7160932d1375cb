"""How the benchmarks turn runs into verdicts, with shell commands for the programs and a made-up card."""

import contextlib
import io
import itertools
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import run
from harness.contender import Contender
from sections import bench, live_blocks, resnet
from sections.report import Report


class BenchTest(unittest.TestCase):
    def setUp(self):
        self.stack = contextlib.ExitStack()
        self.addCleanup(self.stack.close)
        self.stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        self.bench = bench.Bench(mock.Mock(), Report("a card"))
        self.bench.card.name = "a card"

    def missed(self):
        return {target.name: target.measured for target in self.bench.report.targets if not target.met}

    def test_a_heap_that_slows_down_is_not_hidden_by_the_lanes(self):
        outcome = mock.Mock(value=lambda _: 60, samples=lambda name: [2 if name == "alternating.1000" else 1])
        with mock.patch.object(self.bench, "run", return_value=outcome):
            live_blocks.measure(self.bench)
        self.assertEqual(list(self.missed().values()), ["2.000x"])

    def test_a_skipped_section_is_among_the_missed_targets(self):
        with mock.patch.dict(run.PACKAGES, resnet=("no_such_package",)):
            run.run_section(self.bench, "resnet")
        self.assertEqual(self.missed(), {"the section 'resnet'": "not measured"})

    def test_the_peak_is_the_most_held_beyond_the_idle_card(self):
        folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        end = folder / "end"  # appears once the card has been read often enough
        (folder / "job.py").write_text(
            f"import os\nprint('ready')\ninput()\nwhile not os.path.exists('{end}'): os.sched_yield()\n"
        )
        readings = itertools.chain([100, 100, 100, 900, 300], iter(lambda: end.touch() or 100, 0))
        self.bench.card.used = lambda: next(readings)
        weighed, other = Contender("weighed"), Contender("other")
        with mock.patch.object(bench, "WORKLOADS", folder):
            runs = self.bench.compare_python("job.py", [weighed, other], [weighed])
        self.assertEqual(runs.peaks, {"weighed": [800]})

    def test_resnet_on_grow_is_judged_although_other_runs_failed(self):
        runs = mock.Mock(peaks={})
        runs.samples.return_value = {resnet.CACHED_DRIVER.name: [1.0], resnet.GROWING.name: [1.06]}
        with mock.patch.object(self.bench, "compare_python", return_value=runs):
            resnet.measure(self.bench)
        self.assertEqual(list(self.missed().values()), ["not measured", "not measured", "1.060x"])


if __name__ == "__main__":
    unittest.main()
