#include "shim/api/statistics.h"

namespace hbmshim::api {

hbmshim_stats statistics(Runtime& runtime, Device& device) {
  hbmshim_stats stats{};
  stats.capacity_bytes = device.card_bytes();
  stats.limit_bytes = device.account() != nullptr ? device.account()->allowance().limit : ledger::kNoLimit;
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
  for (const auto& buffer : runtime.growables().all()) {
    if (&buffer->pool() == device.pool()) stats.growable_bytes += buffer->held_bytes();
  }
  for (const auto& window : runtime.windows().all()) {
    if (window->is_open() && &window->owner().device() == &device) stats.window_bytes += window->bytes();
  }
  if (const pool::SpillPool* pool = device.spill_pool()) stats.spilled_bytes = pool->host_bytes();
  return stats;
}

std::uint64_t trim(Device& device, std::uint64_t keep_bytes) {
  device.reap();
  return device.pool() != nullptr ? device.pool()->trim(keep_bytes) : 0;
}

}  // namespace hbmshim::api
