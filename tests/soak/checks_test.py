"""The soak's verdicts, on made-up figures. A healthy library never shows that they can fail."""

import unittest
from unittest import mock

import checks
from conductor import Conductor
from plan import MIB, SIMULATED

RESTS = 20
CONTEXT = SIMULATED.context_bytes
IDLE_ENTRY = dict.fromkeys(
    ("live_bytes", "idle_bytes", "holes_bytes", "managed_bytes", "spilled_bytes"), 0
) | {
    "charge_bytes": CONTEXT,
    "overhead_bytes": CONTEXT,
}


class Verdicts(unittest.TestCase):
    def test_a_steady_leak_is_growth_and_one_high_reading_is_not(self):
        for name, step in (("descriptors", 1), ("threads", 1), ("heap", 64 * 1024), ("resident", MIB)):
            leaking = [{name: rest * step} for rest in range(RESTS)]
            self.assertEqual(len(list(checks.growth(leaking, None))), 1, name)
            self.assertEqual(list(checks.growth([{name: 0}] * RESTS + leaking[-1:], None)), [], name)

    def test_what_is_left_at_rest(self):
        def findings(vitals, entry):
            return list(checks.left_over({"on_card": CONTEXT} | vitals, IDLE_ENTRY | entry, CONTEXT, True))

        self.assertEqual(findings({}, {}), [])
        self.assertTrue(findings({"pool_live": 512}, {}))
        self.assertTrue(findings({"on_card": CONTEXT + 2 * MIB}, {}))
        self.assertTrue(findings({}, {"holes_bytes": 512}))

    def test_only_workers_under_a_limit_cover_a_route(self):
        stage = mock.MagicMock(plan=SIMULATED, options=mock.Mock(seed=1, patience=3))
        stage.traces_of = lambda _: []  # read on other threads, for which mocks are not safe
        conductor = Conductor(stage, complain=mock.Mock())
        everything = dict.fromkeys((*checks.ROUTES, *checks.EVENTS), 1)
        for role in SIMULATED.survivors:
            counts = everything | ({"array": 0} if role.group else {})
            conductor._bury(mock.Mock(role=role, counts=counts), farewell=None)
        (finding,) = checks.not_exercised(conductor.counts, faults=False, spill=False, moves=False)
        self.assertIn("'array'", finding)


if __name__ == "__main__":
    unittest.main()
