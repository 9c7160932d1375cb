"""How the peers share the card: first each is weighed while the others stand still, then all take turns."""

import contextlib
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.contender import DRIVER, ORDERED, STREAM, SYNC, Contender
from harness.process import Process
from harness.units import GIB, MIB

from sections import peer_list
from sections.bench import IMPORT_SECONDS, TURN_SECONDS, Bench
from sections.peer_list import ASYNC, CUB, EXPANDABLE, LIMITED, OWN, RMM, TORCH, Peer
from sections.turns import Lineup, Round, Rounds

# The order of turns, in which those that are compared are near each other.
ORDER = (OWN, ORDERED, SYNC, ASYNC, LIMITED, STREAM, RMM, CUB, TORCH, EXPANDABLE)
# Beside the shim's four pools, the card has room for only two more peers with a large workload.
HEATS = ((OWN, ORDERED, SYNC, ASYNC, LIMITED, STREAM), (STREAM, RMM, CUB), (STREAM, TORCH, EXPANDABLE))
# It plays apart: no target names it, and it could leave the card clearing memory into the next one's turn.
DRIVER_ROUNDS = 3
MOST_POOL_BYTES = 11 * GIB


@dataclass(frozen=True)
class Workload:
    request: str  # as peers/peer.h lists them
    rounds: int
    large: bool = False  # it takes a peer more than 2 GiB
    without: Sequence[Contender] = ()


def pace_of(name: str) -> str:
    return "brief" if name == DRIVER.name else "full"


class Tournament:
    def __init__(self, bench: Bench, stack: contextlib.ExitStack) -> None:
        self._bench = bench
        self._stack = stack
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hbmshim-bench-")))
        self._lineup = Lineup(bench, stack)
        self._shims: list[Peer] = []
        self._limit = bench.card.total // 2 // GIB * GIB
        self.pool_bytes = min(MOST_POOL_BYTES, bench.card.total // 7 // MIB * MIB)
        bench.card.wait_until_idle()

    def add(self, peers: Sequence[Peer]) -> None:
        """Starts them. They wait without a context."""
        for peer in peers:
            contender = peer.contender
            if contender.preload is not None:
                self._shims.append(peer)
                # Any other setting gives idle memory back at once, as there are strangers on the card.
                contender = contender.with_variables(
                    HBMSHIM_POOL=str(self.pool_bytes), HBMSHIM_RUNTIME_DIR=str(self._folder)
                )
            if contender.name == LIMITED.name:
                contender = contender.with_variables(HBMSHIM_LIMIT=str(self._limit))
            self._lineup.start(peer.command, contender)

    def add_torch_and_record(self) -> list[Path]:
        """Compiles, imports and records all at once, as none of that is timed. Returns the traces."""
        runs = {trace: self._run(peer) for trace, peer in peer_list.recordings(self._folder).items()}
        for process in runs.values():
            process.resume()
        if peer_list.is_installed("torch"):
            module = self._folder / "peer_torch.so"
            self.add(peer_list.torch_peers(module))
            with self._bench.keep_going():
                self._run(Peer(DRIVER, peer_list.torch_compilation(module))).finish(IMPORT_SECONDS)
        for trace, process in runs.items():
            with self._bench.keep_going():
                outcome = process.finish(IMPORT_SECONDS + TURN_SECONDS)
                files = list(trace.with_suffix("").glob("*.hbmtrace"))
                if not files:
                    raise outcome.error("left no trace")
                max(files, key=lambda file: file.stat().st_size).rename(trace)
        return [trace for trace in runs if trace.exists()]

    def enter(self, scripts: Mapping[str, str]) -> dict[str, Round]:
        """Puts all on the card. Returns what memory they take for each script, which is best done now."""
        weights: dict[str, Round] = {title: {} for title in scripts}
        if scripts:
            self._weigh_shims(scripts, weights)
        shown = self._lineup.enter()
        if LIMITED.name in shown and shown[LIMITED.name]["card"] != self._limit:
            self._bench.report.fail("the limit was not in force")
        shims = [peer.contender.name for peer in self._shims]
        for name in self._lineup.names:
            if scripts and name not in (*shims, OWN.name):
                self._weigh(self._lineup, name, scripts, weights)
        # One at a time, since a process under a limit has to find itself among NVML's figures.
        for name in shims:
            self._lineup.ask([name], f"open full {self.pool_bytes} pair 1")
            self._lineup.ask([name], "close")
        with self._bench.keep_going():
            self._bench.card.wait_until_steady()
        return weights

    def play(self, workload: Workload) -> Rounds:
        played = Rounds()
        for heat in HEATS if workload.large else (ORDER,):
            names = [c.name for c in heat if c.name in self._lineup.names and c not in workload.without]
            if names != [STREAM.name]:
                played += self._play_heat(names, workload, workload.rounds)
        played += self._play_heat([DRIVER.name], workload, DRIVER_ROUNDS)
        return played

    def finish(self) -> None:
        self._lineup.finish(pooled=[peer.contender.name for peer in self._shims])

    def _run(self, peer: Peer) -> Process:
        return self._stack.enter_context(Process(peer.command, peer.contender))

    def _weigh_shims(self, scripts: Mapping[str, str], weights: Mapping[str, Round]) -> None:
        """Each is alone on the card, because a pool on grow keeps less in company."""
        for peer in self._shims:
            if peer.contender is not LIMITED:
                with self._bench.keep_going():
                    self._bench.card.wait_until_idle()
                    alone = Lineup(self._bench, self._stack)
                    alone.start(peer.command, peer.contender.with_variables(HBMSHIM_POOL="grow"))
                    alone.enter()
                    self._weigh(alone, peer.contender.name, scripts, weights)
                    alone.finish(pooled=[peer.contender.name])

    def _weigh(
        self, lineup: Lineup, name: str, scripts: Mapping[str, str], weights: Mapping[str, Round]
    ) -> None:
        with self._bench.keep_going():
            self._bench.card.wait_until_steady()
            for title, script in scripts.items():
                weights[title].update(lineup.ask([name], f"weigh {pace_of(name)} {script}"))

    def _play_heat(self, names: Sequence[str], workload: Workload, rounds: int) -> Rounds:
        self._lineup.ask_each(
            {name: f"open {pace_of(name)} {self.pool_bytes} {workload.request}" for name in names}
        )
        played = self._lineup.take_turns(names, rounds)
        self._lineup.ask(names, "close")
        return played
