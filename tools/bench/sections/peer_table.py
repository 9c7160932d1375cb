"""The peers' figures as one table. The JSON has more rows, and each figure's spread."""

from collections.abc import Mapping, Sequence

from harness.contender import DRIVER, ORDERED, STREAM, SYNC, Contender
from harness.units import GIB

from sections.peer_list import ASYNC, CUB, EXPANDABLE, LIMITED, OWN, RMM, TORCH
from sections.report import Report
from sections.turns import Round, Rounds

COLUMNS = (DRIVER, ASYNC, CUB, RMM, TORCH, EXPANDABLE, STREAM, LIMITED, SYNC, ORDERED, OWN)
MICROSECOND = 1e-6
TITLE_WIDTH = 24
CELL_WIDTH = 7


class Table:
    def __init__(self, report: Report, present: Sequence[Contender] = COLUMNS) -> None:
        self._report = report
        self._columns = [contender.name for contender in COLUMNS if contender in present]
        print("Times are in us, rates in million pairs a second, and memory in GiB.")
        self._print("", self._columns)

    def times(self, title: str, rounds: Rounds, pair_title: str | None = None) -> None:
        self.line(pair_title or title, rounds.samples("pair"))
        self._calls(title, rounds, "")

    def rates(self, title: str, rounds: Rounds, threads: int) -> None:
        seconds = rounds.samples(f"pair.{threads}")
        self.line(title, {name: [1 / time for time in each] for name, each in seconds.items()}, unit=1e6)
        self._calls(title, rounds, f".{threads}")

    def busy(self, rounds: Rounds) -> None:
        self.line("busy, step", rounds.samples("step"))
        self.line("busy, pair", rounds.samples("pair"))
        self.line("busy, free waits", rounds.samples("waits"), unit=1)

    def weights(self, script: str, weights: Round) -> None:
        once = Rounds([weights])
        for result in ("allocations", "alive"):
            for same_for_all in list(once.samples(result).values())[:1]:
                self._report.record(f"{script}, {result}", {"script": same_for_all})
        self._report.record(f"{script}, first pass", once.samples("first"))
        self.line(f"{script}, peak memory", once.samples("peak"), GIB)

    def line(
        self, title: str, cells: Mapping[str, Sequence[float]], unit: float = MICROSECOND, label: str = ""
    ) -> None:
        medians = self._report.record(title, cells)
        words = [number_text(medians[name] / unit) if name in medians else "-" for name in self._columns]
        self._print(label or title, words)

    def _calls(self, title: str, rounds: Rounds, suffix: str) -> None:
        self._report.record(f"{title}, call p50", rounds.samples(f"p50{suffix}"))
        self._report.record(f"{title}, call p99", rounds.samples(f"p99{suffix}"))
        self.line(f"{title}, call p99.9", rounds.samples(f"p999{suffix}"), label="  call p99.9")

    @staticmethod
    def _print(title: str, words: Sequence[str]) -> None:
        cells = "".join(f" {word[:CELL_WIDTH]:>{CELL_WIDTH}}" for word in words)
        print(f"{title:<{TITLE_WIDTH}}{cells}", flush=True)


def number_text(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.2f}" if value >= 1 else f"{value:.3f}"
