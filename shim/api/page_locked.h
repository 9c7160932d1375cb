// Page-locked host memory. It is forwarded and traced, and counts against no limit.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

// Allocates or registers it. `address` is read after the call.
CUresult page_lock(Runtime& runtime, void* const* address, std::size_t bytes, DriverCall call);
CUresult page_unlock(Runtime& runtime, const void* address, DriverCall call);

}  // namespace hbmshim::api
