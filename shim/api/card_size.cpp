#include "shim/api/card_size.h"

#include <algorithm>

namespace hbmshim::api {

CUresult memory_info(Runtime& runtime, std::size_t* free, std::size_t* total, DriverCall call) {
  DeviceMemory* device = runtime.current_device();
  if (device == nullptr) return call();
  // The page that registering takes must not come out of the answer later.
  if (runtime.has_group()) runtime.current_context();
  device->streams().recall_surplus(streams::StreamMemory::Which::kAll);
  device->reap();  // a small block's page is free only once all its blocks have been released
  device->quota().refresh();

  const auto read_free = [&](std::size_t& on_card) {
    HBMSHIM_TRY(call());
    if (free != nullptr) on_card = *free;
    return CUDA_SUCCESS;
  };
  pool::MemorySnapshot now;
  HBMSHIM_TRY(device->snapshot_with_neighbours(now, read_free));
  if (total != nullptr) *total = std::min<std::uint64_t>(*total, now.allowance.limit);
  if (free == nullptr) return CUDA_SUCCESS;
  // Programs add what their stream-ordered pools have reserved and do not use, so none of that is free.
  *free = saturating_sub(now.obtainable({.idle = true, .holes = true, .neighbours = true, .swappable = true}),
                         device->streams().reserved_in_pool());
  return CUDA_SUCCESS;
}

CUresult total_memory(Runtime& runtime, std::size_t* total, CUdevice ordinal, DriverCall call) {
  HBMSHIM_TRY(call());
  if (const DeviceMemory* device = runtime.device(ordinal))
    *total = std::min<std::uint64_t>(*total, device->quota().limit());
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::api
