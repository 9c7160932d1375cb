"""Real software gives the same results with and without the shim."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import pytest
from comparison import both_free_modes, require_same_digests
from harness.card import Card
from harness.contender import DRIVER, Contender
from harness.outcome import Outcome
from matrix import MATRIX, Workload

AT_ONCE = 12
BYTES_EACH = 4 << 30

Runs = dict[tuple[str, str], Future[Outcome]]


@pytest.fixture(scope="session")
def runs(request: pytest.FixtureRequest, card: Card) -> Runs:
    """Runs what the selected tests need, side by side. All have ended before any other test gets the card."""
    selected: list[dict[str, Any]] = [
        item.callspec.params
        for item in request.session.items
        if isinstance(item, pytest.Function) and "runs" in item.fixturenames
    ]
    card.wait_until_idle()
    futures: Runs = {}
    with ThreadPoolExecutor(max(1, min(AT_ONCE, card.total // BYTES_EACH))) as executor:
        for parameters in selected:
            workload = parameters["workload"]
            for contender in (DRIVER, parameters["contender"]):
                if not workload.missing() and (workload.name, contender.name) not in futures:
                    futures[workload.name, contender.name] = executor.submit(workload.run, contender)
    return futures


@both_free_modes
@pytest.mark.parametrize("workload", MATRIX, ids=lambda workload: workload.name)
def test_same_results(runs: Runs, versions: dict[str, str], workload: Workload, contender: Contender) -> None:
    if missing := workload.missing():
        pytest.skip(f"needs {' and '.join(missing)}")
    truth, outcome = (runs[workload.name, each.name].result() for each in (DRIVER, contender))
    versions.update(truth.lines("version"))
    require_same_digests(truth, outcome)
    outcome.require_pool_use(workload.processes)
