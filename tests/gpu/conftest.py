"""Fixtures for the tests that need a card. This process never makes a context: the pool would give way."""

import pytest
from harness.card import Card, NoCardError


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
