#include "shim/pool/host_supply.h"

#include <unistd.h>

#include <algorithm>
#include <bit>

#include "shim/base/host_memory.h"
#include "shim/base/scope_exit.h"
#include "shim/driver/api.h"
#include "text/size.h"

namespace hbmshim::pool {
namespace {

// Other processes may be taking host memory at the same time, as the ranks of a job do.
constexpr std::uint64_t kBytesBetweenChecks = 64 * kMiB;

}  // namespace

int HostSupply::node() const { return driver::host_node(device_); }

CUresult HostSupply::properties(CUmemAllocationProp& chosen) {
  const std::lock_guard lock(mutex_);
  if (!properties_) HBMSHIM_TRY(choose_host_properties(node(), chosen));
  properties_ = chosen = properties_.value_or(chosen);
  return CUDA_SUCCESS;
}

heap::Geometry HostSupply::geometry(std::uint64_t card_bytes, std::uint64_t limit) const {
  const auto machine = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  const std::uint64_t host = std::min(budget_.bytes(), machine);
  const std::uint64_t chunk = std::clamp(std::bit_floor(host / 1024), heap::kPage, 32 * kMiB);
  const std::uint64_t addresses = std::max(4 * (std::min(limit, card_bytes) + host), card_bytes + host);
  return {card_bytes + host, chunk, static_cast<heap::Slot>(divide_up(addresses, chunk))};
}

std::uint64_t HostSupply::room() const {
  return std::min(budget_.left(), host_room(node(), budget_.used()).bytes);
}

std::string HostSupply::shortage(std::uint64_t bytes) const {
  if (const std::uint64_t left = budget_.left(); bytes > left)
    return "HBMSHIM_SPILL has " + size_text(left) + " of " + size_text(budget_.bytes()) + " left";
  if (const HostRoom host = host_room(node(), budget_.used()); bytes > host.bytes)
    return "the host can spare " + size_text(host.bytes) + ", going by " + host.bound;
  return {};
}

CUresult HostSupply::reserve(std::uint64_t bytes, FunctionRef<CUresult()> create) {
  std::uint64_t used = budget_.used_;
  do {
    if (bytes > saturating_sub(budget_.bytes_, used)) return CUDA_ERROR_OUT_OF_MEMORY;
  } while (!budget_.used_.compare_exchange_weak(used, used + bytes));
  const ScopeExit settle([&] { budget_.used_ -= bytes; });
  return create();
}

CUresult HostSupply::fill(Backing& backing, heap::Slot first, heap::Slot count) const {
  const std::uint64_t chunk = backing.geometry().chunk_bytes;
  std::uint64_t missing = count * chunk;
  for (heap::Slot i = 0; i < count; ++i, missing -= chunk) {
    if (i * chunk % kBytesBetweenChecks == 0 && host_room(node(), budget_.used() - missing).bytes < missing)
      return CUDA_ERROR_OUT_OF_MEMORY;
    HBMSHIM_TRY(backing.create(first + i, Place::kHost));
  }
  return CUDA_SUCCESS;
}

void HostSupply::note(std::uint64_t before, std::uint64_t after) {
  if (before == after) return;
  budget_.used_ += after - before;
  const std::lock_guard lock(mutex_);
  quota_.publish_spilled(held_ += after - before);
}

}  // namespace hbmshim::pool
