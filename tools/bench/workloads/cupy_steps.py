"""Times a CuPy expression whose temporaries all come from cudaMalloc."""

import cupy
import numpy
from step_timer import time_steps, wait_for_turn


def main() -> None:
    values = numpy.random.default_rng(0).random(4 << 20, dtype=numpy.float32)
    wait_for_turn()

    cupy.cuda.set_allocator(None)
    x = cupy.asarray(values)
    time_steps(lambda: cupy.sort(x * 2 + 1).sum(), cupy.cuda.runtime.deviceSynchronize, batch=50, seconds=0.5)


if __name__ == "__main__":
    main()
