// Backs an allocation with host memory once the card or the limit has no room for it.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

// Takes the place of retry_on_oom for a block that may spill. `attempt` tries to get it on the card, and is
// told whether to leave the reserve alone. If that finds no room, the block is spilled and `spilled` is set.
// If that fails too, the reserve is used, so that spill never refuses what would fit without it.
CUresult with_spill(Runtime& runtime, Context& context, std::size_t bytes, CUdeviceptr& spilled,
                    FunctionRef<CUresult(bool keep_reserve)> attempt);

// For such an attempt: out of memory if `bytes` from the driver would eat into the reserve.
CUresult check_reserve(Device& device, std::uint64_t bytes);

// Corrects the record of an allocation, if it was spilled.
void note_spill(Runtime& runtime, trace::Allocation& allocation);

}  // namespace hbmshim::api
