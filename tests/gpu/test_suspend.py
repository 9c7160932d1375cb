"""Real software gives the same results when it is suspended and resumed at random moments."""

import json
import os
import random
import re
import signal
import subprocess
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from comparison import require_same_digests
from harness.card import Card
from harness.contender import DRIVER, SYNC
from harness.meter import Meter
from harness.outcome import Outcome
from harness.process import Process
from harness.units import GIB
from limits import hbmshim
from matrix import MATRIX, Workload

from scripts import PYTHON_SECONDS, needs_package, script

AT_ONCE = 10
LEAST_SUSPENDS = 200
# What a job that is just starting or ending may answer.
NOT_NOW = re.compile("no group|no GPU memory|has ended|is exiting")


@dataclass
class Run:
    truth: Future[Outcome]
    outcome: Future[Outcome] | None = None
    suspends: int = 0
    errors: list[str] = field(default_factory=list)


def command(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    line = hbmshim(*arguments, "--runtime-dir", str(folder))
    return subprocess.run(line, capture_output=True, text=True, timeout=60, check=False)


def run_with_suspends(workload: Workload, run: Run, folder: Path) -> Outcome:
    dice = random.Random(workload.name)
    has_ended = threading.Event()

    def succeeds(verb: str) -> bool:
        done = command(folder, verb, workload.name)
        if done.returncode != 0 and not NOT_NOW.search(done.stderr):
            run.errors.append(done.stderr)
        return done.returncode == 0

    def interrupt() -> None:
        while not has_ended.wait(dice.uniform(0, 0.02 if workload.is_brief else 0.1)):
            if succeeds("suspend"):
                run.suspends += 1
                time.sleep(dice.uniform(0, 0.03))
                succeeds("resume")

    # Every second one keeps its copy, and so copies only what has changed.
    swap = "8G" if MATRIX.index(workload) % 2 == 0 else "none"
    contender = SYNC.with_variables(
        HBMSHIM_RUNTIME_DIR=str(folder), HBMSHIM_GROUP=workload.name, HBMSHIM_SWAP=swap, NCCL_IB_DISABLE="1"
    )
    interrupter = threading.Thread(target=interrupt)
    interrupter.start()
    try:
        return workload.run(contender)
    finally:
        has_ended.set()
        interrupter.join()


@pytest.fixture(scope="module")
def runs(card: Card, tmp_path_factory: pytest.TempPathFactory) -> dict[str, Run]:
    folder = tmp_path_factory.mktemp("ledgers")
    card.wait_until_idle()
    made = {}
    with ThreadPoolExecutor(max(1, min(AT_ONCE, card.total // (4 * GIB)))) as executor:
        for workload in MATRIX:
            if not workload.missing():
                run = made[workload.name] = Run(executor.submit(workload.run, DRIVER))
                run.outcome = executor.submit(run_with_suspends, workload, run, folder)
    return made


@pytest.mark.parametrize("workload", MATRIX, ids=lambda workload: workload.name)
def test_same_results_with_suspends(runs: dict[str, Run], workload: Workload) -> None:
    if missing := workload.missing():
        pytest.skip(f"needs {' and '.join(missing)}")
    run = runs[workload.name]
    assert run.outcome is not None
    outcome = run.outcome.result()
    print(f"{workload.name}: {run.suspends} suspends in {outcome.seconds:.1f} s")
    require_same_digests(run.truth.result(), outcome)
    assert not run.errors
    assert run.suspends > 0 or workload.is_brief


def test_there_were_enough_suspends(runs: dict[str, Run]) -> None:
    if len(runs) < len(MATRIX):
        pytest.skip("needs all programs of the matrix")
    suspends = sum(run.suspends for run in runs.values())
    print(f"{suspends} suspends")
    assert suspends >= LEAST_SUSPENDS


@needs_package("torch")
@pytest.mark.usefixtures("idle_card")
def test_pytorch_leaves_by_every_route_and_ends_while_suspended(tmp_path: Path, meter: Meter) -> None:
    settings = {"cache": "", "expandable": "expandable_segments:True", "async": "backend:cudaMallocAsync"}
    base = SYNC.with_variables(HBMSHIM_RUNTIME_DIR=str(tmp_path), HBMSHIM_GROUP="job")
    contenders = [base.with_variables(PYTORCH_CUDA_ALLOC_CONF=value) for value in settings.values()]
    with (
        Process(script("torch_holds.py"), contenders[0]) as exits,
        Process(script("torch_holds.py"), contenders[1]) as handles_sigterm,
        Process(script("torch_holds.py"), contenders[2]) as forks,
    ):
        jobs = (exits, handles_sigterm, forks)
        for job in jobs:
            job.expect("holding", PYTHON_SECONDS)
        assert meter.held() > 3 * 4 * GIB
        for verb in ("suspend", "resume"):
            assert command(tmp_path, verb, "job").returncode == 0
        for job in jobs:
            job.resume("check")
            job.expect("intact", 10)

        assert command(tmp_path, "suspend", "job").returncode == 0
        processes = json.loads(command(tmp_path, "status", "--json").stdout)["cards"][0]["processes"]
        print(processes)
        assert [each["state"] for each in processes if each["shim"]] == ["suspended"] * 3
        assert all(each["swapped_bytes"] >= 4 * GIB for each in processes if each["shim"])
        assert meter.held() < 3 * GIB

        forks.resume("fork")
        for job in (exits, forks):
            outcome = job.wait(20)
            outcome.require_success()
            assert outcome.log.count("back on the card") == 1
        handles_sigterm.resume("check")
        time.sleep(0.5)
        os.kill(handles_sigterm.pid, signal.SIGTERM)
        assert "terminated" in handles_sigterm.wait(20).stdout
