"""`--uvm` against the real CUPTI."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness.build import COMMAND, REPOSITORY, program
from harness.contender import DRIVER, SYNC
from harness.managed import COUNTED, EXAMPLES, cupti_of
from harness.process import Process, run
from harness.units import MIB

from scripts import PYTHON_SECONDS, needs_package, script

SOURCES = REPOSITORY / "tools" / "bench" / "programs" / "managed"
DETERMINISTIC = "round_trip,three_ways,hints,variable"


def report_of(folder):
    text = subprocess.run([COMMAND, "report", "--json", folder], capture_output=True, check=True).stdout
    return json.loads(text)["processes"][0]["managed"]


def traced(folder, works, *rest):
    outcome = run(program("managed", works, 1, *rest), COUNTED.with_variables(HBMSHIM_TRACE=str(folder)))
    return outcome, report_of(folder)


def line_of(site):
    for source in SOURCES.iterdir():
        for number, line in enumerate(source.read_text().splitlines(), 1):
            if line.endswith(f"// site {site}"):
                return source.name, number
    raise LookupError(site)


def rows_at(site, rows):
    return [row for row in rows if (Path(row.get("file") or "").name, row.get("line")) == line_of(site)]


def row_at(site, managed):
    rows = rows_at(site, managed["allocations"])
    assert len(rows) == 1, [(row["site"], moved(row)) for row in managed["allocations"]]
    return rows[0]


def moved(row):
    return row["to_device"]["bytes"], row["to_host"]["bytes"]


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    return traced(tmp_path_factory.mktemp("trace"), DETERMINISTIC)


def test_a_round_trip_is_counted_to_the_byte(known):
    row = row_at("round_trip", known[1])
    assert moved(row) == (67_108_864, 67_108_864)
    assert row["to_device"]["bytes_by_cause"]["prefetch"] == 0
    assert min(row["cpu_faults"]["count"], row["gpu_faults"]["count"], row["gpu_faults"]["ns"]) > 0
    assert known[1]["caveat"] is None


def test_each_allocation_gets_its_own_figures(known):
    outcome, managed = known
    assert outcome.value("reused") == 1
    rows = {site: row_at(site, managed) for site in ("faulted", "prefetched", "unmoved", "successor")}
    assert {site: moved(row) for site, row in rows.items()} == {
        "faulted": (8 * MIB, 8 * MIB),
        "prefetched": (16 * MIB, 0),
        "unmoved": (0, 0),
        "successor": (2 * MIB, 0),
    }
    assert [site for site, row in rows.items() if row["gpu_faults"]["count"] > 0] == ["faulted"]
    assert rows["prefetched"]["to_device"]["bytes_by_cause"]["prefetch"] == 16 * MIB
    assert rows["unmoved"]["cpu_faults"]["count"] > 0


def test_every_form_of_prefetch_and_advice_is_recorded(known):
    row = row_at("hints", known[1])
    assert (row["prefetch_calls"], row["advise_calls"], moved(row)) == (4, 2, (8 * MIB, 0))


def test_a_variable_has_a_row_of_its_own(known):
    others = [row for row in known[1]["sites"] if row["memory"] != "allocation"]
    assert [(row["memory"], moved(row)) for row in others if any(moved(row))] == [
        ("variable", (4 * MIB, 4 * MIB))
    ]
    assert "lookup_table" in others[0]["site"]
    assert {row["memory"] for row in others} == {"variable"}


def test_the_totals_are_those_of_cupti_alone(known):
    outcome, managed = known
    alone = run(program("managed", DETERMINISTIC, 1, cupti_of(outcome)), DRIVER)
    assert moved(managed) == (alone.value("to_device"), alone.value("to_host"))
    assert managed["dropped_records"] == alone.value("dropped") == 0
    # The GPU's fault groups differ from run to run, and it is too late to count a variable's first faults.
    assert managed["cpu_faults"]["count"] == pytest.approx(alone.value("cpu_faults"), abs=20)


def test_a_long_storm_of_faults_is_counted_whole(tmp_path):
    _, managed = traced(tmp_path, "storm")
    counted = (*moved(row_at("storm", managed)), managed["dropped_records"])
    assert counted == (512 * MIB, 512 * MIB, 0), "CUPTI loses records if its thread waits 4 ms for a core"


def test_each_example_gets_its_advice_and_its_fixed_form_none(tmp_path):
    as_written, managed = traced(tmp_path / "before", ",".join(EXAMPLES))
    given = {site: [row["kind"] for row in rows_at(site, managed["advice"])] for site in EXAMPLES}
    assert given == {example: [example] for example in EXAMPLES}
    fixed, managed = traced(tmp_path / "after", ",".join(f"{example}.fixed" for example in EXAMPLES))
    assert managed["advice"] == []
    assert [total for _, total in fixed.lines("digest")] == [total for _, total in as_written.lines("digest")]


def test_the_pool_changes_no_result(known):
    command = program("managed", DETERMINISTIC, 1)
    digests = run(command, DRIVER).lines("digest")
    assert len(digests) == len(DETERMINISTIC.split(","))
    assert run(command, SYNC).lines("digest") == known[0].lines("digest") == digests


def test_the_pool_does_not_take_managed_pages_for_a_neighbour(idle_card):
    outcome = run(program("managed", "round_trip,bouncing,first_touch,bouncing", 4), SYNC)
    assert "opened a pool" in outcome.log
    assert "grows on demand" not in outcome.log


def test_without_a_trace_there_is_a_summary_at_exit():
    log = run(program("managed", "round_trip", 1), COUNTED).log
    print(log)
    assert log.count("67,108,864 bytes") == 2
    assert "{}:{}".format(*line_of("round_trip")) in log


def test_a_kill_loses_at_most_a_second(tmp_path):
    contender = COUNTED.with_variables(HBMSHIM_TRACE=str(tmp_path))
    with Process(program("managed", "round_trip,pause", 1), contender) as process:
        process.expect("paused", 20)
        time.sleep(1)
        os.kill(process.pid, signal.SIGKILL)
        process.wait(10)
    assert moved(report_of(tmp_path)) == (64 * MIB, 64 * MIB)


def test_another_client_of_cupti_gets_its_records(known, tmp_path):
    outcome, managed = traced(tmp_path, "round_trip", cupti_of(known[0]))
    assert (outcome.value("to_device"), outcome.value("to_host")) == (64 * MIB, 64 * MIB)
    assert "profiler took over" in managed["caveat"]


@needs_package("torch")
def test_the_profiler_of_pytorch_works_after_us(tmp_path):
    contender = COUNTED.with_variables(HBMSHIM_TRACE=str(tmp_path))
    outcome = run(script("torch_profiled.py"), contender, PYTHON_SECONDS)
    assert outcome.samples("kernels") == [5, 5]
    assert all(0 < microseconds < 1000 for microseconds in outcome.samples("longest"))
    assert outcome.log.count("no longer counted") == 1
    assert "CUPTI" not in outcome.stderr
    assert moved(report_of(tmp_path)) == (4 * MIB, 4 * MIB)
