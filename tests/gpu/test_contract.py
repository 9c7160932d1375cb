"""The driver-API suites of tests/contract, on the real driver."""

import itertools
import os
import re

import pytest
from comparison import both_free_modes
from harness.build import BUILD_DIR
from harness.card import Card
from harness.contender import DRIVER, ORDERED, SYNC, Contender
from harness.outcome import Outcome
from harness.process import Process, run

SECONDS = 90
STEPS = 100_000
SEED = os.environ.get("DIFFERENTIAL_SEED", "1")
PLAYER = [str(BUILD_DIR / "bin" / "differential_player"), "--seed", SEED, "--steps", str(STEPS)]


@pytest.mark.usefixtures("idle_card")
@pytest.mark.parametrize("contender", [DRIVER, SYNC, ORDERED], ids=lambda contender: contender.name)
def test_contract_suite(contender: Contender) -> None:
    with Process([str(BUILD_DIR / "bin" / "contract_tests"), "--gtest_color=no"], contender) as process:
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


@pytest.fixture(scope="module")
def drivers_play(card: Card) -> Outcome:
    card.wait_until_idle()
    return run(PLAYER, DRIVER, SECONDS)


@both_free_modes
def test_differential_play(drivers_play: Outcome, idle_card: Card, contender: Contender) -> None:
    expected = drivers_play.stdout.splitlines()
    assert len(expected) >= STEPS
    with Process(PLAYER, contender) as process:
        outcome = process.wait(SECONDS)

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
