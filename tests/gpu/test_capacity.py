"""The pool costs a program next to none of the card. test_splitting.py has the slower cases."""

import pytest
from comparison import both_free_modes
from harness.build import program
from harness.card import Card
from harness.contender import DRIVER, SYNC, Contender
from harness.process import run
from harness.units import MIB


@pytest.mark.parametrize(
    ("arguments", "result"),
    [
        pytest.param(("largest",), "largest", id="one_block"),
        pytest.param(("fill", 20 * MIB), "filled", id="many_blocks"),
    ],
)
def test_gets_what_the_driver_gives(card: Card, arguments: tuple[object, ...], result: str) -> None:
    def reach(contender: Contender) -> float:
        card.wait_until_idle()
        return run(program("capacity", *arguments), contender).value(result)

    assert reach(SYNC) >= 0.99 * reach(DRIVER)


@pytest.mark.usefixtures("idle_card")
@both_free_modes
@pytest.mark.parametrize("size", [512 * MIB, 32 * MIB], ids=["whole_chunks", "parts_of_chunks"])
def test_checkerboard_leaves_room_for_a_large_block(contender: Contender, size: int) -> None:
    outcome = run(program("capacity", "holes", size), contender)
    assert outcome.value("written") >= 0.45 * outcome.value("card")
