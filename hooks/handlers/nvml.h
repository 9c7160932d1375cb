// The handlers of NVML's calls that tell how much memory is used.
#pragma once

#include <string_view>

#include "shim/api/nvml_view.h"
#include "shim/driver/process_watch.h"

namespace hbmshim::hooks::handlers {

nvmlReturn_t nvml_memory_info(const auto& real, nvmlDevice_t card, auto* memory) {
  constexpr bool kHasReserved = requires { memory->reserved; };
  api::CardMemory view;
  const nvmlReturn_t result = api::view_card(card, view, [&] {
    const nvmlReturn_t read = real(card, memory);
    if (read != NVML_SUCCESS) return read;
    view = {.total = memory->total, .used = memory->used, .free = memory->free};
    if constexpr (kHasReserved) view.reserved = memory->reserved;
    return read;
  });
  if (result != NVML_SUCCESS) return result;
  memory->total = view.total;
  memory->used = view.used;
  memory->free = view.free;
  if constexpr (kHasReserved) memory->reserved = view.reserved;
  return result;
}

// The entries of every version begin as those of the first do.
inline void take_off(const api::UnusedByPid& unused, void* entries, unsigned count, std::size_t stride) {
  for (unsigned i = 0; entries != nullptr && i < count; ++i) {
    auto& entry = *reinterpret_cast<nvmlProcessInfo_v1_t*>(static_cast<char*>(entries) + i * stride);
    const auto found = unused.find(entry.pid);
    if (found != unused.end() &&
        entry.usedGpuMemory != static_cast<std::uint64_t>(NVML_VALUE_NOT_AVAILABLE) &&
        found->second < entry.usedGpuMemory)
      entry.usedGpuMemory -= found->second;
  }
}

nvmlReturn_t nvml_processes(const auto& real, nvmlDevice_t card, unsigned* count, auto* entries) {
  api::UnusedByPid unused;
  const nvmlReturn_t result = api::view_processes(card, unused, [&] { return real(card, count, entries); });
  const bool is_version_3 = std::string_view(real.name()).ends_with("_v3");
  if (result == NVML_SUCCESS)
    take_off(unused, entries, *count, is_version_3 ? driver::version_3_stride() : sizeof *entries);
  return result;
}

nvmlReturn_t nvml_process_details(const auto& real, nvmlDevice_t card, nvmlProcessDetailList_t* list) {
  api::UnusedByPid unused;
  const nvmlReturn_t result = api::view_processes(card, unused, [&] { return real(card, list); });
  if (result == NVML_SUCCESS && list->version == nvmlProcessDetailList_v1)
    take_off(unused, list->procArray, list->numProcArrayEntries, sizeof *list->procArray);
  return result;
}

}  // namespace hbmshim::hooks::handlers
