"""an allocation and its free on an idle GPU, by cudaMalloc and cudaMallocAsync: a quick part of `peers`"""

import contextlib
from collections.abc import Mapping

from harness.contender import STREAM, SYNC
from harness.units import GIB, KIB, MIB, size_text

from sections.bench import Bench
from sections.peer_list import ASYNC, EXPANDABLE, LIMITED, runtime_peers
from sections.peer_runs import Tournament, Workload
from sections.peer_table import Table
from sections.report import Report
from sections.turns import Rounds

SIZES = (256, 4 * KIB, 64 * KIB, MIB, 2 * MIB, 32 * MIB, 256 * MIB, GIB, 8 * GIB)
ROUNDS = 20
MOST_UNDER_LIMIT = 1.1


def measure(bench: Bench) -> None:
    with contextlib.ExitStack() as stack:
        tournament = Tournament(bench, stack)
        peers = runtime_peers()
        tournament.add(peers)
        tournament.enter(scripts={})
        rows = play(tournament, Table(bench.report, [peer.contender for peer in peers]))
        tournament.finish()
    judge(bench.report, rows)


def play(tournament: Tournament, table: Table) -> dict[str, Rounds]:
    rows = {}
    for size in SIZES:
        if size < tournament.pool_bytes:
            rounds = tournament.play(Workload(f"pair {size}", ROUNDS, size > GIB, without=[EXPANDABLE]))
            table.times(f"pair, {size_text(size)}", rounds)
            rows[size_text(size)] = rounds
    return rows


def judge(report: Report, rows: Mapping[str, Rounds]) -> None:
    def ratios(name: str, other: str) -> dict[str, list[float]]:
        return {size: rounds.ratios("pair", name, other) for size, rounds in rows.items()}

    report.ratios_at_least("pair, async / stream", ratios(ASYNC.name, STREAM.name), 4)
    report.ratios_at_least("pair, async / sync", ratios(ASYNC.name, SYNC.name), 3)
    report.ratios_at_most("pair, limit / stream", ratios(LIMITED.name, STREAM.name), MOST_UNDER_LIMIT)
