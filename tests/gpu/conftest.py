"""Fixtures for the tests that need a card. This process never makes a context: the pool would give way."""

import pytest
from harness.card import Card, NoCardError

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


@pytest.fixture(scope="session")
def versions(pytestconfig: pytest.Config, card: Card) -> dict[str, str]:
    """The version of each program that was tested, printed at the end."""
    return pytestconfig.stash.setdefault(VERSIONS, {"card": str(card)})


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    if tested := config.stash.get(VERSIONS, None):
        terminalreporter.section("versions")
        for name, version in sorted(tested.items(), key=lambda entry: entry[0].lower()):
            terminalreporter.line(f"{name:<20}{version}")
