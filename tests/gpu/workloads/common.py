"""What the workloads share: the lines that they print, and a way to open the pool."""

import ctypes
import hashlib
import sys
from typing import Any


def say(line: str) -> None:
    # One write, so that the lines of two ranks cannot mix.
    sys.stdout.write(line + "\n")
    sys.stdout.flush()


def pause(state: str = "ready") -> None:
    """Blocks until the test sends a line or closes the pipe."""
    say(state)
    sys.stdin.readline()


def version(name: str, value: object) -> None:
    say(f"version {name} {value}")


def digest(name: str, *arrays: Any) -> None:
    """Prints a hash of the NumPy arrays' exact bytes."""
    import numpy

    state = hashlib.sha256()
    for array in arrays:
        # Runs that all ended in NaN would agree, and show nothing.
        assert numpy.isfinite(array).all(), f"{name} is not finite"
        state.update(array.tobytes())
    say(f"digest {name} {state.hexdigest()[:16]}")


def open_pool() -> None:
    """Allocates one block, so that a program that never calls cudaMalloc runs beside an open pool."""
    driver = ctypes.CDLL("libcuda.so.1")
    context, block = ctypes.c_void_p(), ctypes.c_uint64()
    assert driver.cuInit(0) == 0
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == 0
    assert driver.cuMemAlloc_v2(ctypes.byref(block), ctypes.c_size_t(1 << 20)) == 0
