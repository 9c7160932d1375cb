"""Compares a run under the shim with the same run on the driver alone."""

import pytest
from harness.contender import ORDERED, SYNC
from harness.outcome import Outcome

# Streams that share a hardware queue run in order, which would hide a race.
OWN_QUEUES = {"CUDA_DEVICE_MAX_CONNECTIONS": "32"}
# For the tests that are about the driver's own stream-ordered pools.
DRIVERS_POOLS = {"HBMSHIM_ASYNC": "driver"}

both_free_modes = pytest.mark.parametrize("contender", [SYNC, ORDERED], ids=lambda contender: contender.name)


def require_same_digests(truth: Outcome, outcome: Outcome) -> None:
    truth.require_success()
    outcome.require_success()
    # Sorted, since ranks print in any order.
    expected, found = sorted(truth.lines("digest")), sorted(outcome.lines("digest"))
    if not expected:
        raise truth.error("printed no digest")
    if found != expected:
        names = sorted({name for name, _ in set(found) ^ set(expected)})
        raise outcome.error(f"differs from the driver in {', '.join(names) or 'the number of digests'}")
