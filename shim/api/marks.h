// The marks and ranges of the C API and of NVTX. `runtime` is null before cuInit, when there is no trace yet.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

// Each counts its open ranges apart, so that neither can end more than it has begun.
enum class Marker : std::uint8_t { kProgram, kNvtx };

CUresult mark(Runtime* runtime, const char* name);
CUresult push_range(Runtime* runtime, Marker marker, const char* name);
CUresult pop_range(Runtime* runtime, Marker marker);

}  // namespace hbmshim::api
