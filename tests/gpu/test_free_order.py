"""No two uses of a block overlap, and a free stalls only what it has to."""

from collections.abc import Callable

import pytest
from comparison import OWN_QUEUES, both_free_modes
from harness.build import program
from harness.card import Card
from harness.contender import DRIVER, ORDERED, SYNC, UNPROTECTED, Contender
from harness.outcome import Outcome, RunError
from harness.process import run

OLD_WORK = ("kernel", "default_stream", "per_thread_stream", "non_blocking_stream", "copy", "memset", "graph")
NEW_WORK = ("kernel", "later_stream", "copy", "memset")

Races = Callable[[Contender], Outcome]

each_amount_of_memory = pytest.mark.parametrize("memory", ["roomy", "short"])


@pytest.fixture(scope="module")
def races(card: Card) -> Races:
    """One run plays every case. Its outcome is kept, a failure too."""
    kept: dict[str, Outcome | RunError] = {}

    def outcome_under(contender: Contender) -> Outcome:
        if contender.name not in kept:
            card.wait_until_idle()
            try:
                kept[contender.name] = run(program("races"), contender.with_variables(**OWN_QUEUES))
            except RunError as error:
                kept[contender.name] = error
        outcome = kept[contender.name]
        if isinstance(outcome, RunError):
            raise outcome
        return outcome

    return outcome_under


def cases(
    outcome: Outcome, memory: str, result: str, new_work: tuple[str, ...] = NEW_WORK
) -> dict[str, float]:
    names = [f"{old}.{new}" for old in OLD_WORK for new in new_work]
    return {name: outcome.value(f"{memory}.{name}.{result}") for name in names}


@each_amount_of_memory
@both_free_modes
def test_old_work_never_spoils_a_new_block(races: Races, contender: Contender, memory: str) -> None:
    spoiled = [name for name, words in cases(races(contender), memory, "wrong_words").items() if words]
    assert not spoiled, spoiled


@each_amount_of_memory
def test_old_work_spoils_it_without_protection(races: Races, memory: str) -> None:
    # Only new kernels: a copy engine may put a new copy or memset behind the old one by itself.
    wrong_words = cases(races(UNPROTECTED), memory, "wrong_words", ("kernel", "later_stream"))
    intact = [name for name, words in wrong_words.items() if not words]
    assert not intact, intact


@each_amount_of_memory
def test_ordered_free_returns_before_the_old_work_ends(races: Races, memory: str) -> None:
    waited = [name for name, early in cases(races(ORDERED), memory, "early").items() if not early]
    assert not waited, waited


@each_amount_of_memory
def test_sync_free_returns_after_it(races: Races, memory: str) -> None:
    returned = [name for name, early in cases(races(SYNC), memory, "early").items() if early]
    assert not returned, returned


@pytest.mark.usefixtures("idle_card")
def test_host_runs_on_beside_a_spinning_kernel() -> None:
    run(program("spinning", "run_on"), ORDERED.with_variables(**OWN_QUEUES))


@pytest.mark.usefixtures("idle_card")
def test_waiting_free_blocks_no_other_thread() -> None:
    run(program("spinning", "other_thread"), SYNC.with_variables(**OWN_QUEUES))


@pytest.fixture(scope="module")
def barrier(card: Card) -> Outcome:
    """The driver alone, with and without a barrier on the device: the way that `ordered` does not take."""
    card.wait_until_idle()
    return run(program("device_barrier"), DRIVER.with_variables(**OWN_QUEUES))


@pytest.mark.parametrize("work", ["kernel", "copy", "memset", "graph", "new_thread", "later_stream"])
def test_device_barrier_orders_work_of_its_context(barrier: Outcome, work: str) -> None:
    assert barrier.value(f"none.{work}.spoiled"), "it does not race even without the barrier"
    assert not barrier.value(f"barrier.{work}.spoiled")


def test_device_barrier_holds_up_unrelated_work(barrier: Outcome) -> None:
    assert not barrier.value("none.unrelated.held_up")
    assert barrier.value("barrier.unrelated.held_up")


def test_device_barrier_does_not_order_another_process(barrier: Outcome) -> None:
    assert barrier.value("barrier.other_process.spoiled")
