"""Real software gives the same results with and without the shim."""

import re
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import pytest
from comparison import both_free_modes, require_same_digests
from harness.card import Card
from harness.contender import DRIVER, RECKLESS, RESTLESS, Contender
from harness.outcome import Outcome, RunError
from matrix import BUSY_STREAMS, MATRIX, Workload

AT_ONCE = 12
BYTES_EACH = 4 << 30

Runs = dict[tuple[str, str], Future[Outcome]]

every_workload = pytest.mark.parametrize("workload", MATRIX, ids=lambda workload: workload.name)


@pytest.fixture(scope="session")
def runs(request: pytest.FixtureRequest, card: Card) -> Runs:
    """Runs what the selected tests need, side by side. All have ended before any other test gets the card."""
    selected: list[dict[str, Any]] = [
        item.callspec.params
        for item in request.session.items
        if isinstance(item, pytest.Function) and item.path.samefile(__file__) and "runs" in item.fixturenames
    ]
    # The slowest first, under every contender.
    selected.sort(key=lambda parameters: MATRIX.index(parameters["workload"]))
    card.wait_until_idle()
    futures: Runs = {}
    with ThreadPoolExecutor(max(1, min(AT_ONCE, card.total // BYTES_EACH))) as executor:
        for parameters in selected:
            workload = parameters["workload"]
            for contender in (DRIVER, parameters["contender"]):
                if not workload.missing() and (workload.name, contender.name) not in futures:
                    futures[workload.name, contender.name] = executor.submit(workload.run, contender)
    return futures


def require_same_results(
    runs: Runs, versions: dict[str, str], workload: Workload, contender: Contender
) -> Outcome:
    if missing := workload.missing():
        pytest.skip(f"needs {' and '.join(missing)}")
    truth, outcome = (runs[workload.name, each.name].result() for each in (DRIVER, contender))
    versions.update(truth.lines("version"))
    require_same_digests(truth, outcome)
    outcome.require_pool_use(workload.processes)
    return outcome


@both_free_modes
@every_workload
def test_same_results(runs: Runs, versions: dict[str, str], workload: Workload, contender: Contender) -> None:
    require_same_results(runs, versions, workload, contender)


@pytest.mark.parametrize("contender", [RESTLESS], ids=lambda contender: contender.name)
@every_workload
def test_same_results_while_memory_moves(
    runs: Runs, versions: dict[str, str], workload: Workload, contender: Contender
) -> None:
    outcome = require_same_results(runs, versions, workload, contender)
    moves = [int(count) for count in re.findall(r"restless: (\d+) moves", outcome.stderr)]
    print(f"{workload.name}: {moves} moves in {outcome.seconds:.1f} s")
    # Every move looks for work that the gate does not see. PyTorch and NCCL only load such libraries.
    assert not re.findall(r"memory cannot move.*", outcome.log)
    assert moves, "the restless library was not loaded"
    assert sum(moves) > 0 or workload.is_brief


@pytest.mark.usefixtures("idle_card")
def test_results_differ_when_memory_moves_without_the_gate() -> None:
    truth, gated, outcome = (BUSY_STREAMS.run(each, seconds=20) for each in (DRIVER, RESTLESS, RECKLESS))
    require_same_digests(truth, gated)
    assert "started" in outcome.stdout and "opened a pool" in outcome.log, outcome.error("did not start")
    with pytest.raises(RunError) as failure:
        require_same_digests(truth, outcome)
    print(failure.value)
