"""The holes in chunks serve whatever the driver would serve. Each case also runs with the pool off."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import TypeVar

import pytest
from comparison import DRIVERS_POOLS
from harness.build import program
from harness.card import Card
from harness.contender import NO_POOL, SYNC, Contender
from harness.meter import MOST_SHARE, Meter
from harness.outcome import Outcome, RunError
from harness.process import Process, run
from harness.units import GIB, MIB
from limits import hbmshim, mib, output_of, outside
from matrix import ASYNC_BACKEND, COMMON, EXPANDABLE

from scripts import PYTHON_SECONDS, needs_package, script

POOL = replace(SYNC, name="pool")
BOTH = (NO_POOL, POOL)
LEAST_SHARE = 0.995
SECONDS = 60
LIMIT_GIB = 8
LLAMA_GIB = 15

TENSOR_MIB = (2, 12, 30)
ROUTES = ("mem_create", "malloc_async", "graph", "array")
# A limit does not refuse a module, and this one is too small for those stacks.
CARD_ROUTES = (*ROUTES, "module", "stack")
# What the log must say of each.
OBSTACLES = {
    "kernel": "the GPU's work did not end",
    "callback": "the GPU's work did not end",
    "capture": "capture",
    "other_threads_capture": "capture",
}
# timeouts::kPauseIfNeeded is 5 s. A second wait of that length must not fit in.
GIVE_UP_SECONDS = 8

Key = TypeVar("Key")
Limit = Callable[[Contender, int], Contender]
Outcomes = dict[tuple[str, str], Outcome]  # by case and contender


@pytest.fixture(scope="module")
def limit(tmp_path_factory: pytest.TempPathFactory) -> Limit:
    folder = str(tmp_path_factory.mktemp("ledgers"))
    return lambda contender, gib: contender.with_variables(
        HBMSHIM_LIMIT=f"{gib}G", HBMSHIM_RUNTIME_DIR=folder
    )


def side_by_side(card: Card, jobs: Mapping[Key, Process]) -> dict[Key, Outcome]:
    """Contexts are made one by one, as without NVML's help a job would be charged for the others' too."""
    card.wait_until_idle()
    for job in jobs.values():
        with contextlib.suppress(RunError):  # its own test reports that
            job.expect("ready", PYTHON_SECONDS)
            job.resume()
            job.expect("context", SECONDS)
    for job in jobs.values():
        job.resume()
    return {key: job.wait(SECONDS) for key, job in jobs.items()}


def pair_of(outcomes: Outcomes, case: str, prefix: str = "") -> tuple[Outcome, Outcome]:
    """The runs with the pool off and on."""
    truth, outcome = (outcomes[case, contender.name] for contender in BOTH)
    show_both(case, truth, outcome, prefix)
    truth.require_success()
    outcome.require_success()
    outcome.require_pool_use()
    return truth, outcome


def splits(outcome: Outcome) -> str:
    """Sums up the log. A case that needed no split would pass with a pool that cannot split, and so fails."""
    pauses = re.findall(r"split (\d+) chunks in ([\d.]+) ms", outcome.log)
    if not pauses:
        raise outcome.error("split no chunk")
    times = [float(time) for _, time in pauses]
    chunks = sum(int(count) for count, _ in pauses)
    return (
        f"{chunks} splits in {len(times)} pauses, {sum(times):.0f} ms in all, the longest {max(times):.0f} ms"
    )


def show(title: str, outcome: Outcome, prefix: str = "") -> None:
    figures = [
        f"{name.removeprefix(prefix)} {mib(float(value)) if float(value) >= MIB else f'{float(value):.4g}'}"
        for name, value in outcome.lines("result")
        if name.startswith(prefix)
    ]
    print(f"\n{title}: {', '.join(figures)}", end="")


def show_both(title: str, truth: Outcome, outcome: Outcome, prefix: str = "") -> None:
    show(f"{title}, pool off", truth, prefix)
    show(f"{title}, pool", outcome, prefix)


@pytest.fixture(scope="module")
def torch_runs(card: Card, limit: Limit) -> Outcomes:
    """All import at once. Those under a limit then share the card, and the others have it in turn."""
    one_in_four = script("torch_one_in_four.py", *map(str, TENSOR_MIB))
    variables = {name: COMMON[name] for name in ("OMP_NUM_THREADS", "HF_HUB_OFFLINE")}
    with contextlib.ExitStack() as stack:

        def start(command: list[str], contender: Contender) -> Process:
            return stack.enter_context(Process(command, contender.with_variables(**variables)))

        alone = {("card", c.name): start(one_in_four, c) for c in BOTH}
        together = {("limit", c.name): start(one_in_four, limit(c, LIMIT_GIB)) for c in BOTH}
        llama = script("torch_rising_length.py")
        together |= {("llama", c.name): start(llama, limit(c, LLAMA_GIB)) for c in BOTH}
        backends = {
            ("backends", c.name): start(llama, limit(c, LLAMA_GIB).with_variables(**backend))
            for c, backend in ((NO_POOL, EXPANDABLE), (POOL, ASYNC_BACKEND))
        }
        outcomes: Outcomes = {}
        for key, job in alone.items():
            outcomes |= side_by_side(card, {key: job})
        return outcomes | side_by_side(card, together) | side_by_side(card, backends)


@needs_package("torch")
@pytest.mark.parametrize("size", TENSOR_MIB)
@pytest.mark.parametrize("room", ["card", "limit"])
def test_pytorch_keeps_one_tensor_in_four(torch_runs: Outcomes, room: str, size: int) -> None:
    truth, outcome = pair_of(torch_runs, room, f"{size}.")
    for each in (truth, outcome):
        for request in ("half", "nearly_all"):
            assert each.value(f"{size}.{request}") > 0, each.error(f"was refused {request}")
    # The two may keep a tensor more or less.
    assert outcome.value(f"{size}.said_free") == pytest.approx(truth.value(f"{size}.said_free"), rel=0.02)
    print(f"\nall sizes: {splits(outcome)}")


@needs_package("transformers")
def test_pytorch_reaches_the_same_length(torch_runs: Outcomes) -> None:
    truth, outcome = pair_of(torch_runs, "llama")
    truth.value("refused_length")  # or the limit was never reached
    expected = truth.samples("loss")
    assert len(outcome.samples("loss")) >= len(expected), outcome.error("was refused sooner")
    # Not exactly: attention adds up its gradients in any order.
    assert outcome.samples("loss")[: len(expected)] == pytest.approx(expected, rel=0.01)
    print(f"\n{splits(outcome)}")


@needs_package("transformers")
def test_the_async_backend_reaches_the_length_of_expandable_segments(torch_runs: Outcomes) -> None:
    expandable, outcome = (torch_runs["backends", contender.name] for contender in BOTH)
    for name, each in (("expandable segments, pool off", expandable), ("cudaMallocAsync, pool", outcome)):
        refused = dict(each.lines("result")).get("refused_length")
        print(f"\n{name}: refused at length {refused}", end="")
    expandable.require_success()
    outcome.require_success()
    expandable.value("refused_length")  # or the limit was never reached
    expected, losses = expandable.samples("loss"), outcome.samples("loss")
    # A step allocates hundreds of tensors.
    assert sum(outcome.served()) > 100 * len(losses), outcome.error("left its tensors to the driver")
    assert len(losses) >= len(expected), outcome.error("was refused sooner")
    assert losses[: len(expected)] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("pattern", ["checkerboard", "churn"])
def test_fragmented_card_gives_what_the_driver_gives(card: Card, pattern: str) -> None:
    def play(contender: Contender) -> Outcome:
        card.wait_until_idle()
        with Process(program("holes_capacity", pattern), contender) as process:
            return process.wait(2 * SECONDS)

    truth, outcome = pair_of({(pattern, contender.name): play(contender) for contender in BOTH}, pattern)
    print(f"\n{splits(outcome)}")
    for name in ("largest", "total"):
        assert outcome.value(name) >= LEAST_SHARE * truth.value(name), name
    for name in ("largest", "filled"):
        expected, found = (each.value(name) / each.value("said_free") for each in (truth, outcome))
        assert found >= LEAST_SHARE * expected, f"{name}, of what cudaMemGetInfo calls free"
    assert outcome.value("hits") == outcome.value("pairs"), "the emptied pool serves from whole chunks again"


def require_served_from_holes(truth: Outcome, outcome: Outcome, route: str) -> None:
    show_both(route, truth, outcome, f"{route}.")
    for each in (truth, outcome):
        each.value(f"{route}.seconds")  # the route's last word
    # Half of the smallest need, the module's.
    assert outcome.value(f"{route}.holes_left") <= outcome.value(f"{route}.holes") - 128 * MIB


def play_routes(card: Card, limit: Limit, room: str, contender: Contender, *routes: str) -> Outcome:
    contender = contender.with_variables(CUDA_MODULE_LOADING="LAZY")
    # The driver takes seconds to fill a card with small blocks.
    size, contender = (32 * MIB, contender) if room == "card" else (8 * MIB, limit(contender, LIMIT_GIB))
    card.wait_until_idle()
    with Process(program("holes_routes", size, *routes), contender) as process:
        return process.wait(SECONDS)


@pytest.fixture(scope="module")
def route_runs(card: Card, limit: Limit) -> Callable[[str, str], list[Outcome]]:
    """One process plays all routes. If it fails at one, another takes up those after it."""

    @functools.cache
    def play(room: str, pool: bool, routes: tuple[str, ...]) -> Outcome:
        return play_routes(card, limit, room, BOTH[pool], *routes)

    def outcome_of(room: str, pool: bool, route: str) -> Outcome:
        routes: tuple[str, ...] = CARD_ROUTES if room == "card" else ROUTES
        while True:
            outcome = play(room, pool, routes)
            finished = sum(name.endswith(".seconds") for name, _ in outcome.lines("result"))
            if finished == len(routes):
                outcome.require_success()
            if routes.index(route) <= finished:
                return outcome
            routes = routes[finished + 1 :]

    return lambda room, route: [outcome_of(room, pool, route) for pool in (False, True)]


@pytest.mark.parametrize(
    ("room", "route"), [*(("card", route) for route in CARD_ROUTES), *(("limit", route) for route in ROUTES)]
)
def test_other_route_gets_the_holes(
    route_runs: Callable[[str, str], list[Outcome]], room: str, route: str
) -> None:
    truth, outcome = route_runs(room, route)
    require_served_from_holes(truth, outcome, route)


@pytest.mark.parametrize("room", ["card", "limit"])
def test_a_pool_of_the_drivers_gets_the_holes(
    route_runs: Callable[[str, str], list[Outcome]], card: Card, limit: Limit, room: str
) -> None:
    truth, _ = route_runs(room, "malloc_async")
    outcome = play_routes(card, limit, room, POOL.with_variables(**DRIVERS_POOLS), "malloc_async")
    outcome.require_success()
    require_served_from_holes(truth, outcome, "malloc_async")


@contextlib.contextmanager
def fragmented(card: Card, size: int, contender: Contender, outcomes: list[Outcome]) -> Iterator[None]:
    """A job that has freed every second block waits meanwhile, and then checks the others."""
    card.wait_until_idle()
    with Process(program("holes_routes", size, "others"), contender) as job:
        job.expect("fragmented", SECONDS)
        yield
        outcomes.append(job.finish(SECONDS))


def test_neighbour_that_asks_gets_the_holes(card: Card) -> None:
    outcomes: list[Outcome] = []
    for contender in BOTH:
        with fragmented(card, 32 * MIB, contender, outcomes):
            run(program("holder", 40), contender, SECONDS)
    truth, outcome = outcomes
    require_served_from_holes(truth, outcome, "others")
    print(f"\n{splits(outcome)}")


def test_lowered_limit_gets_the_holes(card: Card, limit: Limit) -> None:
    lowered = LIMIT_GIB * 5 // 8 * GIB  # above the live half and the context
    outcomes: list[Outcome] = []
    for contender in BOTH:
        member = limit(contender, LIMIT_GIB).with_variables(HBMSHIM_GROUP=f"lowered-{len(outcomes)}")
        meter = Meter(card)
        with fragmented(card, 4 * MIB, member, outcomes):
            output_of(hbmshim("limit", member.variables["HBMSHIM_GROUP"], str(lowered)), outside(member))
            meter.wait_until_between(lowered / 2, MOST_SHARE * lowered)
    truth, outcome = outcomes
    require_served_from_holes(truth, outcome, "others")
    print(f"\n{splits(outcome)}")


@pytest.fixture(scope="module")
def obstacle_runs(card: Card, limit: Limit) -> Outcomes:
    with contextlib.ExitStack() as stack:
        jobs = {
            (name, c.name): stack.enter_context(Process(program("holes_obstacles", name), limit(c, 2)))
            for name in OBSTACLES
            for c in BOTH
        }
        return side_by_side(card, jobs)


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_move_gives_up_at_an_obstacle_and_harms_nothing(obstacle_runs: Outcomes, obstacle: str) -> None:
    truth, outcome = pair_of(obstacle_runs, obstacle)
    assert truth.value("during.granted") == truth.value("after.granted") == 1
    assert (outcome.value("during.granted"), outcome.value("after.granted")) == (0, 1), outcome.error(
        "did not do as expected"
    )
    assert outcome.value("during.seconds") < GIVE_UP_SECONDS
    assert re.search(f"cannot take back .* of holes: .*{OBSTACLES[obstacle]}", outcome.log), outcome.log
    print(f"\n{splits(outcome)}")
