"""Contenders that stay on the card together, and take short turns.

A machine's speed can jump by half for seconds on end, so only the turns of one round can be compared.

A program says "ready" before it has a context, and waits for a line. Then it prepares, and says "done". Each
further line is a request, which it answers with its results and "done". It exits at the end of its input.
"""

from __future__ import annotations

import contextlib
import os
import statistics
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from harness.contender import Contender
from harness.outcome import Outcome, RunError
from harness.partner import Figures, Partner

from sections.bench import IMPORT_SECONDS, TURN_SECONDS, WORKLOADS, Bench

ANSWER_SECONDS = 15
# A framework's own cache asks for fewer blocks than this, and a contender that takes turns for far more.
LEAST_SERVED = 1000

# By contender.
Round = dict[str, Figures]


class Rounds(list[Round]):
    def samples(self, result: str) -> dict[str, list[float]]:
        samples: dict[str, list[float]] = {}
        for turns in self:
            for name, figures in turns.items():
                if result in figures:
                    samples.setdefault(name, []).append(figures[result])
        return samples

    def ratios(self, result: str, name: str, other: str) -> list[float]:
        """One contender's result over another's, for each round that has both."""
        both = ((turns.get(name, {}).get(result), turns.get(other, {}).get(result)) for turns in self)
        return [mine / theirs for mine, theirs in both if mine is not None and theirs]

    def quotients(self, result: str, divisor: str) -> Rounds:
        """The rounds with only that result, divided by another of the same turn."""
        return Rounds(
            {
                name: {result: figures[result] / figures[divisor]}
                for name, figures in turns.items()
                if result in figures and figures.get(divisor)
            }
            for turns in self
        )


@contextlib.contextmanager
def on_first_core() -> Iterator[None]:
    """The programs time on the last. Nothing may be started meanwhile, since it would inherit the mask."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


class Lineup:
    """A contender that fails is reported and left out from then on. Its earlier figures stand."""

    def __init__(self, bench: Bench, stack: contextlib.ExitStack) -> None:
        self._bench = bench
        self._stack = stack
        self._partners: dict[str, Partner] = {}
        self._unready: set[str] = set()

    @property
    def names(self) -> list[str]:
        return list(self._partners)

    def start(self, command: Sequence[str], contender: Contender) -> None:
        with self._bench.keep_going():
            partner = Partner(command, contender.with_variables(TAKE_TURNS="1"))
            self._stack.enter_context(partner)
            self._partners[contender.name] = partner
            self._unready.add(contender.name)

    def wait_until_ready(self) -> None:
        self._hear([name for name in self.names if name in self._unready], "ready", IMPORT_SECONDS)
        self._unready.clear()

    def enter(self) -> Round:
        """Has all make their contexts and prepare."""
        self.wait_until_ready()
        return self.ask(self.names, "", TURN_SECONDS)

    def ask(self, names: Sequence[str], request: str, timeout: float = ANSWER_SECONDS) -> Round:
        return self.ask_each(dict.fromkeys(names, request), timeout)

    def ask_each(self, requests: Mapping[str, str], timeout: float = ANSWER_SECONDS) -> Round:
        """They work at the same time."""
        present = [name for name in requests if name in self._partners]
        for name in present:
            self._partners[name].resume(requests[name])
        return self._hear(present, "done", timeout)

    def take_turns(self, names: Sequence[str], rounds: int, unused: int = 1) -> Rounds:
        """Every second round is in reverse, which cancels drift. The `unused` rounds first are a warm-up."""
        played = Rounds()
        with on_first_core():
            for index in range(unused + rounds):
                turns: Round = {}
                for name in names[:: -1 if index % 2 else 1]:
                    turns |= self.ask([name], "turn")
                played.append(turns)
        return Rounds(played[unused:])

    def finish(self, pooled: Sequence[str] = ()) -> None:
        """Those in `pooled` must have had their allocations served by the pool, or their figures mislead."""
        partners, self._partners = self._partners, {}
        for partner in partners.values():
            partner.close_input()
        for name, partner in partners.items():
            with self._bench.keep_going():
                outcome = partner.finish(TURN_SECONDS)
                if name in pooled:
                    require_served(outcome)

    def _hear(self, names: Sequence[str], last: str, timeout: float) -> Round:
        answers = {}
        for name in names:
            try:
                answers[name] = self._partners[name].hear(last, timeout)
            except RunError as error:
                del self._partners[name]
                self._bench.report.fail(str(error))
        return answers


def require_served(outcome: Outcome) -> None:
    served = sum(outcome.served())
    if served < LEAST_SERVED:
        raise RunError(f"{outcome.label}: the pool served only {served} allocations, so the driver was timed")


def python(script: str, *arguments: str) -> list[str]:
    return [sys.executable, str(WORKLOADS / script), *arguments]


def interleave(bench: Bench, command: Sequence[str], contenders: Sequence[Contender], rounds: int) -> Rounds:
    """One program under each contender. One that is named twice gets two processes, and their mean."""
    seats = {f"{contender.name} #{index}": contender for index, contender in enumerate(contenders, start=1)}
    bench.card.wait_until_idle()
    with contextlib.ExitStack() as stack:
        lineup = Lineup(bench, stack)
        for seat, contender in seats.items():
            lineup.start(command, replace(contender, name=seat))
        lineup.enter()
        played = lineup.take_turns(lineup.names, rounds)
        lineup.finish()

    def merged(turns: Round) -> Round:
        by_name: dict[str, list[Figures]] = {}
        for seat, contender in seats.items():
            if seat in turns:
                by_name.setdefault(contender.name, []).append(turns[seat])
        return {
            name: {result: statistics.fmean(figures[result] for figures in each) for result in each[0]}
            for name, each in by_name.items()
        }

    return Rounds(map(merged, played))
