// The communication windows of the C API.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

CUresult allocate_window(Runtime& runtime, std::size_t bytes, CUdeviceptr& base);
CUresult free_window(Runtime& runtime, CUdeviceptr base);
// The largest that the current context can have now. Gives nothing back to find that out.
CUresult largest_window(Runtime& runtime, std::size_t& bytes);

}  // namespace hbmshim::api
