// How large the card looks, and how much of it is free.
#pragma once

#include <optional>

#include "shim/api/call.h"

namespace hbmshim::api {

// cuMemGetInfo. The pool's unused memory counts as free, and so do the idle chunks of the rest of the group.
CUresult memory_info(Runtime& runtime, std::size_t* free, std::size_t* total, DriverCall call);
CUresult total_memory(Runtime& runtime, std::size_t* total, CUdevice ordinal, DriverCall call);

struct CardMemory {
  std::uint64_t total = 0;
  std::uint64_t used = 0;
};

// For NVML, also in a process that never calls cuInit. Nothing if the card has no limit below its size.
std::optional<CardMemory> limited_view(nvmlDevice_t card, std::uint64_t card_bytes);

}  // namespace hbmshim::api
