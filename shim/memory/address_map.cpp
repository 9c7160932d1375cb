#include "shim/memory/address_map.h"

#include <list>

namespace hbmshim::memory {

void AddressMap::add(pool::Pool& pool) {
  for (std::atomic<pool::Pool*>& entry : pools_) {
    if (pool::Pool* none = nullptr; entry.compare_exchange_strong(none, &pool)) return;
  }
}

void AddressMap::add(const Region::Ref& region) {
  std::vector<Region::Ref> gone;
  const std::lock_guard lock(mutex_);
  // If the driver has handed out their addresses again, they were freed without a hook seeing it.
  gone = take(region->base(), region->bytes(), Region::kDriverBlock | Region::kManaged | Region::kMapping);
  if (regions_.emplace(region->base(), region).second) count(*region, true);
}

bool AddressMap::remove(const Region& region) {
  Regions::node_type gone;
  const std::lock_guard lock(mutex_);
  const auto found = regions_.find(region.base());
  if (found == regions_.end() || found->second.get() != &region) return false;
  gone = regions_.extract(found);
  count(region, false);
  return true;
}

// They are taken out first: as soon as the driver has freed an address, another thread can get the same.
CUresult AddressMap::release(CUdeviceptr address, std::uint64_t bytes, Region::Kinds kinds,
                             FunctionRef<CUresult()> call) {
  if (!has_any(kinds)) return call();
  std::list<quota::Freeing> frees;
  std::unique_lock lock(mutex_);
  const std::vector<Region::Ref> taken = take(address, bytes, kinds);
  lock.unlock();
  for (const Region::Ref& region : taken) {
    if (const auto charge = region->charge()) frees.emplace_back(charge->account());
  }
  const CUresult result = call();
  if (result == CUDA_SUCCESS) return result;
  for (const Region::Ref& region : taken) add(region);
  return result;
}

void AddressMap::context_ended(const work::Context& ended) {
  for (const Region::Ref& region : all(~Region::Kinds{0})) {
    if (region->owner() == &ended && !region->outlives_owner()) remove(*region);
  }
}

Region::Ref AddressMap::around(CUdeviceptr address, Region::Kinds kinds) const {
  if (!has_any(kinds)) return nullptr;
  const std::lock_guard lock(mutex_);
  const auto after = regions_.upper_bound(address);
  if (after == regions_.begin()) return nullptr;
  const auto& [base, region] = *std::prev(after);
  return (region->kind() & kinds) != 0 && address - base < region->bytes() ? region : nullptr;
}

std::vector<Region::Ref> AddressMap::all(Region::Kinds kinds) const {
  std::vector<Region::Ref> found;
  if (!has_any(kinds)) return found;
  const std::lock_guard lock(mutex_);
  for (const auto& [base, region] : regions_) {
    if ((region->kind() & kinds) != 0) found.push_back(region);
  }
  return found;
}

std::vector<Region::Ref> AddressMap::take(CUdeviceptr address, std::uint64_t bytes, Region::Kinds kinds) {
  std::vector<Region::Ref> taken;
  for (auto next = regions_.lower_bound(address); next != regions_.end() && next->first - address < bytes;) {
    if ((next->second->kind() & kinds) == 0) {
      ++next;
      continue;
    }
    count(*taken.emplace_back(next->second), false);
    next = regions_.erase(next);
  }
  return taken;
}

void AddressMap::count(const Region& region, bool is_added) {
  std::size_t& count = counts_[region.kind()];
  count = is_added ? count + 1 : count - 1;
  present_ = count > 0 ? present_ | region.kind() : present_ & ~region.kind();
  if (region.kind() != Region::kManaged) return;
  managed_bytes_ = is_added ? managed_bytes_ + region.bytes() : managed_bytes_ - region.bytes();
  ever_had_managed_ = true;
}

}  // namespace hbmshim::memory
