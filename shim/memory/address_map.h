// What each device address of the process is: a pool's, a Region's, or unknown to the library.
#pragma once

#include <map>

#include "shim/memory/region.h"

namespace hbmshim::memory {

// Thread-safe. Its lock is never held across a driver call: a region is destroyed by whoever drops the last
// reference to it. Looking for a kind of which there is none takes no lock.
class AddressMap {
 public:
  explicit AddressMap(std::size_t most_pools) : pools_(most_pools) {}

  // A pool stays for good. Pool::extents tells who else holds its memory at an address.
  void add(pool::Pool& pool);
  pool::Pool* pool_containing(CUdeviceptr address) const {
    for (const std::atomic<pool::Pool*>& entry : pools_) {
      pool::Pool* pool = entry.load(std::memory_order_acquire);
      if (pool == nullptr || pool->contains(address)) return pool;
    }
    return nullptr;
  }

  void add(const Region::Ref& region);
  // False if another thread was first.
  bool remove(const Region& region);
  // Drops the regions of these kinds that start in the range, if `call`, which frees them, succeeds.
  CUresult release(CUdeviceptr address, std::uint64_t bytes, Region::Kinds kinds,
                   FunctionRef<CUresult()> call);
  void context_ended(const work::Context& ended);

  Region::Ref around(CUdeviceptr address, Region::Kinds kinds) const;
  std::vector<Region::Ref> all(Region::Kinds kinds) const;

  // The same for a class with a kKind.
  template <typename Derived>
  std::shared_ptr<Derived> around(CUdeviceptr address) const {
    return std::static_pointer_cast<Derived>(around(address, Derived::kKind));
  }
  template <typename Derived>
  std::shared_ptr<Derived> starting_at(CUdeviceptr address) const {
    const auto found = around<Derived>(address);
    return found != nullptr && found->base() == address ? found : nullptr;
  }
  template <typename Derived>
  std::vector<std::shared_ptr<Derived>> all() const {
    std::vector<std::shared_ptr<Derived>> found;
    for (const Region::Ref& region : all(Derived::kKind))
      found.push_back(std::static_pointer_cast<Derived>(region));
    return found;
  }

  // The pools must leave room for these.
  std::uint64_t managed_bytes() const { return managed_bytes_; }
  bool ever_had_managed() const { return ever_had_managed_; }

 private:
  using Regions = std::map<CUdeviceptr, Region::Ref>;

  bool has_any(Region::Kinds kinds) const { return (present_.load(std::memory_order_acquire) & kinds) != 0; }
  // The lock is held for these two.
  std::vector<Region::Ref> take(CUdeviceptr address, std::uint64_t bytes, Region::Kinds kinds);
  void count(const Region& region, bool is_added);

  std::vector<std::atomic<pool::Pool*>> pools_;  // the first null ends it
  std::atomic<Region::Kinds> present_ = 0;
  std::atomic<std::uint64_t> managed_bytes_ = 0;
  std::atomic<bool> ever_had_managed_ = false;

  mutable Ranked<Rank::kTable> mutex_;
  Regions regions_;
  std::map<Region::Kind, std::size_t> counts_;
};

}  // namespace hbmshim::memory
