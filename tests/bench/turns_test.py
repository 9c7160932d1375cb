"""How turns become verdicts, with a small Python program for the peers and a made-up card."""

import contextlib
import io
import json
import random
import sys
import unittest
from unittest import mock

from harness.contender import Contender
from harness.units import GIB
from sections import peers, turns
from sections.bench import Bench
from sections.peer_list import Peer
from sections.peer_runs import Tournament, Workload
from sections.ratio import MET, MISSED, UNDECIDED, estimate
from sections.report import Report
from sections.turns import Lineup, Rounds

# Reports the time of each turn, and runs its argument before each answer.
PEER = """
import sys, time
print("ready")
for count, line in enumerate(sys.stdin):
    exec(sys.argv[1])
    print(f"result pair {time.monotonic()}\\nresult peak 1\\ndone")
"""


def peer(code=""):
    return [sys.executable, "-S", "-c", PEER, code]


class EstimateTest(unittest.TestCase):
    def test_the_ranks_are_those_of_the_sign_test(self):
        for count, interval in {5: None, 6: (1, 6), 10: (2, 9), 20: (6, 15), 100: (40, 61)}.items():
            self.assertEqual(estimate(range(count, 0, -1)).interval, interval)

    def test_the_interval_holds_the_median_of_skewed_rounds(self):
        draw = random.Random(1).lognormvariate
        intervals = [estimate([draw(0, 1) for _ in range(14)]).interval for _ in range(2000)]
        self.assertGreaterEqual(sum(low <= 1 <= high for low, high in intervals), 0.95 * 2000)

    def test_a_bound_inside_the_interval_is_undecided(self):
        ratio = estimate([1, 2, 3, 4, 5, 6])
        self.assertEqual([ratio.verdict(high=bound) for bound in (0.9, 1, 6)], [MISSED, UNDECIDED, MET])
        self.assertEqual([ratio.verdict(low=bound) for bound in (1, 6, 6.1)], [MET, UNDECIDED, MISSED])

    def test_too_few_rounds_decide_nothing(self):
        self.assertEqual(estimate([0.1] * 5).verdict(high=1), UNDECIDED)


class BenchCase(unittest.TestCase):
    def setUp(self):
        self.stack = contextlib.ExitStack()
        self.addCleanup(self.stack.close)
        self.stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        self.report = Report("a card")
        self.bench = Bench(mock.Mock(total=80 * GIB), self.report)


class VerdictTest(BenchCase):
    @staticmethod
    def winning_results():
        def rounds():
            seconds = {"stream": 1, "limit": 1.05, "sync": 2, "ordered": 3, "async": 8}
            seconds |= dict.fromkeys(("RMM", "CUB", "PyTorch", "expandable"), 4)
            results = [result + suffix for result in peers.MEASURES for suffix in ("", ".1", ".4", ".16")]
            # The machine's speed jumps between rounds.
            return Rounds(
                {name: dict.fromkeys(results, time * speed) for name, time in seconds.items()}
                for speed in (1, 1.7) * 5
            )

        scripts = ("generation", "training", "mixed")
        return peers.Results(
            pairs={"small": rounds(), "large": rounds()},
            launches={"small": rounds()},
            scripts={name: rounds() for name in scripts},
            threads={kind: rounds() for kind in peers.THREAD_KINDS},
            weights={script: {name: {"peak": 100} for name in rounds()[0]} for script in scripts},
        )

    def unmet(self, results):
        peers.judge(self.report, results)
        self.assertEqual(len(self.report.targets), 24)
        return {t.name: (t.verdict, t.measured) for t in self.report.targets if not t.met}

    def test_every_target_can_be_met(self):
        self.assertEqual(self.unmet(self.winning_results()), {})

    def test_the_worst_case_decides(self):
        results = self.winning_results()
        for index, each in enumerate(results.pairs["large"]):
            each["CUB"]["p999"] /= 8
            each["limit"]["pair"] *= 1.2 if index % 2 else 1
        for each in results.threads["varied"]:
            each["ordered"]["pair.16"] *= 2
        results.weights["mixed"]["expandable"]["peak"] = 80
        self.assertEqual(
            self.unmet(results),
            {
                "pair, limit / stream": (UNDECIDED, "1.155x"),
                "pairs, call p99.9, stream / peer": (MISSED, "2.000x"),
                "mixed, peak memory, stream / best peer": (MISSED, "1.250x"),
                "throughput, ordered, 16 threads / 1": (MISSED, "0.500x"),
            },
        )

    def test_a_lead_over_an_absent_peer_is_not_met(self):
        results = self.winning_results()
        for each in results.launches["small"]:
            del each["RMM"]
        self.assertEqual(list(self.unmet(results).values()), [(UNDECIDED, "0.250x")] * 3)

    def test_a_target_without_figures_is_missed(self):
        self.assertEqual(list(self.unmet(peers.Results()).values()), [(MISSED, "not measured")] * 24)

    def test_the_json_has_every_case(self):
        self.report.ratios_at_least("lead", {"near": [2] * 6, "few": [3], "absent": []}, 1)
        (target,) = json.loads(json.dumps(self.report.as_json(), allow_nan=False))["targets"]
        self.assertIs(target["met"], False)
        self.assertEqual([case["verdict"] for case in target["cases"]], [MET, UNDECIDED, UNDECIDED])
        self.assertEqual(target["cases"][0]["ratio"], {"median": 2, "interval": [2, 2], "rounds": 6})


