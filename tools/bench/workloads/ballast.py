"""Takes all of the card but as many bytes as the argument says, until its input ends."""

import ctypes
import sys


def main() -> None:
    driver = ctypes.CDLL("libcuda.so.1")
    context, block = ctypes.c_void_p(), ctypes.c_uint64()
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    assert driver.cuInit(0) == 0
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == 0
    assert driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)) == 0
    assert driver.cuMemAlloc_v2(ctypes.byref(block), ctypes.c_size_t(free.value - int(sys.argv[1]))) == 0
    print("ready", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
