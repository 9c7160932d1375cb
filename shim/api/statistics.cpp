#include "shim/api/statistics.h"

#include "shim/memory/growable.h"
#include "shim/memory/window.h"

namespace hbmshim::api {

hbmshim_stats statistics(Runtime& runtime, DeviceMemory& device) {
  hbmshim_stats stats{};
  stats.capacity_bytes = device.card().bytes;
  stats.limit_bytes = device.quota().allowance().limit;
  if (const pool::Pool* pool = device.pool()) {
    const heap::Usage usage = pool->usage();
    stats.chunk_bytes = pool->geometry().chunk_bytes;
    stats.mapped_bytes = usage.mapped;
    stats.live_bytes = usage.live;
    stats.idle_bytes = usage.idle;
    stats.peak_mapped_bytes = usage.peak_mapped;
    stats.peak_live_bytes = usage.peak_live;
    stats.allocations = usage.allocations;
  }
  for (const auto& buffer : runtime.addresses().all<memory::Growable>()) {
    if (buffer->owner()->device() == device.ordinal()) stats.growable_bytes += buffer->held_bytes();
  }
  for (const auto& window : runtime.addresses().all<memory::Window>()) {
    if (window->is_open() && window->owner()->device() == device.ordinal())
      stats.window_bytes += window->bytes();
  }
  stats.spilled_bytes = device.host().held();
  stats.swapped_bytes = device.bytes_at(pool::Place::kSwapped);
  return stats;
}

std::uint64_t trim(DeviceMemory& device, std::uint64_t keep_bytes) {
  device.streams().give_up_reserves();
  device.reap();
  return device.pool() != nullptr ? device.pool()->trim(keep_bytes) : 0;
}

}  // namespace hbmshim::api
