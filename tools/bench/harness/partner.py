"""A program that answers requests. It talks through a pipe, so that whoever waits for it sleeps."""

import os
import select
import time
from collections.abc import Sequence

from harness.contender import Contender
from harness.process import GRACE_SECONDS, Process

Figures = dict[str, float]


class Partner(Process):
    def __init__(self, command: Sequence[str], contender: Contender) -> None:
        self._pipe, output = os.pipe()
        self._heard: list[str] = []  # of the latest answer
        self._unread = b""
        try:
            super().__init__(command, contender, output)
        except BaseException:
            os.close(self._pipe)
            raise
        finally:
            os.close(output)

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        os.close(self._pipe)

    def hear(self, last: str, timeout: float) -> Figures:
        """Returns the results that come before that line. A program that does not get there is stopped."""
        deadline = time.monotonic() + timeout
        self._heard = []
        while (line := self._next_line(last, deadline)) != last:
            self._heard.append(line)
        results = (line.split() for line in self._heard if line.startswith("result "))
        return {name: float(value) for _, name, value in results}

    def _next_line(self, awaited: str, deadline: float) -> str:
        while b"\n" not in self._unread:
            poll = select.poll()
            poll.register(self._pipe, select.POLLIN)
            if not poll.poll(1000 * max(0, deadline - time.monotonic())):
                raise self.wait(0).error(f"did not say '{awaited}' in time")
            chunk = os.read(self._pipe, 1 << 16)
            if not chunk:
                outcome = self.wait(GRACE_SECONDS)
                raise outcome.error(f"exit status {outcome.status} before it said '{awaited}'")
            self._unread += chunk
        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode(errors="replace")

    def _read(self, name: str) -> str:
        return "\n".join(self._heard) if name == "out" else super()._read(name)
