// The calls of the C API by which a sub-allocator reports its blocks. Without a trace they only check for
// null.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

CUresult block_allocated(Runtime* runtime, CUdeviceptr address, std::uint64_t bytes);
CUresult block_freed(Runtime* runtime, CUdeviceptr address);

}  // namespace hbmshim::api
