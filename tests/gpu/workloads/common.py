"""What the workloads share: the lines that they print, and a way to open the pool."""

import ctypes
import hashlib
import os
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


def require_stream_ordered(address: int, size: int) -> None:
    """The live block must be of a stream-ordered pool, and lie in the shim's unless that is turned off."""
    mempool_handle, live_bytes = 17, 4  # the attribute's number, and the member's place in hbmshim_stats
    pool = ctypes.c_void_p()
    driver = ctypes.CDLL("libcuda.so.1")
    assert driver.cuPointerGetAttribute(ctypes.byref(pool), mempool_handle, ctypes.c_uint64(address)) == 0
    assert pool.value, "the block is not stream-ordered"
    if "libhbmshim" in os.environ.get("LD_PRELOAD", ""):
        stats = (ctypes.c_uint64 * (live_bytes + 1))()
        assert ctypes.CDLL(None).hbmshim_get_stats(0, stats, ctypes.c_size_t(ctypes.sizeof(stats))) == 0
        in_pool = stats[live_bytes] >= size
        assert in_pool == (os.environ.get("HBMSHIM_ASYNC") != "driver"), f"{stats[live_bytes]} bytes are live"