class TurnsTest(BenchCase):
    def lineup(self, **commands):
        lineup = Lineup(self.bench, self.stack)
        for name, command in commands.items():
            lineup.start(command, Contender(name))
        lineup.enter()
        return lineup

    def test_every_second_round_is_in_reverse(self):
        rounds = self.lineup(a=peer(), b=peer()).take_turns(["a", "b"], 4, unused=0)
        self.assertEqual([ratio < 1 for ratio in rounds.ratios("pair", "a", "b")], [True, False] * 2)

    def test_a_failing_contender_costs_only_its_later_figures(self):
        lineup = self.lineup(absent=["/nonexistent"], dies=peer("count == 3 and sys.exit(3)"), works=peer())
        rounds = lineup.take_turns(["absent", "dies", "works"], 4, unused=0)
        lineup.finish()
        self.assertEqual(
            {n: len(each) for n, each in rounds.samples("pair").items()}, {"dies": 2, "works": 4}
        )
        self.assertEqual(len(self.report.failures), 2)
        self.assertIn("[dies]: exit status 3", self.report.failures[1])

    def test_a_contender_that_hangs_is_stopped(self):
        lineup = self.lineup(hangs=peer("count and time.sleep(60)"))
        self.assertEqual(lineup.ask(["hangs"], "turn", timeout=0.05), {})
        self.assertEqual(lineup.names, [])

    def test_a_contender_that_the_pool_did_not_serve_is_reported(self):
        self.lineup(stream=peer()).finish(pooled=["stream"])
        self.assertIn("the pool served only 0", self.report.failures[0])

    def test_a_contender_that_is_named_twice_has_one_figure_a_round(self):
        rounds = turns.interleave(self.bench, peer(), [Contender("a"), Contender("b"), Contender("a")], 3)
        self.assertEqual(rounds.ratios("peak", "a", "b"), [1] * 3)

    def test_stream_meets_every_rival_at_a_large_workload(self):
        tournament = Tournament(self.bench, self.stack)
        tournament.add([Peer(Contender(name), peer()) for name in ("driver", "stream", "CUB", "PyTorch")])
        weights = tournament.enter({"mixed": "mixed 1"})
        rounds = tournament.play(Workload("mixed 1", rounds=2, large=True))
        self.assertEqual(len(weights["mixed"]), 4)
        self.assertEqual(
            [sorted(each) for each in rounds],
            [["CUB", "stream"]] * 2 + [["PyTorch", "stream"]] * 2 + [["driver"]] * 3,
        )


if __name__ == "__main__":
    unittest.main()
