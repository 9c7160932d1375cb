"""On every route a program gets nearly all of its limit, and the card never holds more for it."""

import functools
import time
from collections.abc import Callable

import pytest
from comparison import DRIVERS_POOLS
from harness.build import program
from harness.card import Card
from harness.contender import DRIVER, Contender
from harness.meter import LEAST_SHARE, Meter
from harness.outcome import Outcome
from harness.process import Process
from limits import (
    LIMIT,
    mib,
    needs_nvidia_smi,
    nvidia_smi_bytes,
    require_most_of,
    require_within,
    under_limit,
)

# Those that can do without the pool come first: each then starts with the limit mapped and idle.
ROUTES = {
    "auto": (
        *("default_pool", "default_pool_odd", "explicit_pool", "per_thread_stream"),
        *("captured_graph", "graph_node", "array", "array_odd", "mipmap", "handle", "mapping", "managed"),
        *("beside_kept_pool", "malloc", "malloc_odd", "malloc_small", "pitched", "all_at_once"),
    ),
    "grow": ("malloc_odd", "malloc_small", "default_pool", "all_at_once"),
    "off": ("malloc_odd", "malloc_small", "pitched", "captured_graph", "all_at_once"),
    "auto_drivers_pools": (
        *("default_pool", "default_pool_odd", "explicit_pool", "per_thread_stream"),
        *("beside_kept_pool", "all_at_once"),
    ),
    "grow_drivers_pools": ("default_pool", "all_at_once"),
}
# The program cannot tell how much the driver takes for these, so they are judged by the card alone.
UNKNOWN_FOOTPRINT = ("default_pool_odd", "array_odd", "beside_kept_pool")
SECONDS_PER_POOL_MODE = 30

Fills = Callable[[str], dict[str, Outcome]]


def is_finished(outcome: Outcome, route: str) -> bool:
    return f"finished {route}" in outcome.stdout.splitlines()


@pytest.fixture(scope="module")
def fills(card: Card, tmp_path_factory: pytest.TempPathFactory) -> Fills:
    """One process plays all routes of a pool mode. If it fails at one, another takes up those after it."""

    @functools.cache
    def outcomes_under(pool: str) -> dict[str, Outcome]:
        mode, _, drivers_pools = pool.partition("_")
        variables = {"HBMSHIM_POOL": mode, **(DRIVERS_POOLS if drivers_pools else {})}
        contender = under_limit(tmp_path_factory.mktemp("ledgers")).with_variables(**variables)
        deadline = time.monotonic() + SECONDS_PER_POOL_MODE
        outcomes: dict[str, Outcome] = {}
        left = list(ROUTES[pool])
        while left and time.monotonic() < deadline:
            with Process(program("fill", LIMIT, Meter(card).baseline, *left), contender) as process:
                outcome = process.wait(max(1, deadline - time.monotonic()))
            played = sum(is_finished(outcome, route) for route in left) + 1
            if not outcome.lines("result"):  # no route is to blame
                played = len(left)
            outcomes |= dict.fromkeys(left[:played], outcome)
            del left[:played]
        return outcomes

    return outcomes_under


@pytest.mark.parametrize(("pool", "route"), [(pool, route) for pool in ROUTES for route in ROUTES[pool]])
def test_route_fills_the_limit_and_gives_it_back(fills: Fills, pool: str, route: str) -> None:
    outcome = fills(pool).get(route)
    assert outcome is not None, "earlier routes used up the time"
    if not is_finished(outcome, route):
        outcome.require_success()

    context = outcome.value("context")
    names = (route, f"{route}.then")
    for name in names:
        figures = [
            f"{figure} {mib(outcome.value(f'{name}.{figure}'))}" for figure in ("granted", "held", "peak")
        ]
        print(f"{pool} {name}: context {mib(context)}, {', '.join(figures)}")
    for name in names:
        require_within(outcome.value(f"{name}.peak"))
        assert outcome.value(f"{name}.held") >= LEAST_SHARE * LIMIT, name
        if name not in UNKNOWN_FOOTPRINT:
            require_most_of(outcome.value(f"{name}.granted"), context)


@pytest.mark.parametrize("query", ["cudaMemGetInfo", "cudaGetDeviceProperties", "cuDeviceTotalMem"])
def test_cuda_shows_a_card_of_the_limits_size(fills: Fills, query: str) -> None:
    assert fills("auto")[ROUTES["auto"][0]].value(query) == LIMIT


@needs_nvidia_smi
def test_plain_nvidia_smi_agrees_with_the_programs_reading(limited: Contender, meter: Meter) -> None:
    def used() -> int:
        return nvidia_smi_bytes("--query-gpu=memory.used", DRIVER)[0]

    idle = used()
    with Process(program("fill", LIMIT, meter.baseline, "malloc"), limited) as process:
        reading = process.expect("full", 10).value("malloc.held")
        held = used() - idle
        process.finish(10)
    require_within(held)
    assert held == pytest.approx(reading, rel=0.005)
