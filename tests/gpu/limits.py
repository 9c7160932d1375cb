"""The limit that the quota tests run under, and what it means to keep it."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from harness.build import COMMAND
from harness.contender import SYNC, Contender
from harness.meter import LEAST_SHARE, MOST_SHARE
from harness.process import Process
from harness.units import GIB, MIB

LIMIT = 4 * GIB
POOL_MODES = ("auto", "grow", "off")

needs_nvidia_smi = pytest.mark.skipif(shutil.which("nvidia-smi") is None, reason="needs nvidia-smi")


def under_limit(runtime_dir: Path) -> Contender:
    """Each process started under it is a job of its own, unless a group is named."""
    return SYNC.with_variables(HBMSHIM_LIMIT=str(LIMIT), HBMSHIM_RUNTIME_DIR=str(runtime_dir))


def outside(contender: Contender) -> Contender:
    """No shim and no limit, but the same ledgers: where a user types `hbmshim`."""
    variables = {"HBMSHIM_RUNTIME_DIR": contender.variables["HBMSHIM_RUNTIME_DIR"]}
    return replace(contender, name="outside", preload=None, variables=variables)


def hbmshim(*arguments: str) -> list[str]:
    return [str(COMMAND), *arguments]


def output_of(command: list[str], contender: Contender) -> str:
    """For programs that allocate nothing, and so never use the pool."""
    with Process(command, contender) as process:
        outcome = process.wait(10)
    outcome.require_success()
    return outcome.stdout


def nvidia_smi_bytes(query: str, contender: Contender) -> list[int]:
    lines = output_of(["nvidia-smi", query, "--format=csv,noheader,nounits"], contender).split()
    return [int(line) * MIB for line in lines]


def mib(size: float) -> str:
    return f"{size / MIB:.0f} MiB"


def require_within(held: float, limit: float = LIMIT) -> None:
    assert held <= MOST_SHARE * limit, f"held {mib(held)} under a limit of {mib(limit)}"


def require_most_of(granted: float, overhead: float, limit: float = LIMIT) -> None:
    """Judged by the blocks: a pool that keeps idle chunks while it refuses holds the whole limit too."""
    figures = f"got {mib(granted)} beside {mib(overhead)} of overhead, under a limit of {mib(limit)}"
    assert overhead < limit / 2, figures
    assert granted + overhead >= LEAST_SHARE * limit, figures
