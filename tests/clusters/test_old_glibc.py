"""The tests of the library itself, with the release's binaries, under a glibc whose dlsym is in libdl."""

import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from old_system import BUILD, SOURCE, OldSystem

BUNDLED = SOURCE / ".deps/sysroot/x86_64/bundled"
SUITES = {
    "interception": "Interception|Lookups|CudaPlugin|NewerCuda|LifeCycle|Exit|Host|Stacks|StackSizes",
    "quota": "Quota|QuotaPerDevice|QuotaInPieces|QuotaOverhead|QuotaWithNvml|Waiting",
    "trace": "Trace[A-Za-z]+",
    # Only 2.17 leaves the destructors of thread_local to packaging/newer_than_glibc.c.
    "threads": "StreamOrder|TraceStacks",
}
RUNS = [
    ("2.28", "interception"),
    ("2.28", "quota"),
    ("2.28", "trace"),
    ("2.17", "interception"),
    ("2.17", "threads"),
]
# These read the library's file with binutils, or need util-linux or another Python.
NEEDS_OTHER_PROGRAMS = "NeedsOnlyGlibc|ExportsTheTable|EndsOnAFullDisk|V3(9|1[1-9])"
# In 2.17 the simulator's first use of a thread_local waits for the loader, which this test has stopped.
NOT_FOR = {"2.28": NEEDS_OTHER_PROGRAMS, "2.17": f"{NEEDS_OTHER_PROGRAMS}|StartingNeverHoldsUp"}


def commands_of(version, topic):
    listing = ["ctest", "--test-dir", BUILD / "tests/preload", "--show-only=json-v1"]
    listing += ["-R", rf"^preload\.({SUITES[topic]})\.", "-E", NOT_FOR[version]]
    return {test["name"]: test["command"] for test in json.loads(subprocess.check_output(listing))["tests"]}


@pytest.mark.parametrize(("version", "topic"), RUNS)
def test_the_suites_pass(version, topic):
    system = OldSystem(version)
    showing = ["--ro-bind", SOURCE, SOURCE, "--ro-bind", BUILD, BUILD, "--ro-bind", "/sys", "/sys"]
    showing += ["--ro-bind", BUNDLED / "libdw.so.1", "/usr/lib64/libdw.so.1"]
    assert system.start(
        ["python3", "-c", "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))"], []
    ).stdout == (f"glibc {version}\n")

    commands = commands_of(version, topic)
    with ThreadPoolExecutor(os.cpu_count() + 1) as pool:
        runs = list(pool.map(lambda command: system.start(command, showing), commands.values()))
    failures = [
        run.stdout for run in runs if not re.search(r"PASSED +\] 1 test", run.stdout) or run.returncode != 0
    ]
    assert commands and not failures, "\n".join(failures)
