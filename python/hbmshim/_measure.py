"""Measures the GPU memory that a stretch of a running program allocates, with `hbmshim report --since`."""

from __future__ import annotations

import contextlib
import ctypes
import dataclasses
import json
import os
import re
import secrets
import subprocess
from pathlib import Path

import hbmshim
from hbmshim._command import find_command

TRACE_VARIABLE = "HBMSHIM_TRACE"
NO_PATH = ("", "0", "off", "false", "no", "none")
# Each trace begins with this mark.
START = "start"


class NotTracedError(Exception):
    """The program was not started in a way that lets it be measured."""


class UnreadableError(Exception):
    """There is a trace, but it does not give the figure."""


@dataclasses.dataclass(frozen=True)
class Peak:
    """Of one process."""

    trace: Path
    since: str
    is_own: bool
    bytes: int
    is_complete: bool  # else `bytes` is a lower bound
    hidden_caches: list[str]

    def holders(self) -> str:
        """The lines that held the memory, as the report words them."""
        return _report(self.trace, self.since).partition("\n")[2]


class Measurement:
    """Begins with its `with` block. Processes that start within that are measured too, each on its own."""

    def __init__(self, name: str) -> None:
        self._mark = name.encode("ascii", "backslashreplace").decode().replace("\0", " ")[:1000]
        self._setting = os.environ.get(TRACE_VARIABLE, "")
        self._folder: Path | None = None

    def __enter__(self) -> Measurement:
        if not hbmshim.loaded():
            return self
        # A trace starts with CUDA, and has no mark from before that.
        if hbmshim.stats() is None:
            self._mark = START
        else:
            hbmshim.mark(self._mark)
        # Only a folder of their own tells these children from those of another pytest-xdist worker.
        if self._setting.strip().lower() not in NO_PATH:
            self._folder = Path(self._setting).absolute() / f"test-{secrets.token_hex(6)}"
            os.environ[TRACE_VARIABLE] = str(self._folder)
        return self

    def __exit__(self, *_: object) -> None:
        if self._folder is not None and os.environ.get(TRACE_VARIABLE) == str(self._folder):
            os.environ[TRACE_VARIABLE] = self._setting

    def peaks(self) -> list[Peak]:
        """One for each process that has used CUDA. Raises NotTracedError and UnreadableError."""
        if not hbmshim.loaded():
            raise NotTracedError("hbmshim is not loaded")
        is_active = hbmshim.stats() is not None
        if not is_active and _cuda_is_initialised():
            raise NotTracedError("hbmshim is disabled")
        own = _own_trace() if is_active else None
        if own is None and self._folder is None:
            raise NotTracedError("hbmshim runs without a trace")
        if own is None and is_active:
            raise UnreadableError(f"this process has no trace in {self._setting}: not made, or deleted since")

        peaks = [_peak(own, self._mark, is_own=True)] if own is not None else []
        if self._folder is not None:
            others = sorted(path for path in self._folder.rglob("*.hbmtrace") if path.resolve() != own)
            peaks += [_peak(path, START, is_own=False) for path in others]
        return peaks


def _cuda_is_initialised() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return False
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0)


def _own_trace() -> Path | None:
    """The library keeps it open. A name would not do: an earlier run in a container had the same pid."""
    # A long trace is replaced by a shorter copy now and then, and one pass can miss both.
    for _ in range(2):
        for descriptor in Path("/proc/self/fd").iterdir():
            with contextlib.suppress(OSError):
                path = os.readlink(descriptor)
                if re.search(rf"-{os.getpid()}(\.\d+)?\.hbmtrace$", path):
                    return Path(path)
    return None


def _report(trace: Path, since: str, *options: str) -> str:
    try:
        command = [str(find_command()), "report", str(trace), f"--since={since}", *options]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
    except OSError as error:
        raise UnreadableError(str(error)) from None
    if done.returncode != 0:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise UnreadableError(last_line or f"hbmshim report ended with status {done.returncode}")
    return done.stdout


def _peak(trace: Path, since: str, is_own: bool) -> Peak:
    report = json.loads(_report(trace, since, "--json", "--top=1"))
    caches = [remark["text"] for remark in report["hidden_caches"]]
    return Peak(trace, since, is_own, report["processes"][0]["peak_bytes"], report["complete"], caches)
