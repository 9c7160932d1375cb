"""suspend, resume and taking turns with 16 GiB of weights, against NVIDIA's checkpoint and a pinned copy"""

import contextlib
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.build import COMMAND
from harness.contender import DRIVER, SYNC, Contender
from harness.meter import Meter
from harness.outcome import RunError
from harness.partner import Figures, Partner
from harness.process import run
from harness.units import MIB, size_text

from sections.bench import IMPORT_SECONDS, TURN_SECONDS, Bench, alternate
from sections.report import percent, times
from sections.turns import interleave, python

SERVER = python("text_server.py")
ROUNDS = 6
# For the host's copy to be locked, and for a server to count as idle.
REST_SECONDS = 1.5
SWAP_AFTER_SECONDS = 0.1
SWAPS = replace(SYNC, name="swap").with_variables(HBMSHIM_SWAP="20G")


@dataclass
class Reference:
    """A server without the shim."""

    tokens: float
    weights: float
    context: float  # with the modules
    pinned: Figures
    checkpoint: Figures


def ask(server: Partner, request: str) -> Figures:
    server.resume(request)
    return server.hear("done", TURN_SECONDS)


def answer_time(server: Partner, reference: Reference) -> float:
    figures = ask(server, "generate")
    if figures["tokens"] != reference.tokens:
        raise RunError("a server's tokens differ from those without the shim")
    return figures["answer"]


def command_time(*arguments: object) -> float:
    start = time.perf_counter()
    done = subprocess.run(
        [COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=TURN_SECONDS, check=False
    )
    if done.returncode != 0:
        raise RunError(f"hbmshim {arguments[0]}: {done.stderr}")
    return time.perf_counter() - start


def measure(bench: Bench) -> None:
    for part in (measure_servers, measure_unused):
        with bench.keep_going():
            part(bench)


def measure_servers(bench: Bench) -> None:
    cores = sorted(os.sched_getaffinity(0))
    four_cores = ["taskset", "--cpu-list", ",".join(map(str, cores[:4]))]
    bench.card.wait_until_idle()
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="hbmshim-swap-"))
        swaps = SWAPS.with_variables(HBMSHIM_RUNTIME_DIR=folder)
        takes_turns = swaps.with_variables(HBMSHIM_SWAP_AFTER=f"{SWAP_AFTER_SECONDS}s")

        def start(contender: Contender, launcher: Sequence[str] = ()) -> Partner:
            return stack.enter_context(Partner([*launcher, *SERVER], contender))

        plain, wide, narrow = start(DRIVER), start(swaps), start(swaps, four_cores)
        pair = [start(takes_turns), start(takes_turns)]
        for server in (plain, wide, narrow, *pair):
            server.hear("ready", IMPORT_SECONDS)
        reference = measure_reference(bench, plain)
        with bench.keep_going():
            measure_commands(bench, wide, reference, folder, len(cores))
        with bench.keep_going():
            measure_commands(bench, narrow, reference, folder, min(len(cores), 4))
        measure_switch(bench, pair, reference, stack)


def measure_reference(bench: Bench, server: Partner) -> Reference:
    meter = Meter(bench.card)
    first = ask(server, "")
    context = meter.held() - ask(server, "generate")["reserved"]
    timed = run(python("checkpoint.py", str(server.pid)), DRIVER, 2 * TURN_SECONDS)
    checkpoint = {way: timed.value(way) for way in ("out", "in")}
    reference = Reference(first["tokens"], first["weights"], context, ask(server, "pinned"), checkpoint)
    server.finish(TURN_SECONDS)
    bench.report.row("memory", {"weights": [reference.weights], "context and modules": [context]}, size_text)
    for title, figures in (("pinned copy", reference.pinned), ("NVIDIA's checkpoint", checkpoint)):
        bench.report.row(title, {way: [seconds] for way, seconds in figures.items()})
    return reference


def measure_commands(bench: Bench, server: Partner, reference: Reference, folder: str, cores: int) -> None:
    """The times are those of the whole command."""
    bench.card.wait_until_idle()
    meter = Meter(bench.card)
    ask(server, "")
    suspends, resumes, left = [], [], []
    for _ in range(1 + ROUNDS):
        suspends.append(command_time("suspend", "--pid", server.pid, "--runtime-dir", folder))
        time.sleep(REST_SECONDS)
        left.append(meter.held() - reference.context)
        resumes.append(command_time("resume", "--pid", server.pid, "--runtime-dir", folder))
        answer_time(server, reference)
    print(server.finish(TURN_SECONDS).log)

    report, first, later, resume = (
        bench.report,
        suspends[0],
        statistics.median(suspends[1:]),
        statistics.median(resumes),
    )
    report.row(f"{cores} cores", {"first suspend": [first], "later suspend": suspends[1:], "resume": resumes})
    report.at_least(
        f"{cores} cores: first suspend, times NVIDIA's", reference.checkpoint["out"] / first, 6, times
    )
    report.at_least(f"{cores} cores: resume, times NVIDIA's", reference.checkpoint["in"] / resume, 8, times)
    report.at_least(
        f"{cores} cores: resume, of the pinned rate", reference.pinned["in"] / resume, 0.75, percent
    )
    report.at_least(
        f"{cores} cores: later suspend, times the link", reference.pinned["out"] / later, 3, times
    )
    report.at_most(f"{cores} cores: stays beside context and modules", max(*left, 0), 64 * MIB, size_text)


def measure_switch(
    bench: Bench, pair: Sequence[Partner], reference: Reference, stack: contextlib.ExitStack
) -> None:
    """A process without the shim leaves room for one server, and for the other's context."""
    bench.card.wait_until_idle()
    room = int(reference.weights + 2 * reference.context + 1536 * MIB)
    stack.enter_context(Partner(python("ballast.py", str(room)), DRIVER)).hear("ready", TURN_SECONDS)
    for server in pair:
        ask(server, "")
    switched, stayed = [], []
    for _ in range(1 + ROUNDS):
        for server in pair:
            time.sleep(REST_SECONDS / 2)
            switched.append(answer_time(server, reference))
            stayed.append(answer_time(server, reference))
    for server in pair:
        log = server.finish(TURN_SECONDS).log
        print(log)
        if log.count("back on the card") < ROUNDS:
            raise RunError("the servers did not take turns")
    answers = bench.report.row("an answer", {"after a switch": switched[2:], "without": stayed[2:]})
    added = (answers["after a switch"] - answers["without"]) / reference.pinned["in"]
    bench.report.at_most("a switch, in pinned copies of the weights", added, 1.6, times)


def measure_unused(bench: Bench) -> None:
    unset = replace(SYNC, name="no swap")
    contenders = [each.with_variables(HBMSHIM_POOL="8G") for each in alternate((unset, SWAPS), rounds=2)]
    rounds = interleave(bench, python("resnet_steps.py"), contenders, rounds=100)
    bench.report.row("ResNet-50 step", rounds.samples("step"))
    bench.report.ratio_at_most(
        "ResNet-50 step, swap unused / no swap", rounds.ratios("step", SWAPS.name, unset.name), 1.01
    )
