"""Host memory behind allocations that a limit, or the card, cannot hold."""

import contextlib
import statistics
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from comparison import DRIVERS_POOLS
from harness.build import REPOSITORY, program
from harness.card import Card
from harness.contender import DRIVER, Contender
from harness.meter import Meter
from harness.outcome import Outcome, RunError
from harness.process import Process
from harness.units import GIB
from limits import LIMIT, hbmshim, mib, outside, under_limit
from matrix import COMMON

from scripts import PYTHON_SECONDS, needs_package, script

TRAINING = [sys.executable, str(REPOSITORY / "tools/bench/workloads/large_training.py")]
RUN_SECONDS = 40

Jobs = dict[str, Process]


@pytest.fixture(scope="module")
def jobs(card: Card, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Jobs]:
    """All import at once, and then wait for their turn without a context."""
    limited = under_limit(tmp_path_factory.mktemp("ledgers"))
    launches = {
        "reference": (TRAINING, DRIVER),
        "limited": (hbmshim("run", "--limit", "4G", "--", *TRAINING), outside(limited)),
        "spilling": (hbmshim("run", "--limit", "4G", "--spill", "8G", "--", *TRAINING), outside(limited)),
        "products": (script("torch_across_border.py"), limited.with_variables(**COMMON, HBMSHIM_SPILL="8G")),
    }
    card.wait_until_idle()
    with contextlib.ExitStack() as stack:
        started = {name: stack.enter_context(Process(*launch)) for name, launch in launches.items()}
        for job in started.values():
            with contextlib.suppress(RunError):  # its own test reports that
                job.expect("ready", PYTHON_SECONDS)
        yield started


def take_turn(job: Process, card: Card) -> tuple[Outcome, int]:
    """Also returns the most that the card was seen to hold."""
    meter = Meter(card)
    job.resume()
    most = 0
    with ThreadPoolExecutor(1) as threads:
        waiting = threads.submit(job.wait, RUN_SECONDS)
        while not waiting.done():
            most = max(most, meter.held())
            time.sleep(0.001)
    return waiting.result(), most


def host_bytes() -> dict[str, int]:
    """What spill goes by: the memory in use on the machine, and in this cgroup if that is of version 2."""
    figures = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
    used = {"machine": (int(figures["MemTotal:"]) - int(figures["MemAvailable:"])) * 1024}
    cgroup = Path("/proc/self/cgroup").read_text().splitlines()[-1].partition("::")[2]
    with contextlib.suppress(OSError):
        used["cgroup"] = int(Path(f"/sys/fs/cgroup{cgroup}/memory.current").read_text())
    return used


@needs_package("torch")
def test_training_that_a_limit_ends_finishes_with_spill(jobs: Jobs, card: Card) -> None:
    reference, needed = take_turn(jobs["reference"], card)
    reference.require_success()

    refused, _ = take_turn(jobs["limited"], card)
    assert refused.status != 0 and "OutOfMemoryError" in refused.stderr, refused.error("was not refused")

    spilling, held = take_turn(jobs["spilling"], card)
    spilling.require_success()
    steps = [statistics.median(outcome.samples("step")) for outcome in (reference, spilling)]
    print(f"needs {mib(needed)}, held {mib(held)} with spill; seconds a step: {steps}\n{spilling.stderr}")
    losses = reference.samples("loss")
    assert losses[-1] < losses[0]
    assert spilling.samples("loss") == losses
    assert 5 * GIB < needed < 7 * GIB
    assert 0.85 * LIMIT < held <= LIMIT
    assert spilling.stderr.count("spilling to host memory") == 1


@needs_package("torch")
def test_cublas_works_on_mixed_and_spilled_blocks(jobs: Jobs, card: Card) -> None:
    outcome, _ = take_turn(jobs["products"], card)
    outcome.require_success()
    assert len(outcome.samples("products")) == 8


@pytest.mark.usefixtures("idle_card")
@pytest.mark.parametrize(
    "variables", [{}, {"HBMSHIM_LIMIT": "none"}, DRIVERS_POOLS], ids=["limit", "card", "drivers_pools"]
)
def test_copies_memsets_and_queries_work_and_host_memory_goes_back(
    limited: Contender, variables: dict[str, str]
) -> None:
    contender = limited.with_variables(HBMSHIM_SPILL="8G", **variables)
    with Process(program("spilled"), contender) as job:
        spilled = job.expect("holding", RUN_SECONDS).value("spilled")
        holding = host_bytes()
        job.resume()
        job.expect("freed", RUN_SECONDS)
        returned = {name: holding[name] - used for name, used in host_bytes().items()}
        job.finish(RUN_SECONDS)
    print(f"spilled {mib(spilled)}, and got back", {name: mib(size) for name, size in returned.items()})
    assert returned["machine"] > 0.7 * spilled
