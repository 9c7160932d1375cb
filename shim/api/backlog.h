// Keeps a program whose frees do not wait from filling the card with blocks that it has freed.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

// For a request that the mapped memory cannot serve. While much is held for work in `context`, the current
// one, waits a bounded time for a block to come out that fits. Returns 0 if the pool should grow instead.
CUdeviceptr allocate_from_backlog(Context& context, std::size_t bytes);

}  // namespace hbmshim::api
