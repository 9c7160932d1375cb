// The calls on a CUmemoryPool. The driver makes each, and the blocks of the streams' caches are added in.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

CUresult create_memory_pool(Runtime& runtime, const CUmemoryPool* pool, const CUmemPoolProps* properties,
                            DriverCall call);
CUresult destroy_memory_pool(Runtime& runtime, CUmemoryPool pool, DriverCall call);
// cuDeviceSetMemPool and cuMemSetMemPool.
CUresult set_current_pool(Runtime& runtime, DriverCall call);

CUresult get_pool_attribute(Runtime& runtime, CUmemoryPool pool, CUmemPool_attribute attribute, void* value,
                            DriverCall call);
CUresult set_pool_attribute(Runtime& runtime, CUmemoryPool pool, CUmemPool_attribute attribute,
                            DriverCall call);
CUresult set_pool_access(Runtime& runtime, CUmemoryPool pool, DriverCall call);

CUresult trim_memory_pool(Runtime& runtime, CUmemoryPool pool, std::size_t keep, DriverCall call);
// For any call that may shrink the driver's pools or graph memory.
CUresult trim_driver_pools(Runtime& runtime, DriverCall call);

}  // namespace hbmshim::api
