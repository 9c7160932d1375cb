// How large the card looks, and how much of it is free.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

// cuMemGetInfo. The pool's unused memory counts as free, and so does what neighbours would give back.
CUresult memory_info(Runtime& runtime, std::size_t* free, std::size_t* total, DriverCall call);
CUresult total_memory(Runtime& runtime, std::size_t* total, CUdevice ordinal, DriverCall call);

}  // namespace hbmshim::api
