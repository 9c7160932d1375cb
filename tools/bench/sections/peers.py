"""the shim and other pools, in turns through one native loop; `stream` is the shim under cudaMallocAsync"""

import contextlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from harness.contender import ORDERED, STREAM, SYNC, Contender
from harness.units import KIB, MIB, size_text

from sections import pairs
from sections.bench import Bench
from sections.peer_list import ASYNC, CUB, EXPANDABLE, OWN, RMM, TORCH, native_peers
from sections.peer_runs import Tournament, Workload
from sections.peer_table import Table
from sections.report import Report, times
from sections.turns import Round, Rounds

LAUNCH_SIZES = (4 * KIB, 32 * MIB)
THREADS = (1, 4, 16)
# `threads` repeats one size, and `varied` draws each at random.
THREAD_KINDS = ("threads", "varied")
MIXED_BLOCKS = 10_000
BUSY_BYTES = 128 * MIB
# Turns at these are longer than at a pair.
ROUNDS = 14
LAUNCH_ROUNDS = 36  # a launch varies by as much as the peers differ
SCRIPT_ROUNDS = 10
BUSY_ROUNDS = 6

RIVALS = (RMM, CUB, TORCH)
MEASURES = {"pair": "pair", "p50": "call p50", "p999": "call p99.9"}
MOST_OVER_BEST_PEAK = 1.02


@dataclass
class Results:
    pairs: dict[str, Rounds] = field(default_factory=dict)
    launches: dict[str, Rounds] = field(default_factory=dict)
    scripts: dict[str, Rounds] = field(default_factory=dict)
    threads: dict[str, Rounds] = field(default_factory=dict)
    weights: dict[str, Round] = field(default_factory=dict)


def measure(bench: Bench) -> None:
    started = time.monotonic()
    with contextlib.ExitStack() as stack:
        tournament = Tournament(bench, stack)
        tournament.add(native_peers())
        # From the smallest, so that what a peer keeps of one does not add to its peak in the next.
        scripts = {trace.stem: f"replay {trace}" for trace in tournament.add_torch_and_record()}
        scripts["mixed"] = f"mixed {min(MIXED_BLOCKS, tournament.pool_bytes // MIB)}"
        recorded = time.monotonic()
        results = Results(weights=tournament.enter(scripts))
        print(f"({recorded - started:.0f} s to record, {time.monotonic() - recorded:.0f} s to weigh)")
        play(tournament, Table(bench.report), scripts, results)
        tournament.finish()
    judge(bench.report, results)


def play(tournament: Tournament, table: Table, scripts: Mapping[str, str], results: Results) -> None:
    results.pairs = pairs.play(tournament, table)
    for size in LAUNCH_SIZES:
        rounds = tournament.play(Workload(f"launch {size}", LAUNCH_ROUNDS, without=[OWN, EXPANDABLE]))
        title = f"launch, {size_text(size)}"
        table.times(title, rounds)
        table.line(f"{title}, alone", rounds.samples("launch"), label="  the launch alone")
        results.launches[size_text(size)] = rounds
    for name, script in scripts.items():
        rounds = results.scripts[name] = tournament.play(Workload(script, SCRIPT_ROUNDS, large=True))
        table.times(name, rounds, f"{name}, pair")
        table.weights(name, results.weights[name])
    for kind in THREAD_KINDS:
        request = " ".join([kind, *map(str, THREADS)])
        rounds = results.threads[kind] = tournament.play(Workload(request, ROUNDS, without=[EXPANDABLE]))
        for count in THREADS:
            table.rates(f"{kind}, {count}", rounds, count)
    table.busy(tournament.play(Workload(f"busy {BUSY_BYTES}", BUSY_ROUNDS, without=[OWN, EXPANDABLE])))


def judge(report: Report, results: Results) -> None:
    pairs.judge(report, results.pairs)

    def whole(rows: Mapping[str, Rounds]) -> dict[str, tuple[Rounds, str]]:
        return {title: (rounds, "") for title, rounds in rows.items()}

    judge_lead(report, "pairs", whole(results.pairs), RIVALS)
    judge_lead(report, "launches", whole(results.launches), RIVALS)
    # A trace that could not be recorded must show as not measured.
    scripts = {name: results.scripts.get(name, Rounds()) for name in ("generation", "training", "mixed")}
    judge_lead(report, "scripts", whole(scripts), (*RIVALS, EXPANDABLE))
    for kind in THREAD_KINDS:
        rounds = results.threads.get(kind, Rounds())
        judge_lead(report, kind, {str(count): (rounds, f".{count}") for count in THREADS}, RIVALS)
    for name in scripts:
        judge_peak(report, name, results.weights.get(name, {}))
    for contender in (SYNC, ORDERED, STREAM):
        judge_scaling(report, contender, results.threads)


def judge_lead(
    report: Report, group: str, rows: Mapping[str, tuple[Rounds, str]], rivals: Sequence[Contender]
) -> None:
    """Each row comes with the suffix of its results' names."""
    for result, title in MEASURES.items():
        cases = {
            f"{row}, {rival.name}": rounds.ratios(result + suffix, STREAM.name, rival.name)
            for row, (rounds, suffix) in rows.items()
            for rival in rivals
        }
        report.ratios_at_most(f"{group}, {title}, stream / peer", cases, 1)


def judge_peak(report: Report, script: str, weights: Round) -> None:
    names = [contender.name for contender in (STREAM, ASYNC, *RIVALS, EXPANDABLE)]
    if not all(weights.get(name, {}).get("peak") for name in names):
        report.not_measured(f"{script}, peak memory, stream / best peer", f"<= {times(MOST_OVER_BEST_PEAK)}")
        return
    mine, *others = (weights[name]["peak"] for name in names)
    report.at_most(
        f"{script}, peak memory, stream / best peer", mine / min(others), MOST_OVER_BEST_PEAK, times
    )


def judge_scaling(report: Report, contender: Contender, threads: Mapping[str, Rounds]) -> None:
    alone, crowd = f"pair.{THREADS[0]}", f"pair.{THREADS[-1]}"
    cases = {
        kind: threads.get(kind, Rounds()).quotients(alone, crowd).samples(alone).get(contender.name, [])
        for kind in THREAD_KINDS
    }
    report.ratios_at_least(f"throughput, {contender.name}, {THREADS[-1]} threads / {THREADS[0]}", cases, 1)
