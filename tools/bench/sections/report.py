"""Collects figures and verdicts, printing the figures as they come and the verdicts last."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field

from harness.units import time_text


@dataclass(frozen=True)
class Figure:
    section: str
    name: str
    median: float
    spread: float  # the interquartile range, as a share of the median
    samples: int


@dataclass(frozen=True)
class Target:
    section: str
    name: str
    measured: str
    goal: str
    met: bool

    def __str__(self) -> str:
        return f"{'met' if self.met else 'MISSED':<7}{self.name:<58}{self.measured:>12}  {self.goal}"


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

    def row(
        self, title: str, cells: Mapping[str, Sequence[float]], text: Callable[[float], str] = time_text
    ) -> dict[str, float]:
        """Prints one line of medians, each with its spread, and returns them."""
        medians = {name: statistics.median(samples) for name, samples in cells.items()}
        words = []
        for name, samples in cells.items():
            spread = spread_of(samples)
            self.figures.append(Figure(self.section, f"{title}: {name}", medians[name], spread, len(samples)))
            words.append(f"{name} {text(medians[name])}" + (f" [{spread:.1%}]" if len(samples) > 1 else ""))
        print(f"{title:<25} {' | '.join(words)}")
        return medians

    def ratios(self, title: str, ratios: dict[str, float]) -> None:
        self.row(title, {name: [ratio] for name, ratio in ratios.items()}, "{:.4g}x".format)

    def at_least(self, name: str, value: float, bound: float, text: Callable[[float], str]) -> None:
        self.targets.append(Target(self.section, name, text(value), f">= {text(bound)}", value >= bound))

    def at_most(self, name: str, value: float, bound: float, text: Callable[[float], str]) -> None:
        self.targets.append(Target(self.section, name, text(value), f"<= {text(bound)}", value <= bound))

    def not_measured(self, name: str, goal: str) -> None:
        self.targets.append(Target(self.section, name, "not measured", goal, met=False))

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
