"""The card as NVML shows it. Looking makes no context, which the pool would take for a neighbour."""

import ctypes
import os
import time
from collections.abc import Callable

from harness.outcome import RunError
from harness.units import MIB, size_text

# Above this share of the card in use, the pool holds it.
HELD_SHARE = 0.9
# Less than a context takes, so that a leftover process still shows.
IDLE_SLACK = 200 * MIB
STEADY_READINGS = 8


class NoCardError(Exception):
    """This machine has no usable GPU."""


class _Memory(ctypes.Structure):
    _fields_ = (("total", ctypes.c_ulonglong), ("free", ctypes.c_ulonglong), ("used", ctypes.c_ulonglong))


class Card:
    """The first card in CUDA_VISIBLE_DEVICES."""

    def __init__(self) -> None:
        try:
            self._nvml = ctypes.CDLL("libnvidia-ml.so.1")
        except OSError as error:
            raise NoCardError("no NVIDIA driver is installed") from error
        self._handle = ctypes.c_void_p()
        self._call("nvmlInit_v2")
        first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
        if first.isdigit():
            self._call("nvmlDeviceGetHandleByIndex_v2", int(first), ctypes.byref(self._handle))
        else:
            self._call("nvmlDeviceGetHandleByUUID", first.encode(), ctypes.byref(self._handle))
        self.name = self._text("nvmlDeviceGetName", self._handle)
        self.driver = self._text("nvmlSystemGetDriverVersion")
        self.total = int(self._memory().total)
        self._used_when_idle = self.used()

    def __str__(self) -> str:
        return f"{self.name} ({size_text(self.total)}), driver {self.driver}"

    def used(self) -> int:
        return int(self._memory().used)

    def wait_until_idle(self) -> None:
        """Waits for the driver to take back what earlier programs held."""
        self._wait_for("idle", lambda: self.used() <= self._used_when_idle + IDLE_SLACK)

    def wait_until_held(self) -> None:
        self._wait_for("held by the pool", lambda: self.used() >= HELD_SHARE * self.total)

    def wait_until_steady(self) -> None:
        """Waits until the used memory has stood still for a moment."""
        readings: list[int] = []

        def steady() -> bool:
            readings.append(self.used())
            return readings[-STEADY_READINGS:].count(readings[-1]) == STEADY_READINGS

        self._wait_for("steady", steady)

    def _wait_for(self, state: str, reached: Callable[[], bool], timeout: float = 5) -> None:
        deadline = time.monotonic() + timeout
        while not reached():
            if time.monotonic() > deadline:
                raise RunError(f"the card is not {state}: {size_text(self.used())} are in use")
            time.sleep(0.01)

    def _memory(self) -> _Memory:
        memory = _Memory()
        self._call("nvmlDeviceGetMemoryInfo", self._handle, ctypes.byref(memory))
        return memory

    def _text(self, function: str, *arguments: object) -> str:
        buffer = ctypes.create_string_buffer(96)
        self._call(function, *arguments, buffer, len(buffer))
        return buffer.value.decode()

    def _call(self, function: str, *arguments: object) -> None:
        status = getattr(self._nvml, function)(*arguments)
        if status != 0:
            raise NoCardError(f"{function} failed with NVML error {status}")
