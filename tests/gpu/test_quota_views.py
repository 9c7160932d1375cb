"""What a job under a limit is told: the size of its card, what is free, and why it was refused."""

import re

import pytest
from harness.contender import Contender
from harness.meter import Meter
from harness.units import GIB, MIB
from limits import (
    LIMIT,
    POOL_MODES,
    needs_nvidia_smi,
    nvidia_smi_bytes,
    output_of,
    require_most_of,
    require_within,
)
from members import StartMember

from scripts import needs_package


@needs_package("pynvml")
@pytest.mark.parametrize("version", [1, 2])
def test_pynvml_shows_the_limit(start: StartMember, version: int) -> None:
    member = start(HBMSHIM_POOL="grow")
    member.allocate(GIB)
    memory = member.call("pynvml_memory", version)
    assert memory["total"] == LIMIT, memory
    assert memory["free"] + memory["used"] + memory["reserved"] == LIMIT, memory
    assert memory["used"] >= GIB, memory
    assert memory["free"] == pytest.approx(member.call("free_bytes"), abs=0.01 * LIMIT), memory


@needs_nvidia_smi
def test_nvidia_smi_query_shows_the_limit(limited: Contender) -> None:
    assert nvidia_smi_bytes("--query-gpu=memory.total", limited)[0] == LIMIT


@needs_nvidia_smi
def test_nvidia_smi_table_shows_the_limit(limited: Contender) -> None:
    table = output_of(["nvidia-smi"], limited)
    assert re.search(rf"MiB / +{LIMIT // MIB}MiB", table), table


@pytest.mark.parametrize(("pool", "premapped"), [*((pool, False) for pool in POOL_MODES), ("auto", True)])
def test_reported_free_memory_is_one_block(
    start: StartMember, meter: Meter, pool: str, premapped: bool
) -> None:
    member = start(HBMSHIM_POOL=pool)
    context = meter.held()
    if premapped:
        member.allocate(1)
        member.call("free_all")
        meter.wait_until_premapped(LIMIT)
    free = member.call("free_bytes")
    member.allocate(free)
    require_within(meter.held())
    require_most_of(free, context)


def test_limit_too_small_for_a_context_fails_at_the_start(start: StartMember) -> None:
    member = start(context=False, HBMSHIM_LIMIT="100M", HBMSHIM_LOG="warn", HBMSHIM_LOG_FILE="stderr")
    status = member.call("init")
    lines = member.outcome().stderr.splitlines()
    assert status != 0, lines
    assert len(lines) == 1, lines
    assert all(word in lines[0].lower() for word in ("limit", "100", "context")), lines


def test_only_the_first_refusal_is_logged(start: StartMember) -> None:
    quiet = {"HBMSHIM_GROUP": "job", "HBMSHIM_LOG": "warn", "HBMSHIM_LOG_FILE": "stderr"}
    holder, asker = start(**quiet), start(**quiet)
    holder.allocate(2 * GIB)
    for _ in range(3):
        assert asker.call("allocate", 3 * GIB) is None
    lines = asker.outcome().stderr.splitlines()
    assert len(lines) == 1, lines
    for gib in (3, LIMIT // GIB):
        assert re.search(rf"\b({gib}(\.0+)? ?G|{gib * 1024}(\.0+)? ?M)", lines[0]), lines
    assert re.search(rf"\b{holder.process.pid}\b", lines[0]), lines
