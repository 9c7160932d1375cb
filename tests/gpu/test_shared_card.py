"""A card that several jobs share: idle memory harms and misleads nobody, and `status` shows them all."""

import json
import os
import signal
import time
from collections.abc import Iterator

import pytest
from harness.card import Card
from harness.contender import DRIVER, SYNC, Contender
from harness.meter import Meter
from harness.outcome import Outcome
from harness.process import Process
from harness.units import GIB, MIB
from limits import hbmshim, needs_nvidia_smi, nvidia_smi_bytes, output_of, outside, under_limit
from members import StartMember

from scripts import PYTHON_SECONDS, importing, needs_package, script

SETTLING_SECONDS = 11

Jobs = dict[str, Process]


@pytest.fixture(scope="module", autouse=True)
def readers(card: Card, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Jobs]:
    contenders = {"plain": DRIVER, "pooled": SYNC, "bound": under_limit(tmp_path_factory.mktemp("ledgers"))}
    command = script("torch_memory_used.py")
    with importing({name: (command, contender) for name, contender in contenders.items()}) as started:
        yield started


def processes_in_status(contender: Contender) -> dict[int, dict[str, object]]:
    (card, *_) = json.loads(output_of(hbmshim("status", "--json"), outside(contender)))["cards"]
    return {process["pid"]: process for process in card["processes"]}


@needs_package("torch")
def test_two_limited_jobs_leave_the_rest_to_a_plain_one(start: StartMember, limited: Contender) -> None:
    with Process(script("torch_takes_the_rest.py"), DRIVER) as plain:
        plain.expect("ready", PYTHON_SECONDS)
        jobs = [start(HBMSHIM_LIMIT="30G") for _ in range(2)]
        blocks = [job.allocate(GIB) for job in jobs]
        plain.resume()
        left = plain.expect("holding", PYTHON_SECONDS).value("left")
        print(f"two jobs with 1 GiB each, and three contexts, take {left / MIB:.0f} MiB")
        assert left < 4.5 * GIB
        for job, block in zip(jobs, blocks, strict=True):
            job.call("write", block, 5)
            assert job.call("read", block) == 5
        listed = processes_in_status(limited)
        assert [listed[job.process.pid]["limit_bytes"] for job in jobs] == [30 * GIB] * 2
        assert listed[plain.pid]["shim"] is False


@needs_nvidia_smi
def test_a_settled_job_keeps_its_peak_and_still_makes_way(
    start: StartMember, meter: Meter, card: Card
) -> None:
    job = start(HBMSHIM_LIMIT="none")
    stranger = start(DRIVER, context=False)
    peak = meter.held() + 20 * GIB
    job.allocate(20 * GIB)
    job.call("free_all")
    card.wait_until_held()
    time.sleep(SETTLING_SECONDS)
    shown = nvidia_smi_bytes("--query-gpu=memory.used", DRIVER)[0]
    print(f"nvidia-smi shows {shown / MIB:.0f} MiB for a peak of {peak / MIB:.0f} MiB")
    assert shown == pytest.approx(peak, rel=0.1)

    stranger.call("make_context")
    stranger.allocate(card.total - 3 * GIB)


@needs_package("torch")
@needs_package("pynvml")
def test_nvml_follows_tensors_as_without_the_shim(readers: Jobs, card: Card) -> None:
    def take_turn(job: Process) -> Outcome:
        with job:
            job.expect("ready", PYTHON_SECONDS)
            # The figures are compared to a few MiB, so nothing of the previous job may be left.
            card.wait_until_idle()
            card.wait_until_steady()
            return job.finish(PYTHON_SECONDS)

    plain, pooled, bound = (take_turn(readers[name]) for name in ("plain", "pooled", "bound"))
    for result in ("device", "own"):
        wanted = plain.samples(result)
        print(
            result, *([round(used / MIB) for used in one.samples(result)] for one in (plain, pooled, bound))
        )
        assert pooled.samples(result) == pytest.approx(wanted, abs=4 * MIB)
        # Under a limit the card is the job's own, without what the driver reserves.
        steps = [used - bound.samples(result)[0] for used in bound.samples(result)]
        assert steps == pytest.approx([used - wanted[0] for used in wanted], abs=4 * MIB)


def test_a_free_is_back_at_once_for_a_process_that_cannot_ask(start: StartMember, card: Card) -> None:
    stranger, job = start(DRIVER), start(HBMSHIM_LIMIT="none")
    size = card.total // 4 * 3
    for _ in range(3):
        job.allocate(size)
        job.call("free_all")
        stranger.allocate(size)
        stranger.call("free_all")


def test_a_neighbours_pool_counts_as_free_until_it_is_stopped(
    start: StartMember, limited: Contender, card: Card
) -> None:
    holder = start(HBMSHIM_LIMIT="none", HBMSHIM_POOL="95%")
    other = start(HBMSHIM_LIMIT="none")
    holder.allocate(MIB)
    card.wait_until_held()
    assert other.call("free_bytes") > card.total - 2 * GIB

    os.kill(holder.process.pid, signal.SIGSTOP)
    try:
        assert other.call("allocate", card.total // 2) is None
        assert f"pid {holder.process.pid} " in other.outcome().log
        assert other.call("free_bytes") < card.total // 10
        assert processes_in_status(limited)[holder.process.pid]["unresponsive"]
    finally:
        os.kill(holder.process.pid, signal.SIGCONT)
    other.allocate(card.total - 2 * GIB)
