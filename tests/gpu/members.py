"""Drives workloads/member.py, one call at a time."""

import json
from collections.abc import Callable
from typing import Any

from harness.outcome import Outcome
from harness.process import Process

CALL_SECONDS = 10


class Member:
    def __init__(self, process: Process) -> None:
        self.process = process
        self._calls = 0

    def call(self, method: str, *arguments: object) -> Any:
        self.begin(method, *arguments)
        return self.answer()

    def begin(self, method: str, *arguments: object) -> None:
        self._calls += 1
        self.process.resume(json.dumps([method, *arguments]))

    def answer(self) -> Any:
        return json.loads(self.outcome().lines("answer")[-1][1])

    def outcome(self) -> Outcome:
        """What the process has left by the end of the latest call."""
        return self.process.expect(f"done {self._calls}", CALL_SECONDS)

    def allocate(self, size: int) -> int:
        address = self.call("allocate", size)
        if address is None:
            raise self.outcome().error(f"was refused {size} bytes")
        return int(address)


StartMember = Callable[..., Member]
