"""Runs CuPy with its own pool, then with a cudaMalloc for every temporary; or with its `async` pool."""

import sys

import cupy
import numpy
from common import digest, require_stream_ordered, version


def compute(name: str) -> None:
    values = numpy.random.default_rng(0).random(1 << 22, dtype=numpy.float32)
    # The first name keeps it, as its free would go to the default stream while another stream reads it.
    start = x = cupy.asarray(values)
    ordered = cupy.sort(start * 2 + 1)
    assert numpy.array_equal(ordered.get(), numpy.sort(values * 2 + 1))
    with cupy.cuda.Stream(non_blocking=True):
        for _ in range(20):
            x = cupy.sort(x * 2 + 1) / 3
        digest(name, x.get(), x.sum().get())


def main() -> None:
    version("CuPy", cupy.__version__)
    if "async" in sys.argv:
        cupy.cuda.set_allocator(cupy.cuda.MemoryAsyncPool().malloc)
        compute("async_pool")
        probe = cupy.empty(1 << 28, cupy.uint8)
        require_stream_ordered(probe.data.ptr, probe.nbytes)
        return
    compute("own_pool")
    cupy.get_default_memory_pool().free_all_blocks()
    cupy.cuda.set_allocator(None)
    compute("no_pool")


if __name__ == "__main__":
    main()
