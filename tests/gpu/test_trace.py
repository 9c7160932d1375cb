"""Traces of real programs, as the report tells them."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from comparison import DRIVERS_POOLS
from harness.build import REPOSITORY, program
from harness.contender import DRIVER, SYNC
from harness.process import Process, run
from harness.units import MIB
from matrix import COMMON, NO_CACHE, TORCHRUN
from reports import only_process, report, smi_bytes

from scripts import PYTHON_SECONDS, WORKLOADS, needs_package, script

LEAKING_PROGRAM = REPOSITORY / "tests/gpu/programs/planted_leak.cu"
LEAKING_SCRIPT = WORKLOADS / "torch_planted_leak.py"


def top_line(folder):
    text = report(folder)
    print(text[:5000])
    lines = text.splitlines()
    return lines[next(number for number, line in enumerate(lines) if "CALL SITE" in line) + 1]


def planted_line(source: Path):
    lines = source.read_text().splitlines()
    number = next(number for number, line in enumerate(lines, start=1) if line.endswith("the planted leak"))
    return f"{source.name}:{number} "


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
        "capped": (script(LEAKING_SCRIPT.name, "3000"), {"HBMSHIM_TRACE_CAP": "256K"}),
        "cupy": (script("cupy_arrays.py", "pool"), COMMON),
        "jax": (script("jax_arrays.py"), {**COMMON, "XLA_PYTHON_CLIENT_MEM_FRACTION": "0.05"}),
        "torchrun": ([*TORCHRUN, str(WORKLOADS / "torch_ranks.py"), "gloo"], COMMON),
    }

    def trace(folder, command, variables):
        with Process(command, SYNC.with_variables(HBMSHIM_TRACE=str(folder), **variables)) as process:
            process.wait(PYTHON_SECONDS).require_success()
        return folder

    card.wait_until_idle()
    with ThreadPoolExecutor(len(jobs)) as threads:
        return {
            name: threads.submit(trace, tmp_path_factory.mktemp(name), *job) for name, job in jobs.items()
        }


@needs_package("torch")
@pytest.mark.parametrize("allocator", ["cache", "no_cache", "capped"])
def test_pytorch_script_with_a_planted_leak(torch_traces, allocator):
    assert planted_line(LEAKING_SCRIPT) in top_line(torch_traces[allocator].result())
    process = only_process(torch_traces[allocator].result())
    assert (process["tensors"] is None) == (allocator == "no_cache")
    assert (process["dropped_events"] > 0) == (allocator == "capped")
    assert [one["topic"] for one in process["advice"]] == ([] if allocator == "no_cache" else ["growth"])
    assert process["hidden_caches"] == []


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=needs_package(name.lower())) for name in ("CuPy", "JAX")]
)
def test_a_cache_that_hides_its_blocks_is_named_at_the_top(torch_traces, name):
    assert f"\nNote: {name}'s cache hides" in report(torch_traces[name.lower()].result()).split("Peak:")[0]
    assert "Thunk" not in report(torch_traces[name.lower()].result()), "XLA has taken the shim for a profiler"


@needs_package("torch")
@pytest.mark.usefixtures("idle_card")
def test_pytorchs_profiler_and_recorder_see_what_they_see_without_a_trace(tmp_path):
    contenders = (DRIVER, SYNC.with_variables(HBMSHIM_TRACE=str(tmp_path)))
    with ThreadPoolExecutor() as threads:
        plain, traced = threads.map(
            lambda one: run(script("torch_recorders.py"), one, PYTHON_SECONDS), contenders
        )
    assert traced.lines("result") == plain.lines("result")
    assert traced.value("profiled") > 10
    assert traced.value("recorded") == traced.value("counted") == only_process(tmp_path)["tensors"]["count"]


@needs_package("torch")
def test_torchrun_is_one_report_with_a_view_for_each_rank(torch_traces):
    processes = json.loads(report(torch_traces["torchrun"].result(), "--json"))["processes"]
    assert [process["rank"] for process in processes if process["allocations"] > 0] == [0, 1]
