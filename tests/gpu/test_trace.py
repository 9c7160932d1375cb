"""Traces of real programs, as the report tells them."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from comparison import DRIVERS_POOLS
from harness.build import COMMAND, REPOSITORY, program
from harness.contender import SYNC
from harness.process import Process, run
from harness.units import MIB
from matrix import COMMON, NO_CACHE, TORCHRUN

from scripts import PYTHON_SECONDS, WORKLOADS, needs_package, script

LEAKING_PROGRAM = REPOSITORY / "tests/gpu/programs/planted_leak.cu"
LEAKING_SCRIPT = WORKLOADS / "torch_planted_leak.py"


def report(folder, *options):
    return subprocess.run(
        [COMMAND, "report", folder, *options], check=True, text=True, stdout=subprocess.PIPE, timeout=60
    ).stdout


def top_line(folder):
    text = report(folder)
    print(text[:5000])
    lines = text.splitlines()
    return lines[next(number for number, line in enumerate(lines) if "CALL SITE" in line) + 1]


def planted_line(source: Path):
    lines = source.read_text().splitlines()
    number = next(number for number, line in enumerate(lines, start=1) if line.endswith("the planted leak"))
    return f"{source.name}:{number} "


def smi_bytes():
    query = ["nvidia-smi", "--query-compute-apps=used_memory", "--format=csv,noheader,nounits"]
    return int(subprocess.run(query, check=True, text=True, capture_output=True, timeout=10).stdout) * MIB


@pytest.mark.usefixtures("idle_card")
@pytest.mark.parametrize(
    "variables", [{}, {"HBMSHIM_POOL": "off"}, DRIVERS_POOLS], ids=["auto", "off", "drivers_pools"]
)
def test_cuda_program_with_a_planted_leak(tmp_path, variables):
    traced = SYNC.with_variables(HBMSHIM_TRACE=str(tmp_path), **variables)
    with Process(program("planted_leak"), traced) as process:
        process.expect("peak", 20)
        shown = smi_bytes()
        outcome = process.wait(10)
    outcome.require_success()

    assert planted_line(LEAKING_PROGRAM) in top_line(tmp_path)
    assert "240.0 MiB in 10 allocations from (anonymous namespace)::run_round" in outcome.log
    totals = json.loads(report(tmp_path, "--json"))
    assert (totals["allocations"], totals["frees"], totals["refusal_count"]) == (46, 36, 1)
    assert (totals["peak_bytes"], totals["leaked_bytes"]) == (257 * MIB, 240 * MIB)
    assert totals["processes"][0]["cards_at_peak"][0]["total_bytes"] == pytest.approx(shown, abs=2 * MIB)


@pytest.fixture(scope="module")
def torch_traces(card, tmp_path_factory):
    """The folder of each trace, as a future. The jobs run side by side, and end before any test goes on."""
    jobs = {
        "cache": (script(LEAKING_SCRIPT.name), {}),
        "no_cache": (script(LEAKING_SCRIPT.name), NO_CACHE),
        "torchrun": ([*TORCHRUN, str(WORKLOADS / "torch_ranks.py"), "gloo"], COMMON),
    }

    def trace(folder, command, variables):
        run(command, SYNC.with_variables(HBMSHIM_TRACE=str(folder), **variables), PYTHON_SECONDS)
        return folder

    card.wait_until_idle()
    with ThreadPoolExecutor(len(jobs)) as threads:
        return {
            name: threads.submit(trace, tmp_path_factory.mktemp(name), *job) for name, job in jobs.items()
        }


@needs_package("torch")
@pytest.mark.parametrize("allocator", ["cache", "no_cache"])
def test_pytorch_script_with_a_planted_leak(torch_traces, allocator):
    assert planted_line(LEAKING_SCRIPT) in top_line(torch_traces[allocator].result())


@needs_package("torch")
def test_torchrun_is_one_report_with_a_view_for_each_rank(torch_traces):
    processes = json.loads(report(torch_traces["torchrun"].result(), "--json"))["processes"]
    assert [process["rank"] for process in processes if process["allocations"] > 0] == [0, 1]
