"""Collects figures and verdicts, printing the figures as they come and the verdicts last."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field

from harness.units import time_text

from sections.ratio import MET, MISSED, UNDECIDED, Estimate, estimate


@dataclass(frozen=True)
class Figure:
    section: str
    name: str
    median: float
    spread: float  # the interquartile range, as a share of the median
    samples: int


@dataclass(frozen=True)
class Case:
    """One of the ratios that a target is about."""

    name: str
    verdict: str
    ratio: Estimate | None  # None: it was not measured


@dataclass(frozen=True)
class Target:
    section: str
    name: str
    measured: str
    goal: str
    met: bool
    verdict: str
    remark: str = ""
    cases: Sequence[Case] = ()

    def __str__(self) -> str:
        return f"{self.verdict:<10}{self.name:<46} {self.measured:>9} {self.goal} {self.remark}".rstrip()


def spread_of(samples: Sequence[float]) -> float:
    if len(samples) < 2:
        return 0
    low, median, high = statistics.quantiles(samples, n=4, method="inclusive")
    return (high - low) / abs(median) if median else 0


@dataclass
class Report:
    card: str
    section: str = ""
    figures: list[Figure] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def begin(self, section: str, title: str) -> None:
        self.section = section
        print(f"\n== {section}: {title}")

    def record(self, title: str, cells: Mapping[str, Sequence[float]]) -> dict[str, float]:
        """Keeps the figures without printing them, and returns their medians."""
        medians = {name: statistics.median(samples) for name, samples in cells.items() if samples}
        for name, median in medians.items():
            samples = cells[name]
            self.figures.append(
                Figure(self.section, f"{title}: {name}", median, spread_of(samples), len(samples))
            )
        return medians

    def row(
        self, title: str, cells: Mapping[str, Sequence[float]], text: Callable[[float], str] = time_text
    ) -> dict[str, float]:
        """Prints one line of medians, each with its spread, and returns them."""
        medians = self.record(title, cells)
        words = [
            f"{name} {text(median)}" + (f" [{spread_of(cells[name]):.1%}]" if len(cells[name]) > 1 else "")
            for name, median in medians.items()
        ]
        print(f"{title:<25} {' | '.join(words)}")
        return medians

    def ratios(self, title: str, ratios: dict[str, float]) -> None:
        self.row(title, {name: [ratio] for name, ratio in ratios.items()}, "{:.4g}x".format)

    def at_least(self, name: str, value: float, bound: float, text: Callable[[float], str]) -> None:
        self._add(name, text(value), f">= {text(bound)}", MET if value >= bound else MISSED)

    def at_most(self, name: str, value: float, bound: float, text: Callable[[float], str]) -> None:
        self._add(name, text(value), f"<= {text(bound)}", MET if value <= bound else MISSED)

    def ratio_at_most(self, name: str, ratios: Sequence[float], bound: float) -> None:
        """Takes the ratio of each round."""
        self.ratios_at_most(name, {"": ratios}, bound)

    def ratios_at_most(self, name: str, cases: Mapping[str, Sequence[float]], bound: float) -> None:
        """Takes the ratio of each round for several cases, which all have to hold."""
        self._judge(name, cases, f"<= {times(bound)}", lambda ratio: ratio.verdict(high=bound), worse=1)

    def ratios_at_least(self, name: str, cases: Mapping[str, Sequence[float]], bound: float) -> None:
        self._judge(name, cases, f">= {times(bound)}", lambda ratio: ratio.verdict(low=bound), worse=-1)

    def not_measured(self, name: str, goal: str) -> None:
        self._add(name, "not measured", goal, MISSED)

    def _judge(
        self,
        name: str,
        ratios: Mapping[str, Sequence[float]],
        goal: str,
        verdict_of: Callable[[Estimate], str],
        worse: int,
    ) -> None:
        """The line shows the case with the worst verdict and, among those, the worst ratio."""
        known = {case: estimate(each) for case, each in ratios.items() if each}
        if not known:
            self.not_measured(name, goal)
            return
        cases = [
            Case(case, verdict_of(known[case]) if case in known else UNDECIDED, known.get(case))
            for case in ratios
        ]
        rank = (MET, UNDECIDED, MISSED).index
        shown = max(known, key=lambda case: (rank(verdict_of(known[case])), worse * known[case].median))
        worst = known[shown]
        remarks = ["[{:.3f}, {:.3f}]".format(*worst.interval) if worst.interval else "[too few rounds]"]
        if shown:
            remarks.append(f"at {shown}; {sum(case.verdict == MET for case in cases)}/{len(cases)} met")
        if len(known) < len(cases):
            remarks.append(f"({len(cases) - len(known)} not measured)")
        verdict = max((case.verdict for case in cases), key=rank)
        self._add(name, times(worst.median), goal, verdict, " ".join(remarks), cases)

    def _add(
        self, name: str, measured: str, goal: str, verdict: str, remark: str = "", cases: Sequence[Case] = ()
    ) -> None:
        self.targets.append(
            Target(self.section, name, measured, goal, verdict == MET, verdict, remark, cases)
        )

    def skip(self, reason: str) -> None:
        """Leaves a line among the targets, which would otherwise all seem to be met."""
        print(f"skipped: {reason}")
        self.not_measured(f"the section '{self.section}'", reason)

    def fail(self, reason: str) -> None:
        self.failures.append(f"{self.section}: {reason}")
        print(f"FAILED {reason}")

    def summary(self) -> str:
        failures = [f"FAILED {failure.splitlines()[0]}" for failure in self.failures]
        return "\n".join([f"\n== Targets on {self.card}", *map(str, self.targets), *failures])

    def as_json(self) -> dict[str, object]:
        return {name: value for name, value in asdict(self).items() if name != "section"}


def times(ratio: float) -> str:
    return f"{ratio:.3f}x"


def percent(share: float) -> str:
    return f"{share:.2%}"
