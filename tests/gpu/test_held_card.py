"""Whatever else needs HBM still gets it while the pool holds the card."""

from collections.abc import Iterator

import pytest
from comparison import DRIVERS_POOLS
from harness.build import program
from harness.card import HELD_SHARE, Card
from harness.contender import DRIVER, SYNC
from harness.process import Process, run
from matrix import EXPANDABLE

from scripts import PYTHON_SECONDS, importing, needs_package, script

POOL_SETTINGS = ("auto", "95%")

Jobs = dict[str, Process]


@pytest.fixture(scope="module", autouse=True)
def jobs(card: Card) -> Iterator[Jobs]:
    launches = {
        "expandable": (script("torch_takes_half.py", "open-pool"), SYNC.with_variables(**EXPANDABLE)),
        "jax": (script("jax_takes_half.py"), SYNC),
        "plain": (script("torch_takes_half.py"), DRIVER),
    }
    with importing(launches) as started:
        yield started


@pytest.mark.usefixtures("idle_card")
@pytest.mark.parametrize("use", ["stack_16k", "stack_64k", "array", "malloc_async", "mem_create"])
def test_driver_gets_memory(use: str) -> None:
    assert run(program("beside_pool", use), SYNC).value("held_share") >= HELD_SHARE


@pytest.mark.usefixtures("idle_card")
def test_a_pool_of_the_drivers_gets_memory() -> None:
    outcome = run(program("beside_pool", "malloc_async"), SYNC.with_variables(**DRIVERS_POOLS))
    assert outcome.value("held_share") >= HELD_SHARE


def take_half_beside_own_pool(card: Card, job: Process) -> None:
    with job:
        job.expect("imported", PYTHON_SECONDS)
        job.resume()
        job.expect("ready", PYTHON_SECONDS)
        card.wait_until_held()
        assert job.finish(PYTHON_SECONDS).value("taken") >= 0.49


@needs_package("torch")
def test_expandable_segments_take_half(idle_card: Card, jobs: Jobs) -> None:
    take_half_beside_own_pool(idle_card, jobs["expandable"])


@needs_package("jax")
def test_jax_takes_half(idle_card: Card, jobs: Jobs) -> None:
    take_half_beside_own_pool(idle_card, jobs["jax"])


@pytest.mark.usefixtures("idle_card")
@pytest.mark.parametrize("pool", POOL_SETTINGS)
def test_two_processes_start_together(pool: str) -> None:
    command, contender = program("holder", 40), SYNC.with_variables(HBMSHIM_POOL=pool)
    with Process(command, contender) as first, Process(command, contender) as second:
        both = (first, second)
        for process in both:
            process.expect("ready", 10)
        for process in both:
            process.resume()
        for process in both:
            process.expect("holding", 20)
        for process in both:
            process.finish(20)


@pytest.mark.parametrize("pool", POOL_SETTINGS)
def test_later_process_with_shim_gets_memory(idle_card: Card, pool: str) -> None:
    contender = SYNC.with_variables(HBMSHIM_POOL=pool)
    with Process(program("holder", 0), contender) as holder:
        holder.resume()
        holder.expect("holding", 20)
        idle_card.wait_until_held()
        run(program("holder", 50), contender)
        holder.finish(20)


@needs_package("torch")
def test_later_job_without_shim_takes_half(idle_card: Card, jobs: Jobs) -> None:
    with Process(program("holder", 0), SYNC) as holder, jobs["plain"] as job:
        job.expect("ready", PYTHON_SECONDS)
        holder.resume()
        holder.expect("holding", 20)
        idle_card.wait_until_held()
        assert job.finish(PYTHON_SECONDS).value("taken") >= 0.49
        holder.finish(20)
