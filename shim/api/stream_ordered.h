// Stream-ordered allocations and their pools. What counts is what a pool has reserved.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

// `pool` is null for the current pool of the stream's device. `stream` is never 0.
CUresult allocate_async(Runtime& runtime, CUdeviceptr* address, std::size_t bytes, CUmemoryPool pool,
                        CUstream stream, DriverCall call);

CUresult create_memory_pool(Runtime& runtime, const CUmemoryPool* pool, const CUmemPoolProps* properties,
                            DriverCall call);
CUresult destroy_memory_pool(Runtime& runtime, CUmemoryPool pool, DriverCall call);

// For a call that may shrink pools or graph memory.
CUresult trim_driver_pools(Runtime& runtime, DriverCall call);

}  // namespace hbmshim::api
