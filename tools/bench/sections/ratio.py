"""A ratio that was taken once a round, and what can be said of it with 95% confidence."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

MET = "met"
UNDECIDED = "undecided"
MISSED = "MISSED"

RISK = 0.05


@dataclass(frozen=True)
class Estimate:
    median: float
    interval: tuple[float, float] | None  # fewer than six rounds give none
    rounds: int

    def verdict(self, low: float = -math.inf, high: float = math.inf) -> str:
        """On the claim that the true median lies within those bounds."""
        if self.interval is None:
            return UNDECIDED
        least, most = self.interval
        if low <= least and most <= high:
            return MET
        return MISSED if most < low or high < least else UNDECIDED


def estimate(ratios: Sequence[float]) -> Estimate:
    """The interval is the sign test's. It assumes independent rounds, and nothing about their distribution.

    Each round falls below the true median with a chance of one half. So the k-th smallest lies above it, or
    the k-th largest below it, with twice the chance of fewer than k heads in as many tosses.
    """
    ordered = sorted(ratios)
    count = len(ordered)
    rank = 0
    ways = 1
    while 2 * ways / 2**count <= RISK:
        rank += 1
        ways += math.comb(count, rank)
    interval = (ordered[rank - 1], ordered[-rank]) if rank else None
    return Estimate(statistics.median(ordered), interval, count)
