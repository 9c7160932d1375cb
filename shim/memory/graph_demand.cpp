#include "shim/memory/graph_demand.h"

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

GraphDemand::GraphDemand(DeviceMemory& device, const driver::GraphNeed& need, Clock::duration wait)
    : device_(device), need_(need) {
  const DriverPools::Figures now = graph_memory(device.ordinal());
  if (need.reserved_when_mapped == now.reserved) return;  // most likely it has its memory still
  if (device.pool() != nullptr) device.pool()->hold_off();
  // Graphs in one stream share memory, also what the driver calls used.
  const std::uint64_t least = saturating_sub(need.largest, now.reserved);
  const std::uint64_t likely = saturating_sub(need.total, now.spare);
  is_hopeless_ = !find(likely, {.bytes = least, .for_gpu = timeouts::kGpuBeforeGraph}) &&
                 !find(least, {.bytes = least, .wait = wait});
}

void GraphDemand::note_mapped(CUgraphExec executable) const {
  device_.graph_needs().note_mapped(executable, graph_memory(device_.ordinal()).reserved);
}

bool GraphDemand::has_free(std::uint64_t bytes) const {
  if (bytes == 0) return true;
  const auto now = device_.snapshot_in_any_context();
  return !now || now->free >= round_up(bytes, DriverPools::kStep);
}

bool GraphDemand::find(std::uint64_t bytes, Need need) const {
  const auto look = [&]() -> Status { return has_free(bytes) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY; };
  need.failure = look();
  return !need.failure->is_short() || !device_.reclaim(need, look).is_short();
}

}  // namespace hbmshim::memory
