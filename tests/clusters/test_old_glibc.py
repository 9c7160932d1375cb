"""The tests of the library itself, with the release's binaries, under a glibc whose dlsym is in libdl."""

import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from old_system import BUILD, SOURCE, OldSystem

INTERCEPTION = "Interception|Lookups|CudaPlugin|NewerCuda|LifeCycle|Exit|Host|Stacks|StackSizes"
QUOTA = "Quota|QuotaPerDevice|QuotaInPieces|QuotaOverhead|QuotaWithNvml|Waiting"
TRACE = "Trace[A-Za-z]+"
# Only 2.17 leaves the destructors of thread_local to packaging/newer_than_glibc.c.
ENDING_THREADS = "StreamOrder"
SUITES = {
    "2.28": [INTERCEPTION, QUOTA, TRACE],
    "2.17": [INTERCEPTION, "TraceStacks|TraceFile", ENDING_THREADS],
}
# These read the library's file with binutils, or need util-linux.
NEEDS_OTHER_PROGRAMS = r"NOTHING"


def commands_of(suites):
    listing = ["ctest", "--test-dir", BUILD / "tests/preload", "--show-only=json-v1"]
    listing += ["-R", rf"^preload\.({suites})\.", "-E", NEEDS_OTHER_PROGRAMS]
    return {test["name"]: test["command"] for test in json.loads(subprocess.check_output(listing))["tests"]}


@pytest.mark.parametrize(
    ("version", "suites"), [(version, one) for version in SUITES for one in SUITES[version]]
)
def test_the_suites_pass(version, suites):
    system = OldSystem(version)
    showing = ["--ro-bind", SOURCE, SOURCE, "--ro-bind", BUILD, BUILD, "--ro-bind", "/sys", "/sys"]
    assert system.start(
        ["python3", "-c", "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))"], []
    ).stdout == (f"glibc {version}\n")

    commands = commands_of(suites)
    with ThreadPoolExecutor(os.cpu_count() + 1) as pool:
        runs = list(pool.map(lambda command: system.start(command, showing), commands.values()))
    failures = [run.stdout for run in runs if run.returncode != 0]
    assert not failures, "\n".join(failures)
    passed = [run for run in runs if re.search(r"PASSED +\] 1 test", run.stdout)]
    assert len(passed) > 0.8 * len(commands), [run.stdout for run in runs if run not in passed]
