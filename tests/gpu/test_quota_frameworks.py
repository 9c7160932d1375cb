"""Frameworks size themselves to a limit, and meet it as they would meet a full card."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness.card import Card
from harness.contender import Contender
from harness.meter import MOST_SHARE, Meter
from harness.outcome import RunError
from harness.process import Process
from limits import LIMIT, hbmshim, mib, outside, require_most_of, require_within, under_limit
from matrix import COMMON, TORCHRUN

from scripts import PYTHON_SECONDS, WORKLOADS, needs_package, script

STEP_SECONDS = 20

Jobs = dict[str, Process]


def launches(folder: Path) -> dict[str, tuple[list[str], Contender]]:
    limited = under_limit(folder)
    common = {name: value for name, value in COMMON.items() if not name.startswith("XLA_")}
    ranks = [*TORCHRUN, str(WORKLOADS / "torch_ranks_fill.py")]
    shell_script = folder / "job.sh"
    shell_script.write_text('"$@"\nexit $?\n')
    commands = {
        "torch": (script("torch_meets_limit.py"), limited),
        "jax": (script("jax_preallocates.py"), limited),
        "run": (hbmshim("run", "--limit", "4G", "--", *ranks), outside(limited)),
        "shell_script": (["bash", str(shell_script), *ranks], limited),
    }
    return {name: (command, under.with_variables(**common)) for name, (command, under) in commands.items()}


@pytest.fixture(scope="module")
def jobs(card: Card, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Jobs]:
    """All import at once, and then wait for their turn without a context."""
    card.wait_until_idle()
    with contextlib.ExitStack() as stack:
        started = {
            name: stack.enter_context(Process(*launch))
            for name, launch in launches(tmp_path_factory.mktemp("ledgers")).items()
        }
        for job in started.values():
            with contextlib.suppress(RunError):  # its own test reports that
                job.expect("ready", PYTHON_SECONDS)
        yield started


def fill_limit(job: Process, meter: Meter) -> None:
    job.expect("ready", 0)
    job.resume()
    job.expect("context", STEP_SECONDS)
    contexts = meter.held()
    job.resume()
    granted = job.expect("full", STEP_SECONDS).value("granted")
    print(f"contexts {mib(contexts)}, granted {mib(granted)}, held {mib(meter.held())}")
    require_within(meter.held())
    require_most_of(granted, contexts)


@needs_package("torch")
def test_pytorch_runs_out_of_memory_and_recovers(jobs: Jobs, meter: Meter) -> None:
    with jobs["torch"] as job:
        fill_limit(job, meter)
        job.resume()
        job.expect("recovered", STEP_SECONDS)
        # cuBLAS has just loaded its kernels, and the driver's own memory is made up for afterwards.
        meter.wait_until_between(LIMIT / 2, MOST_SHARE * LIMIT)
        job.finish(STEP_SECONDS)


@needs_package("torch")
@pytest.mark.parametrize("launch", ["run", "shell_script"])
def test_torchrun_ranks_share_one_limit(jobs: Jobs, meter: Meter, launch: str) -> None:
    with jobs[launch] as job:
        fill_limit(job, meter)
        job.finish(STEP_SECONDS)


@needs_package("jax")
def test_jax_preallocates_from_the_limit(jobs: Jobs, meter: Meter) -> None:
    with jobs["jax"] as job:
        job.expect("ready", 0)
        job.resume()
        preallocated = job.expect("computed", STEP_SECONDS).value("preallocated")
        assert preallocated == pytest.approx(0.75 * LIMIT, rel=0.01)
        meter.wait_until_between(preallocated, MOST_SHARE * LIMIT)
        job.wait(STEP_SECONDS).require_success()
