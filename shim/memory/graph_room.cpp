#include "shim/memory/graph_room.h"

#include "shim/driver/scopes.h"
#include "shim/quota/driver_pools.h"

namespace hbmshim::memory {
namespace {

using quota::DriverPools;

DriverPools::Figures graph_memory(CUdevice device) {
  const driver::RelaxedCapture relaxed;
  return DriverPools::of_graphs(device).value_or(DriverPools::Figures{});
}

}  // namespace

GraphRoom::GraphRoom(DeviceMemory& device, const driver::GraphNeed& need, Clock::duration wait)
    : device_(device), need_(need) {
  const DriverPools::Figures now = graph_memory(device.ordinal());
  if (need.reserved_when_mapped == now.reserved) return;  // most likely it has its memory still
  if (device.pool() != nullptr) device.pool()->hold_off();
  // Graphs in one stream share memory, also what the driver calls used.
  const std::uint64_t least = saturating_sub(need.largest, now.reserved);
  is_hopeless_ = !find(saturating_sub(need.total, now.spare), least, {}) && !find(least, least, wait);
}

void GraphRoom::note_mapped(CUgraphExec executable) const {
  device_.graph_needs().note_mapped(executable, graph_memory(device_.ordinal()).reserved);
}

bool GraphRoom::has_free(std::uint64_t bytes) const {
  if (bytes == 0) return true;
  const auto now = device_.snapshot_in_any_context();
  return !now || now->free >= round_up(bytes, DriverPools::kStep);
}

bool GraphRoom::find(std::uint64_t bytes, std::uint64_t least, Clock::duration wait) const {
  const auto look = [&]() -> Status { return has_free(bytes) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY; };
  const Status status = look();
  return !status.is_short() || !device_.reclaim({least, 0, wait, status}, look).is_short();
}

}  // namespace hbmshim::memory
