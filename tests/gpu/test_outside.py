"""Kernels' stacks, deep binding, UCX, handles that stay open, and a limit on addresses."""

import json
import sys
from pathlib import Path

import pytest
from harness.build import program
from harness.card import Card
from harness.contender import DRIVER, SYNC, Contender
from harness.meter import LEAST_SHARE, Meter
from harness.process import Process, run
from harness.units import GIB, KIB, MIB
from limits import LIMIT, mib, output_of, require_within
from members import StartMember

from scripts import script

ROOT = Path(__file__).resolve().parents[2]
OUT_OF_MEMORY = 2


def test_stacks_get_room_or_are_refused(limited: Contender, meter: Meter) -> None:
    with meter.watch() as held, Process(program("stacks"), limited) as process:
        process.expect("ready", 10)
        meter.wait_until_premapped(LIMIT)
        process.resume()
        process.expect("full", 10)
        assert meter.held() >= LEAST_SHARE * LIMIT
        answers = dict(process.finish(10).lines("answer"))
    print(answers, mib(max(held)))
    assert len(answers) == 9
    for name, answer in answers.items():
        assert answer == ("cudaErrorMemoryAllocation" if name.startswith("large") else "cudaSuccess"), name
    require_within(max(held))


def test_a_runtime_with_deep_binding_uses_the_pool_and_keeps_the_limit(limited: Contender) -> None:
    linked = output_of(["ldd", *program("runtime_shared")], DRIVER)
    runtime = next(word for word in linked.split() if "/libcudart.so" in word)
    outcome = run(script("deep_bound_runtime.py", runtime), limited)
    assert outcome.value("too_large") == OUT_OF_MEMORY
    for step in ("allocate", "driver_frees", "driver_allocates", "free"):
        assert outcome.value(step) == 0, step
    assert outcome.served() == [2]


@pytest.mark.usefixtures("idle_card")
@pytest.mark.parametrize("version", ["1.15.0.post2", "1.22.0"])
def test_ucx_sees_what_it_sees_without_the_shim(version: str) -> None:
    folder = ROOT / ".deps/ucx" / version
    if not folder.exists():
        pytest.skip("needs the UCX that ./dev test installs")
    command = [sys.executable, str(ROOT / "tests/ucx/client.py"), str(folder), "local", "early"]
    truth, seen = (
        json.loads(
            run(command, each.with_variables(UCX_TLS="self", UCX_MODULES="cuda")).stdout.splitlines()[-1]
        )
        for each in (DRIVER, SYNC)
    )
    print(truth, seen)
    assert seen["listens"]
    assert all(block["known"] and len(block["events"]) == 2 for block in seen["blocks"])
    # An old UCX cannot patch every driver from every distance.
    assert seen == truth or not truth["listens"]


def test_a_handle_that_stays_open_keeps_no_chunk(start: StartMember, meter: Meter) -> None:
    exporter, importer = start(SYNC, HBMSHIM_POOL="grow"), start(SYNC, HBMSHIM_POOL="off")
    contexts = meter.held()
    block = exporter.allocate(2 * MIB)
    exporter.call("write", block, 7)
    view = importer.call("ipc_open", exporter.call("ipc_handle", block))
    exporter.call("free_all")
    importer.call("fill", 1 << 40)  # which makes the exporter give back its chunk
    importer.call("free_all")
    meter.wait_until_between(0, contexts + 16 * MIB)
    assert importer.call("read", view) == 7


def test_an_address_limit_leaves_the_program_its_addresses(start: StartMember, card: Card) -> None:
    launcher = ["sh", "-c", f'ulimit -v {(card.total + 64 * GIB) // KIB}; exec "$@"', "sh"]
    sizes = {}
    for contender in (DRIVER, SYNC):
        member = start(contender, launcher)
        member.allocate(GIB)
        sizes[contender.name] = (
            int(Path(f"/proc/{member.process.pid}/statm").read_text().split()[0]) * 4 * KIB
        )
    print({name: mib(size) for name, size in sizes.items()})
    assert sizes[SYNC.name] <= sizes[DRIVER.name] + 512 * MIB
