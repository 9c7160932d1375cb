// cuMemAllocAsync and cuMemAllocFromPoolAsync.
#pragma once

#include "shim/api/driver_pools.h"

namespace hbmshim::api {

// Whatever a stream's cache cannot serve exactly as the driver would, bad arguments included, goes to `call`.
CUresult allocate_async(Runtime& runtime, const AsyncRequest& request, DriverCall call);

}  // namespace hbmshim::api
