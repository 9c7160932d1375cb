"""NVIDIA's debugger, profiler and memory checker do their jobs under the shim, alone on the card."""

import functools
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from comparison import both_free_modes, require_same_digests
from harness.build import program
from harness.card import Card
from harness.contender import DRIVER, Contender
from harness.outcome import Outcome
from harness.process import Process

TOOL_SECONDS = 30
FOUND_ERRORS = 9
GDB_SCRIPT = (
    "set breakpoint pending on",
    "break add_one",
    "run",
    r'printf "\ndigest seen_in_kernel %d\n", values[5]',
    "delete",
    "continue",
)


class Tools:
    def __init__(self, card: Card, versions: dict[str, str]) -> None:
        self._card = card
        self._versions = versions
        self.on_driver = functools.cache(lambda *command: self.run(DRIVER, *command))

    def find(self, name: str) -> str:
        toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "bin"
        path = shutil.which(name) or shutil.which(name, path=toolkit)
        if path is None:
            pytest.skip(f"needs {name}")
        if name not in self._versions:
            banner = subprocess.run([path, "--version"], capture_output=True, text=True, timeout=TOOL_SECONDS)
            number = re.search(r"\d+(\.\d+)+", banner.stdout)
            self._versions[name] = number[0] if number else "unknown"
        return path

    def run(self, contender: Contender, *command: str) -> Outcome:
        self._card.wait_until_idle()
        with Process(command, contender) as process:
            return process.wait(TOOL_SECONDS)

    def compare(self, contender: Contender, *command: str, sign_of_work: str) -> Outcome:
        truth, outcome = self.on_driver(*command), self.run(contender, *command)
        require_same_digests(truth, outcome)
        for each in (truth, outcome):
            if sign_of_work not in each.stdout:
                raise each.error(f"did not print '{sign_of_work}'")
        return outcome


@pytest.fixture(scope="module")
def tools(card: Card, versions: dict[str, str]) -> Tools:
    return Tools(card, versions)


@both_free_modes
def test_debugger_reads_pool_memory_in_a_kernel(tools: Tools, contender: Contender) -> None:
    steps = [word for step in GDB_SCRIPT for word in ("-ex", step)]
    command = [tools.find("cuda-gdb"), "-nx", "-batch", "-return-child-result", *steps, *program("debuggee")]
    tools.compare(contender, *command, sign_of_work="seen_in_kernel 1005").require_pool_use()


@both_free_modes
def test_profiler_replays_a_kernel(tools: Tools, contender: Contender) -> None:
    command = [
        tools.find("ncu"),
        "--clock-control",
        "none",
        "--section",
        "SpeedOfLight",
        *program("debuggee"),
    ]
    tools.compare(contender, *command, sign_of_work="Duration")


def memcheck(tools: Tools, *arguments: str) -> list[str]:
    checker = tools.find("compute-sanitizer")
    return [
        checker,
        "--tool",
        "memcheck",
        "--error-exitcode",
        str(FOUND_ERRORS),
        *program("debuggee", *arguments),
    ]


@both_free_modes
def test_memcheck_passes_a_correct_program(tools: Tools, contender: Contender) -> None:
    tools.compare(contender, *memcheck(tools), sign_of_work="ERROR SUMMARY: 0 errors")


@both_free_modes
def test_memcheck_finds_a_write_past_the_end(tools: Tools, contender: Contender) -> None:
    command = memcheck(tools, "overrun")
    for outcome in (tools.on_driver(*command), tools.run(contender, *command)):
        # The status is the program's own once it fails, as it does when memcheck stops its kernel.
        if outcome.status in (0, None) or "Invalid __global__ write" not in outcome.stdout:
            raise outcome.error("missed the planted write")
