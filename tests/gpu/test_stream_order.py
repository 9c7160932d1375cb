"""A block that was freed on a stream gets no new use before that stream has come to the free."""

from collections.abc import Callable

import pytest
from comparison import OWN_QUEUES, both_free_modes
from harness.build import TESTING_DIR, program
from harness.card import Card
from harness.contender import Contender
from harness.outcome import Outcome
from harness.process import Process, run
from limits import LIMIT

HEEDLESS = Contender("heedless", TESTING_DIR / "libhbmshim_heedless.so")
MEMORY = ("small", "roomy", "short")
# The stream's own order protects the first, whatever the library does.
CASES = (
    *("same_stream", "other_stream", "malloc", "destroyed_stream", "other_threads_stream"),
    *("freed_elsewhere", "through_legacy", "behind_legacy"),
    *("after_skipped_wait", "after_other_threads_launch"),
)
SECONDS = 20

Races = Callable[[Contender], dict[str, Outcome]]  # by `<memory>.<case>`

each_amount_of_memory = pytest.mark.parametrize("memory", MEMORY)


def spoiled_words(outcome: Outcome) -> dict[str, float]:
    """How many words were spoiled, for each case that was played to its end."""
    results = (line for line in outcome.lines("result") if line[0].endswith(".wrong_words"))
    return {name.removesuffix(".wrong_words"): float(value) for name, value in results}


@pytest.fixture(scope="module")
def races(card: Card, tmp_path_factory: pytest.TempPathFactory) -> Races:
    """One process plays every case. If it fails at one, another takes up those after it."""
    kept: dict[str, dict[str, Outcome]] = {}

    def play(contender: Contender) -> dict[str, Outcome]:
        folder = str(tmp_path_factory.mktemp("ledgers"))
        limited = contender.with_variables(HBMSHIM_LIMIT=str(LIMIT), HBMSHIM_RUNTIME_DIR=folder, **OWN_QUEUES)
        outcomes: dict[str, Outcome] = {}
        left = [f"{memory}.{case}" for memory in MEMORY for case in CASES]
        # Before any other block is cached that the stream could get instead.
        left.sort(key=lambda name: not name.endswith(".same_stream"))
        while left:
            card.wait_until_idle()
            with Process(program("stream_races", *left), limited) as process:
                outcome = process.wait(SECONDS)
            played = len(spoiled_words(outcome)) + 1
            # It hangs or cannot start, and would do so again.
            if outcome.status is None or "started" not in outcome.stdout:
                played = len(left)
            outcomes |= dict.fromkeys(left[:played], outcome)
            del left[:played]
        return outcomes

    def outcomes_under(contender: Contender) -> dict[str, Outcome]:
        if contender.name not in kept:
            kept[contender.name] = play(contender)
        return kept[contender.name]

    return outcomes_under


def result(outcomes: dict[str, Outcome], name: str, figure: str) -> float:
    return outcomes[name].value(f"{name}.{figure}")


@each_amount_of_memory
@both_free_modes
def test_old_work_never_spoils_a_new_block(races: Races, contender: Contender, memory: str) -> None:
    outcomes = races(contender)
    names = [f"{memory}.{case}" for case in CASES]
    spoiled = [name for name in names if result(outcomes, name, "wrong_words")]
    assert not spoiled, spoiled
    for name in names:
        outcomes[name].require_success()
        outcomes[name].require_pool_use()


@each_amount_of_memory
@both_free_modes
def test_the_same_stream_gets_the_block_back_at_once(races: Races, contender: Contender, memory: str) -> None:
    for figure in ("same", "early"):
        assert result(races(contender), f"{memory}.same_stream", figure), figure


@both_free_modes
def test_the_host_does_not_wait_for_another_streams_block(races: Races, contender: Contender) -> None:
    assert result(races(contender), "short.other_stream", "early")


@each_amount_of_memory
def test_old_work_spoils_it_without_protection(races: Races, memory: str) -> None:
    outcomes = races(HEEDLESS)
    control = f"{memory}.{CASES[0]}"
    assert "protections are out" in outcomes[control].stderr, outcomes[control].error("is protected")
    assert not result(outcomes, control, "wrong_words"), "the program's own waits are gone too"

    def is_harmed(name: str) -> bool:
        words = spoiled_words(outcomes[name])
        # The old work faults if its memory was unmapped for the new block.
        return words[name] > 0 if name in words else "cudaErrorIllegalAddress" in outcomes[name].stderr

    harmed = [case for case in CASES[1:] if is_harmed(f"{memory}.{case}")]
    print(f"{memory}: harmed without protection: {', '.join(harmed)}")
    # With room, only the stream of the free is certain to get the same block.
    certain = CASES[1:] if memory == "short" else ("through_legacy", "behind_legacy")
    for case in certain:
        assert case in harmed, outcomes[f"{memory}.{case}"].error(f"{case} is intact")


@pytest.mark.usefixtures("idle_card")
def test_another_stream_allocates_beside_a_spinning_kernel(limited: Contender) -> None:
    outcome = run(program("spinning", "stream_ordered"), limited.with_variables(**OWN_QUEUES))
    print("the new work ran before a kernel behind the free had ended:", bool(outcome.value("ran_meanwhile")))
