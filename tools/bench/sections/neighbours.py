"""what idle and waiting processes cost the machine, and their neighbours"""

import contextlib
import ctypes
import os
import signal
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace

from harness.build import program
from harness.contender import DRIVER, SYNC, Contender
from harness.outcome import RunError
from harness.process import Process
from harness.units import GIB, MIB

from sections.bench import Bench, alternate
from sections.report import percent, times

SETTLING_SECONDS = 12
WATCH_SECONDS = 8
START_SECONDS = 90
IDLERS = 8
WAITERS = 64
TURNS = 6


def measure(bench: Bench) -> None:
    with tempfile.TemporaryDirectory(prefix="hbmshim-bench-") as folder:
        shim = replace(SYNC, name="shim").with_variables(HBMSHIM_RUNTIME_DIR=folder)
        limited = replace(shim, name="limit").with_variables(HBMSHIM_LIMIT="4G")
        for part, contenders in (
            (measure_alone, [limited]),
            (measure_crowd, [DRIVER, shim, limited]),
            (measure_waiters, [shim]),
        ):
            bench.card.wait_until_idle()
            with bench.keep_going(), contextlib.ExitStack() as stack:
                part(bench, stack, contenders)


def start(stack: contextlib.ExitStack, contender: Contender, count: int, *arguments: object) -> list[Process]:
    processes = [
        stack.enter_context(Process(program("neighbour", *arguments), contender)) for _ in range(count)
    ]
    for process in processes:
        process.expect("ready", START_SECONDS)
    return processes


def cpu_seconds(process: Process) -> float:
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(process.pid, ctypes.byref(clock)) != 0:
        raise RunError(f"process {process.pid} has ended")
    return time.clock_gettime(clock.value)


def shares_of_a_core(processes: Sequence[Process]) -> dict[Process, float]:
    before = [cpu_seconds(process) for process in processes]
    time.sleep(WATCH_SECONDS)
    return {
        process: (cpu_seconds(process) - earlier) / WATCH_SECONDS
        for process, earlier in zip(processes, before, strict=True)
    }


def measure_alone(bench: Bench, stack: contextlib.ExitStack, contenders: Sequence[Contender]) -> None:
    processes = start(stack, contenders[0], 1, "idle", GIB)
    time.sleep(SETTLING_SECONDS)
    (share,) = shares_of_a_core(processes).values()
    bench.report.at_most("an idle process with a limit, alone, of a core", share, 0.002, percent)


def measure_crowd(bench: Bench, stack: contextlib.ExitStack, contenders: Sequence[Contender]) -> None:
    crowds = {c.name: start(stack, c, IDLERS, "idle", GIB) for c in contenders}
    (neighbour,) = start(stack, DRIVER, 1, "pairs", 32 * MIB)
    time.sleep(SETTLING_SECONDS / 2)
    shares = shares_of_a_core([process for crowd in crowds.values() for process in crowd])
    by_crowd = {name: [shares[process] for process in crowd] for name, crowd in crowds.items()}
    medians = bench.report.row("idle, of a core", by_crowd, percent)
    bench.report.at_most("an idle process beside others, of a core", max(medians.values()), 0.002, percent)

    # The crowds take turns, and all but one are stopped, so that the machine's drift hits them alike.
    order = alternate(contenders, TURNS)
    for turn, running in enumerate(order, 1):
        for name, crowd in crowds.items():
            send(crowd, signal.SIGCONT if name == running.name else signal.SIGSTOP)
        neighbour.resume()
        outcome = neighbour.expect(f"turn {turn}", START_SECONDS)
    for crowd in crowds.values():
        send(crowd, signal.SIGCONT)
    for result in ("median", "p99"):
        samples = list(zip(order, outcome.samples(result), strict=True))
        cells = {c.name: [sample for running, sample in samples if running == c] for c in contenders}
        medians = bench.report.row(f"a neighbour's pair, {result}", cells)
    ratio = medians[contenders[-1].name] / medians[DRIVER.name]
    bench.report.at_most("a neighbour's p99, beside 8 with a limit / 8 plain", ratio, 1.2, times)


def send(processes: Sequence[Process], number: signal.Signals) -> None:
    for process in processes:
        os.kill(process.pid, number)


def measure_waiters(bench: Bench, stack: contextlib.ExitStack, contenders: Sequence[Contender]) -> None:
    member = contenders[0].with_variables(HBMSHIM_GROUP="waiters", HBMSHIM_LIMIT="56G", HBMSHIM_WAIT="1h")
    start(stack, member, 1, "idle", 16 * GIB)
    waiters = start(stack, member, WAITERS, "wait", 16 * GIB)
    for waiter in waiters:
        waiter.resume()
    time.sleep(SETTLING_SECONDS + WATCH_SECONDS / 2)
    share = sum(shares_of_a_core(waiters).values())
    if any("waiting up to" not in waiter.expect("ready", 0).log for waiter in waiters):
        raise RunError("not all of the waiters wait")
    bench.report.at_most(f"{WAITERS} waiters together, of a core", share, 0.1, percent)
    send(waiters, signal.SIGTERM)
