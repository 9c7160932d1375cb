"""`hbmshim status` and `hbmshim limit` on a running job."""

import json
import time
from typing import Any

import pytest
from harness.contender import DRIVER, Contender
from harness.meter import MOST_SHARE, Meter
from harness.units import GIB, MIB
from limits import (
    LIMIT,
    POOL_MODES,
    hbmshim,
    needs_nvidia_smi,
    nvidia_smi_bytes,
    output_of,
    outside,
    require_most_of,
    require_within,
)
from members import StartMember

GROUP = "job"
MARK = 0x5A
PARTS = ("live_bytes", "idle_bytes", "holes_bytes", "overhead_bytes")
# A pool hit does not touch the ledger, so a process publishes its figures in the background.
PUBLISHING_SECONDS = 0.5


def device_status(limited: Contender) -> Any:
    (group,) = json.loads(output_of(hbmshim("status", "--json"), outside(limited)))["groups"]
    assert group["name"] == GROUP
    return group["devices"][0]


def set_limit(limited: Contender, gib: int) -> None:
    output_of(hbmshim("limit", GROUP, f"{gib}G"), outside(limited))
    assert device_status(limited)["limit_bytes"] == gib * GIB


@needs_nvidia_smi
@pytest.mark.parametrize("pool", POOL_MODES)
def test_status_adds_up_to_the_drivers_figure(
    start: StartMember, meter: Meter, limited: Contender, pool: str
) -> None:
    member = start(HBMSHIM_GROUP=GROUP, HBMSHIM_POOL=pool)
    context = meter.held()
    for size in (GIB, MIB + 512, 1000):
        member.allocate(size)
    assert member.call("allocate", LIMIT) is None
    time.sleep(PUBLISHING_SECONDS)

    device = device_status(limited)
    (driver,) = nvidia_smi_bytes("--query-compute-apps=used_memory", DRIVER)
    (process,) = device["processes"]
    figures = f"NVML {driver}, context {context}, status {process}"
    print(figures)
    assert (device["limit_bytes"], process["pid"], process["refusals"]) == (LIMIT, member.process.pid, 1)
    assert sum(process[part] for part in PARTS) == pytest.approx(driver, rel=0.01), figures
    assert process["charge_bytes"] == pytest.approx(driver, rel=0.01), figures
    assert process["live_bytes"] == pytest.approx(GIB + 2 * MIB, abs=2 * MIB), figures
    assert process["overhead_bytes"] == pytest.approx(context, abs=0.01 * LIMIT), figures


def test_limit_is_lowered_and_raised(start: StartMember, meter: Meter, limited: Contender) -> None:
    member = start(HBMSHIM_GROUP=GROUP)
    context = meter.held()
    block = member.allocate(GIB)
    member.call("write", block, MARK)
    meter.wait_until_premapped(LIMIT)

    set_limit(limited, 2)
    meter.wait_until_between(GIB, MOST_SHARE * 2 * GIB)
    assert member.call("allocate", GIB) is None

    set_limit(limited, 1)  # below what is live
    meter.wait_until_between(GIB, GIB + context + 0.01 * LIMIT)
    assert member.call("allocate", 64 * MIB) is None
    assert member.call("read", block) == MARK

    set_limit(limited, 8)
    granted = GIB + member.call("fill", 8 * GIB)
    require_within(meter.held(), 8 * GIB)
    require_most_of(granted, context, 8 * GIB)
    assert member.call("read", block) == MARK
