"""The processes of a group share one limit, and other jobs have their own."""

import time

import pytest
from harness.contender import Contender
from harness.meter import Meter
from harness.units import GIB, MIB
from limits import LIMIT, hbmshim, outside, require_most_of, require_within
from members import StartMember

GROUP = {"HBMSHIM_GROUP": "job"}
MARK = 0x5A
# The driver's overhead is measured in the background, and that must not pick up an import either.
MEASURING_SECONDS = 0.5


@pytest.mark.parametrize("launch", ["preload", "run"])
def test_jobs_started_apart_get_a_limit_each(
    start: StartMember, meter: Meter, limited: Contender, launch: str
) -> None:
    how = (limited,) if launch == "preload" else (outside(limited), hbmshim("run", "--limit", "4G", "--"))
    for _ in range(2):
        others = meter.held()
        job = start(*how)
        context = meter.held() - others
        require_most_of(job.call("fill", LIMIT), context)
        require_within(meter.held() - others)


def test_second_process_starts_while_the_first_has_mapped_the_limit(start: StartMember, meter: Meter) -> None:
    first = start(**GROUP)
    context = meter.held()
    block = first.allocate(2 * MIB)
    first.call("write", block, MARK)
    meter.wait_until_premapped(LIMIT)

    second = start(**GROUP)
    require_within(meter.held())
    granted = second.call("fill", LIMIT) + first.call("fill", LIMIT)
    require_within(meter.held())
    require_most_of(granted, 2 * context)
    assert first.call("read", block) == MARK


@pytest.mark.parametrize("memory", ["pool_block", "driver_block", "vmm_descriptor"])
def test_imported_memory_is_charged_once(
    start: StartMember, meter: Meter, tmp_path_factory: pytest.TempPathFactory, memory: str
) -> None:
    owner = start(**GROUP, HBMSHIM_POOL="off" if memory == "driver_block" else "auto")
    importer = start(**GROUP)
    contexts = meter.held()
    if memory == "vmm_descriptor":
        path = str(tmp_path_factory.mktemp("fd") / "socket")
        importer.call("listen", path)
        block = owner.call("create_and_send", GIB, path)
        imported = importer.call("receive_and_map", GIB)
    else:
        block = owner.allocate(GIB)
        imported = importer.call("ipc_open", owner.call("ipc_handle", block))
    owner.call("write", block + GIB - 1, MARK)
    assert importer.call("read", imported + GIB - 1) == MARK

    importer.allocate(2 * MIB)
    time.sleep(MEASURING_SECONDS)
    granted = GIB + 2 * MIB + importer.call("fill", LIMIT)
    require_within(meter.held())
    require_most_of(granted, contexts)


def test_allocation_waits_for_room(start: StartMember, meter: Meter) -> None:
    holder, waiter = start(**GROUP), start(**GROUP, HBMSHIM_WAIT="1s")
    holder.allocate(2 * GIB)
    asked_at = time.monotonic()
    assert waiter.call("allocate", 2 * GIB) is None
    assert time.monotonic() - asked_at >= 1

    waiter.begin("allocate", 2 * GIB)
    time.sleep(0.2)
    holder.call("free_all")
    assert waiter.answer() is not None
    require_within(meter.held())
