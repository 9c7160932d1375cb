"""Opens NVIDIA's runtime as Julia does, with RTLD_DEEPBIND, and mixes its blocks with the driver's."""

import ctypes
import os
import sys
from ctypes import byref, c_size_t, c_void_p

from common import say

driver = ctypes.CDLL("libcuda.so.1")
runtime = ctypes.CDLL(sys.argv[1], os.RTLD_DEEPBIND)
block = c_void_p()
say(f"result too_large {runtime.cudaMalloc(byref(block), c_size_t(8 << 30))}")
say(f"result allocate {runtime.cudaMalloc(byref(block), c_size_t(8 << 20))}")
say(f"result driver_frees {driver.cuMemFree_v2(block)}")
say(f"result driver_allocates {driver.cuMemAlloc_v2(byref(block), c_size_t(8 << 20))}")
say(f"result free {runtime.cudaFree(block)}")
