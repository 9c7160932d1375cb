"""The driver-API suites of tests/contract, on the real driver."""

import contextlib
import itertools
import os
import re

import pytest
from comparison import DRIVERS_POOLS, both_free_modes
from harness.build import BUILD_DIR
from harness.card import Card
from harness.contender import DRIVER, ORDERED, SYNC, Contender
from harness.outcome import Outcome
from harness.process import Process

SECONDS = 90
PLAY_SECONDS = 200
STEPS = 120_000
SEED = os.environ.get("DIFFERENTIAL_SEED", "1")
PLAYER = [str(BUILD_DIR / "bin" / "differential_player"), "--seed", SEED, "--steps", str(STEPS)]


def require_passing_suite(contender: Contender, tests: str = "*") -> None:
    command = [str(BUILD_DIR / "bin" / "contract_tests"), "--gtest_color=no", f"--gtest_filter={tests}"]
    with Process(command, contender) as process:
        outcome = process.wait(SECONDS)
    if outcome.status != 0:
        # Each test's own output ends in a verdict, or, after a crash, in nothing.
        tests = outcome.stdout.split("[ RUN      ] ")[1:]
        failed = [
            test[:1500] for test in tests if not re.search(r"^\[ +(OK|SKIPPED) +\]", test, re.MULTILINE)
        ]
        print(*failed, sep="\n")
    outcome.require_success()
    assert re.search(r"\[  PASSED  \] [1-9]", outcome.stdout), "no test ran"
    if contender is not DRIVER:
        outcome.require_pool_use()


@pytest.mark.usefixtures("idle_card")
@pytest.mark.parametrize("contender", [DRIVER, SYNC, ORDERED], ids=lambda contender: contender.name)
def test_contract_suite(contender: Contender) -> None:
    require_passing_suite(contender)


@pytest.mark.usefixtures("idle_card")
def test_contract_suite_with_the_drivers_pools() -> None:
    require_passing_suite(SYNC.with_variables(**DRIVERS_POOLS), "Pool.*:PoolBlock.*:StreamOrder.*")


@pytest.fixture(scope="module")
def plays(card: Card) -> dict[str, Outcome]:
    """Side by side. A pool of a set size stays mapped in company, and leaves the driver's play its room."""
    card.wait_until_idle()
    with contextlib.ExitStack() as stack:
        players = {
            contender.name: stack.enter_context(Process(PLAYER, contender.with_variables(HBMSHIM_POOL="10%")))
            for contender in (DRIVER, SYNC, ORDERED)
        }
        return {name: player.wait(PLAY_SECONDS) for name, player in players.items()}


@both_free_modes
def test_differential_play(plays: dict[str, Outcome], contender: Contender) -> None:
    drivers_play, outcome = plays[DRIVER.name], plays[contender.name]
    drivers_play.require_success()
    expected = drivers_play.stdout.splitlines()
    assert len(expected) >= STEPS

    pairs = enumerate(itertools.zip_longest(expected, outcome.stdout.splitlines()), start=1)
    differences = [
        f"line {n}\n  driver: {truth}\n  shim:   {line}" for n, (truth, line) in pairs if line != truth
    ]
    if differences:
        raise outcome.error(
            "\n".join([f"{len(differences)} lines differ, status {outcome.status}", *differences[:8]])
        )
    outcome.require_success()
    outcome.require_pool_use()
