// The least that a preloaded pool can do: one large cuMemAlloc, and a free list for each size. It is the
// yardstick for the shim's overhead, and fit for nothing else: one context, no queries, no IPC, no capture.
#pragma once

#include <cuda.h>

#include <cstddef>

namespace bare_pool {

CUresult allocate(CUdeviceptr* address, std::size_t bytes);

// Waits for the context first, unless built with BARE_POOL_WAITS=0.
CUresult release(CUdeviceptr address);

}  // namespace bare_pool
