// The growable buffers of the C API.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

CUresult create_growable(Runtime& runtime, std::size_t max_bytes, CUdeviceptr& base);
CUresult resize_growable(Runtime& runtime, CUdeviceptr base, std::size_t bytes);
CUresult destroy_growable(Runtime& runtime, CUdeviceptr base);

}  // namespace hbmshim::api
