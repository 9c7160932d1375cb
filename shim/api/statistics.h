// The statistics and the trim of the C API.
#pragma once

#include <hbmshim.h>

#include "shim/api/call.h"

namespace hbmshim::api {

hbmshim_stats statistics(Runtime& runtime, DeviceMemory& device);

// Returns the bytes given back.
std::uint64_t trim(DeviceMemory& device, std::uint64_t keep_bytes);

}  // namespace hbmshim::api
