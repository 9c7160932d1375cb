"""A workload's side of `Bench.compare_python`, and of sections/turns.py."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

MINIMUM_SAMPLES = 3


def wait_for_turn() -> str:
    """Returns the line that the runner has sent."""
    print("ready", flush=True)
    return sys.stdin.readline() or sys.exit("the runner has gone")


def pin_to_last_core() -> None:
    """This thread and PyTorch's for the backward pass, which take turns. Those of the libraries stay free."""
    core = {max(os.sched_getaffinity(0))}
    for task in Path("/proc/self/task").iterdir():
        if int(task.name) == os.getpid() or (task / "comm").read_text().startswith("pt_autograd"):
            os.sched_setaffinity(int(task.name), core)


def time_steps(
    step: Callable[[], object], synchronize: Callable[[], object], batch: int, seconds: float
) -> None:
    """Reports the time of a step, one sample for each batch. The host may run ahead within a batch."""

    def sample() -> float:
        start = time.perf_counter()
        for _ in range(batch):
            step()
        synchronize()
        return (time.perf_counter() - start) / batch

    # The first step loads kernels. By the end of the warm-up the pool has finished mapping.
    step()
    warm_at = time.monotonic() + 0.7
    while time.monotonic() < warm_at:
        sample()

    if os.environ.get("TAKE_TURNS"):
        pin_to_last_core()
        print("done", flush=True)
        for _ in sys.stdin:
            print(f"result step {sample()}\ndone", flush=True)
        return

    samples: list[float] = []
    while len(samples) < MINIMUM_SAMPLES or sum(samples) * batch < seconds:
        samples.append(sample())
    for value in samples:
        print("result step", value)
