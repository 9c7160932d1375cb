"""What a program left behind."""

import re
from dataclasses import dataclass


class RunError(Exception):
    """A program failed, or its run shows nothing."""


def tail(text: str, lines: int = 15, width: int = 300) -> str:
    return "\n".join(f"    {line[:width]}" for line in text.splitlines()[-lines:])


@dataclass(frozen=True)
class Outcome:
    label: str
    status: int | None  # None: it had to be stopped
    seconds: float
    stdout: str
    stderr: str
    log: str

    def error(self, reason: str) -> RunError:
        streams = (("stdout", self.stdout, 8), ("stderr", self.stderr, 15), ("log", self.log, 5))
        tails = [f"  {name}:\n{tail(text, lines)}" for name, text, lines in streams if text.strip()]
        return RunError("\n".join([f"{self.label}: {reason}", *tails]))

    def require_success(self) -> None:
        if self.status is None:
            raise self.error(f"stopped after {self.seconds:.0f} s")
        if self.status != 0:
            raise self.error(f"exit status {self.status}")

    def served(self) -> list[int]:
        """How many allocations the pool served, for each process and device."""
        return [int(count) for count in re.findall(r"served (\d+) allocations from the pool", self.log)]

    def require_pool_use(self, processes: int = 1) -> None:
        users = sum(count > 0 for count in self.served())
        if users < processes:
            raise self.error(f"the pool served {users} processes, not {processes}")

    def lines(self, kind: str) -> list[tuple[str, str]]:
        """The name and value of each `<kind> <name> <value>` line."""
        return re.findall(rf"^{kind} (\S+) (.+)$", self.stdout, re.MULTILINE)

    def samples(self, name: str) -> list[float]:
        samples = [float(value) for key, value in self.lines("result") if key == name]
        if not samples:
            raise self.error(f"reported no {name}")
        return samples

    def value(self, name: str) -> float:
        return self.samples(name)[-1]
