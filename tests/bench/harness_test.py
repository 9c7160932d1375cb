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
from sections import bench, live_blocks, peer_runs, peers, resnet
from sections.report import Report

SIZES = (256, 4096)
PAIR_SECONDS = {"async": 800e-9, "CUB": 400e-9, "RMM": 300e-9, "floor": 500e-9, "sync": 600e-9, "own": 50e-9}


def winning_results():
    results = {f"pair.{size}": {peer: [time] for peer, time in PAIR_SECONDS.items()} for size in SIZES}
    for count in peers.THREADS:
        results[f"threads.{count}"] = {peer: [1e6 * count] for peer in ("sync", "ordered", "own")}
    return results


class BenchTest(unittest.TestCase):
    def setUp(self):
        self.stack = contextlib.ExitStack()
        self.addCleanup(self.stack.close)
        self.stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        self.bench = bench.Bench(mock.Mock(), Report("a card"))
        self.bench.card.name = "a card"

    def missed(self):
        return {target.name: target.measured for target in self.bench.report.targets if not target.met}

    def judge(self, results):
        peers.present(self.bench.report, results, SIZES, ["mixed"])
        self.assertEqual(len(self.bench.report.targets), 8)
        return self.missed()

    def test_every_target_can_be_met(self):
        self.assertEqual(self.judge(winning_results()), {})

    def test_the_worst_size_and_the_most_threads_decide(self):
        results = winning_results()
        results["pair.4096"].update(sync=[700e-9], own=[350e-9])
        results["threads.16"]["ordered"] = [0.9e6]
        self.assertEqual(
            self.judge(results),
            {
                "pair, sync / floor, at the worst size": "1.400x",
                "pair, own / RMM, at the worst size": "1.167x",
                "pair, own, at the worst size": "350.0 ns",
                "throughput, ordered, 16 threads / 1": "0.900x",
            },
        )

    def test_a_target_without_figures_is_missed(self):
        self.assertEqual(list(self.judge({}).values()), ["not measured"] * 8)

    def test_a_failing_peer_costs_only_what_it_had_yet_to_print(self):
        turns = [
            peer_runs.Turn(Contender("absent"), ["/nonexistent"]),
            peer_runs.Turn(Contender("dies"), ["sh", "-c", "echo result pair 1; exit 3"]),
            peer_runs.Turn(Contender("works"), ["sh", "-c", "echo result pair 2; echo result busy 4"]),
        ]
        tournament = peer_runs.Tournament(self.bench, self.stack)
        with mock.patch.object(peer_runs, "native_turns", return_value=turns):
            tournament.play(peer_runs.Workloads([], [], []))
        self.assertEqual(tournament.results, {"pair": {"dies": [1], "works": [2]}, "busy": {"works": [4]}})
        self.assertEqual(len(self.bench.report.failures), 2)

    def test_pytorch_replays_with_and_without_expandable_segments(self):
        answer = (
            'echo ready; read work; echo "result $(echo "$work" | tr -dc a-z) ${#PYTORCH_CUDA_ALLOC_CONF}"'
        )
        tournament = peer_runs.Tournament(self.bench, self.stack)
        with mock.patch.multiple(
            peer_runs,
            recordings=lambda _: {},
            is_installed=lambda _: True,
            torch_compilation=lambda _: ["true"],
            python=lambda *_: ["sh", "-c", answer],
            native_turns=lambda _: [],
        ):
            tournament.prepare()
            tournament.play(peer_runs.Workloads(scripts=["mixed"], idle=["pair"], busy=[]))
        expandable = len("expandable_segments:True")
        self.assertEqual(
            tournament.results,
            {"pair": {"PyTorch": [0]}, "mixed": {"PyTorch": [expandable], "PyTorch default": [0]}},
        )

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
