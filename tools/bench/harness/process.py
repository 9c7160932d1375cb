"""A program under a contender. Every wait has a limit, and nothing outlives its `with` block."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from harness.contender import Contender
from harness.outcome import Outcome, RunError

POLL_SECONDS = 0.005
GRACE_SECONDS = 3

Self = TypeVar("Self", bound="Process")


class Process:
    def __init__(self, command: Sequence[str], contender: Contender, output: int | None = None) -> None:
        """`output` is a descriptor for the program to print to, in place of a file."""
        self._label = f"{' '.join(Path(word).name for word in command)} [{contender.name}]"
        self._contender = contender
        # The loader would only warn, and run the program without it.
        if contender.preload is not None and not contender.preload.exists():
            raise RunError(f"{contender.preload} has not been built")

        # Files rather than pipes: nobody has to drain them, and a lingering child cannot block a read.
        self._temporary = tempfile.TemporaryDirectory(prefix="hbmshim-run-")
        self._folder = Path(self._temporary.name)
        self._started = time.monotonic()
        try:
            with (self._folder / "out").open("wb") as out, (self._folder / "err").open("wb") as err:
                self._child = subprocess.Popen(
                    command,
                    env=contender.environment(self._folder / "log"),
                    stdin=subprocess.PIPE,
                    stdout=out if output is None else output,
                    stderr=err,
                    bufsize=0,
                    start_new_session=True,
                )
        except OSError as error:
            self._temporary.cleanup()
            raise RunError(f"{self._label}: {error}") from error

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        self.close_input()
        self._temporary.cleanup()

    @property
    def pid(self) -> int:
        return self._child.pid

    def expect(self, line: str, timeout: float) -> Outcome:
        """Waits until the program has printed that line, and returns what it has left so far."""
        deadline = time.monotonic() + timeout
        while True:
            status = self._child.poll()
            if line in self._read("out").splitlines():
                return self._outcome(status)
            if status is not None:
                raise self._outcome(status).error(f"exit status {status} before it said '{line}'")
            if time.monotonic() > deadline:
                raise self._outcome(None).error(f"did not say '{line}' within {timeout:.0f} s")
            time.sleep(POLL_SECONDS)

    def resume(self, line: str = "") -> None:
        """Lets the program go on from its pause. If it has died, the next wait says how."""
        assert self._child.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._child.stdin.write(f"{line}\n".encode())

    def wait(self, timeout: float) -> Outcome:
        """Ends all pauses and returns the outcome, good or bad."""
        self.close_input()
        try:
            return self._outcome(self._child.wait(timeout))
        except subprocess.TimeoutExpired:
            self._stop()
            return self._outcome(None)

    def finish(self, timeout: float) -> Outcome:
        """As `wait`, but the program must succeed and, if a pool is preloaded, must have used it."""
        outcome = self.wait(timeout)
        outcome.require_success()
        if self._contender.has_pool:
            outcome.require_pool_use()
        return outcome

    def close_input(self) -> None:
        assert self._child.stdin is not None
        self._child.stdin.close()

    def _stop(self) -> None:
        # SIGTERM first: launchers pass it on to ranks that have left the process group.
        for number in (signal.SIGTERM, signal.SIGKILL):
            if self._child.poll() is None:
                os.killpg(self._child.pid, number)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._child.wait(GRACE_SECONDS)

    def _read(self, name: str) -> str:
        path = self._folder / name
        return path.read_text(errors="replace") if path.exists() else ""

    def _outcome(self, status: int | None) -> Outcome:
        seconds = time.monotonic() - self._started
        return Outcome(self._label, status, seconds, self._read("out"), self._read("err"), self._read("log"))


def run(command: Sequence[str], contender: Contender, timeout: float = 30) -> Outcome:
    with Process(command, contender) as process:
        return process.finish(timeout)
