"""Gives each contender the card to itself, in an order that cancels drift."""

import contextlib
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.card import Card
from harness.contender import Contender
from harness.meter import Meter
from harness.outcome import Outcome, RunError
from harness.process import Process, run

from sections.report import Report

WORKLOADS = Path(__file__).resolve().parents[1] / "workloads"
IMPORT_SECONDS = 120
TURN_SECONDS = 45


class Runs:
    """The successful runs of a program, by contender."""

    def __init__(self) -> None:
        self._outcomes: defaultdict[str, list[Outcome]] = defaultdict(list)
        self.peaks: defaultdict[str, list[float]] = defaultdict(list)  # bytes of the card

    def add(self, contender: Contender, outcome: Outcome) -> None:
        self._outcomes[contender.name].append(outcome)

    def samples(self, result: str) -> dict[str, Sequence[float]]:
        return {
            name: [sample for outcome in outcomes for sample in outcome.samples(result)]
            for name, outcomes in self._outcomes.items()
        }

    def samples_of(self, contender: Contender, result: str) -> list[float]:
        outcomes = self._outcomes.get(contender.name)
        if not outcomes:
            raise RunError(f"no {result} to compare: every run under {contender.name} failed")
        return [sample for outcome in outcomes for sample in outcome.samples(result)]


def alternate(contenders: Sequence[Contender], rounds: int) -> list[Contender]:
    """A B, B A, A B, ..."""
    return [contender for turn in range(rounds) for contender in contenders[:: -1 if turn % 2 else 1]]


@dataclass
class Bench:
    card: Card
    report: Report

    @contextlib.contextmanager
    def keep_going(self) -> Iterator[None]:
        try:
            yield
        except RunError as error:
            self.report.fail(str(error))

    def run(self, command: Sequence[str], contender: Contender, timeout: float = 20) -> Outcome:
        self.card.wait_until_idle()
        return run(command, contender, timeout)

    def compare(self, command: Sequence[str], contenders: Sequence[Contender], timeout: float = 20) -> Runs:
        """Runs the contenders in turn. One that has failed is not tried again."""
        runs = Runs()
        failed: set[str] = set()
        for contender in contenders:
            if contender.name in failed:
                continue
            failed.add(contender.name)
            with self.keep_going():
                runs.add(contender, self.run(command, contender, timeout))
                failed.remove(contender.name)
        return runs

    def compare_python(
        self, script: str, contenders: Sequence[Contender], weighed: Sequence[Contender] = ()
    ) -> Runs:
        """As `compare`, but all import at once, and then wait for their turn without a context.

        The peak memory of those in `weighed` is measured too.
        """
        runs = Runs()
        command = [sys.executable, str(WORKLOADS / script)]
        with contextlib.ExitStack() as stack:
            started = [
                (contender, stack.enter_context(Process(command, contender))) for contender in contenders
            ]
            ready = []
            for contender, process in started:
                with self.keep_going():
                    process.expect("ready", IMPORT_SECONDS)
                    ready.append((contender, process))
            for contender, process in ready:
                with self.keep_going():
                    self.card.wait_until_idle()
                    with self._watch(contender in weighed) as held:
                        process.resume()
                        runs.add(contender, process.finish(TURN_SECONDS))
                    if held:
                        runs.peaks[contender.name].append(max(held))
        return runs

    def _watch(self, wanted: bool) -> contextlib.AbstractContextManager[list[int]]:
        return Meter(self.card).watch() if wanted else contextlib.nullcontext([])
