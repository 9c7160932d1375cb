// The part of cudasim.h that reports the driver's state.
#include <set>

#include "tests/sim/cudasim.h"
#include "tests/sim/driver.h"

using cudasim::driver;
using cudasim::Region;

CudasimLive cudasim_live() {
  const std::lock_guard lock(driver().mutex);
  CudasimLive live{.reservations = driver().reservations.size(),
                   .streams = driver().streams.size(),
                   .events = driver().events.size()};
  for (const auto& [address, bytes] : driver().reservations) live.reserved_bytes += bytes;
  std::set<const cudasim::Physical*> held;
  for (const auto& [id, handle] : driver().handles) held.insert(handle.memory.get());
  for (const auto& [address, region] : driver().regions) {
    if (region.kind == Region::kNative) ++live.native_blocks;
    if (region.kind != Region::kMapping) continue;
    ++live.mappings;
    held.insert(region.extent->memory.get());
  }
  live.handles = held.size();
  for (const auto* memory : held) {
    live.handle_bytes += memory->size();
    if (memory->description().card == cudasim::Physical::kHost) live.host_handle_bytes += memory->size();
  }
  for (const auto& [handle, context] : driver().contexts) {
    if (context->active) ++live.contexts;
    for (const auto& stream : context->streams) live.pending_work += stream->queue.size();
  }
  return live;
}

int cudasim_is_vmm(CUdeviceptr address) {
  const std::lock_guard lock(driver().mutex);
  const Region* region = cudasim::region_at(address);
  return region != nullptr && region->kind == Region::kMapping ? 1 : 0;
}

int cudasim_is_on_host(CUdeviceptr address) {
  const std::lock_guard lock(driver().mutex);
  const Region* region = cudasim::region_at(address);
  if (region == nullptr || region->kind != Region::kMapping) return 0;
  return region->extent->memory->description().card == cudasim::Physical::kHost ? 1 : 0;
}

size_t cudasim_process_bytes(int card) { return cudasim::own_bytes(card); }

size_t cudasim_card_bytes(int card) { return cudasim::used_bytes(card); }

size_t cudasim_card_peak(int card) { return cudasim::peak_bytes(card); }

int cudasim_can_register(CUdeviceptr address, size_t bytes) {
  const std::lock_guard lock(driver().mutex);
  const Region* region = cudasim::region_at(address);
  const cudasim::Physical* memory = region != nullptr ? region->extent->memory.get() : nullptr;
  if (memory == nullptr || memory->description().card == cudasim::Physical::kHost) return 0;
  return bytes <= region->extent->address + region->extent->size - address ? 1 : 0;
}
