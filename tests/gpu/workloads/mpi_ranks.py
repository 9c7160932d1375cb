"""Two MPI ranks on one card reduce through the host, and read each other's blocks through CUDA IPC."""

import cupy
import numpy
from common import digest, version
from mpi4py import MPI

COUNT = 1 << 22


def main() -> None:
    world = MPI.COMM_WORLD
    assert world.size == 2, f"mpirun started a world of {world.size}"
    vendor, numbers = MPI.get_vendor()
    version("MPI", f"{vendor} {'.'.join(map(str, numbers))}")
    cupy.cuda.set_allocator(None)
    runtime = cupy.cuda.runtime

    mine = cupy.arange(COUNT, dtype=cupy.int32) * (world.rank + 2)
    total = numpy.empty(COUNT, dtype=numpy.int32)
    world.Allreduce(mine.get(), total)

    handles = world.allgather(runtime.ipcGetMemHandle(mine.data.ptr))
    theirs = runtime.ipcOpenMemHandle(handles[1 - world.rank])
    copy = cupy.empty_like(mine)
    runtime.memcpy(copy.data.ptr, theirs, copy.nbytes, runtime.memcpyDeviceToDevice)
    assert numpy.array_equal((mine + copy).get(), total)
    runtime.ipcCloseMemHandle(theirs)
    world.Barrier()
    digest(f"total.{world.rank}", total, copy.get())


if __name__ == "__main__":
    main()
