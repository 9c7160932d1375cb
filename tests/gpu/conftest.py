"""Fixtures for the tests that need a card. This process never makes a context: the pool would give way."""

import contextlib
from collections.abc import Iterator, Sequence

import pytest
from harness.card import Card, NoCardError
from harness.contender import Contender
from harness.meter import Meter
from harness.process import Process
from limits import under_limit
from members import Member, StartMember

from scripts import script

VERSIONS = pytest.StashKey[dict[str, str]]()


@pytest.fixture(scope="session", autouse=True)
def card() -> Card:
    try:
        return Card()
    except NoCardError as error:
        pytest.skip(f"needs a GPU: {error}")


@pytest.fixture
def idle_card(card: Card) -> Card:
    card.wait_until_idle()
    return card


@pytest.fixture
def meter(card: Card) -> Meter:
    return Meter(card)


@pytest.fixture
def limited(tmp_path_factory: pytest.TempPathFactory) -> Contender:
    return under_limit(tmp_path_factory.mktemp("ledgers"))


@pytest.fixture
def start(limited: Contender, meter: Meter) -> Iterator[StartMember]:
    """Starts members under the limit, after the meter, and ends them with the test."""
    with contextlib.ExitStack() as stack:

        def start_member(
            contender: Contender = limited,
            launcher: Sequence[str] = (),
            context: bool = True,
            **variables: str,
        ) -> Member:
            command = [*launcher, *script("member.py")]
            member = Member(stack.enter_context(Process(command, contender.with_variables(**variables))))
            if context:
                member.call("make_context")
            return member

        yield start_member


@pytest.fixture(scope="session")
def versions(pytestconfig: pytest.Config, card: Card) -> dict[str, str]:
    """The version of each program that was tested, printed at the end."""
    return pytestconfig.stash.setdefault(VERSIONS, {"card": str(card)})


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    if tested := config.stash.get(VERSIONS, None):
        terminalreporter.section("versions")
        for name, version in sorted(tested.items(), key=lambda entry: entry[0].lower()):
            terminalreporter.line(f"{name:<20}{version}")
