"""The driver's calls that the programs under test make. It is installed as a package, so that a report
names its callers."""

import ctypes
import functools

MIB = 1 << 20


@functools.lru_cache(maxsize=1)
def driver():
    library, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    assert library.cuInit(0) == 0
    assert library.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert library.cuCtxSetCurrent(context) == 0
    return library


def allocate(mib):
    block = ctypes.c_uint64()
    if driver().cuMemAlloc_v2(ctypes.byref(block), ctypes.c_size_t(mib * MIB)) != 0:
        raise MemoryError(f"{mib} MiB")
    return block


def free(block):
    assert driver().cuMemFree_v2(block) == 0


def write(block, data):
    assert driver().cuMemcpyHtoD_v2(block, data, ctypes.c_size_t(len(data))) == 0
    assert driver().cuCtxSynchronize() == 0


def read(block, count):
    data = ctypes.create_string_buffer(count)
    assert driver().cuMemcpyDtoH_v2(data, block, ctypes.c_size_t(count)) == 0
    return data.raw


class Cache:
    """Cuts tensors out of one segment that it keeps, and reports them, as PyTorch's cache does."""

    def __init__(self, mib):
        # A cache's segments are known by their native stack, which ctypes makes the same for each `allocate`.
        self.next = ctypes.c_uint64()
        assert driver().cuMemAllocManaged(ctypes.byref(self.next), ctypes.c_size_t(mib * MIB), 1) == 0

    def tensor(self, mib):
        tensor = ctypes.c_void_p(self.next.value)
        self.next.value += mib * MIB
        assert ctypes.CDLL(None).hbmshim_block_allocated(tensor, ctypes.c_size_t(mib * MIB)) == 0
        return tensor

    def drop(self, tensor):
        assert ctypes.CDLL(None).hbmshim_block_freed(tensor) == 0
