// The CUmemoryPools of one device that the library knows.
#pragma once

#include "shim/base/function_ref.h"
#include "shim/streams/chain.h"
#include "shim/streams/mem_pool.h"

namespace hbmshim::streams {

// The driver still keeps each pool, with its settings, and checks every call on it. Thread-safe.
class MemPools {
 public:
  // Lets a peer reach the device's memory.
  using AllowPeer = FunctionRef<CUresult(CUdevice)>;

  MemPools(CUdevice device, int device_count) : device_(device), device_count_(device_count) {}

  // `handle` is null for the device's current pool. Null if that is not served, or not known yet.
  MemPool* served(CUmemoryPool handle) const {
    if (handle != nullptr) return served_by_handle(handle);
    MemPool* current = current_.load(std::memory_order_acquire);
    return current != nullptr && current->is_served() ? current : nullptr;
  }
  // The same, after asking the driver for the default and the current pool.
  MemPool* look_up(CUmemoryPool handle, AllowPeer allow_peer);
  // Also one that is not served.
  MemPool* find(CUmemoryPool handle) const;
  bool is_default(const MemPool& pool) const { return &pool == default_; }

  // Each follows the driver's call.
  void created(CUmemoryPool handle, const CUmemPoolProps& properties);
  void attribute_set(MemPool& pool, CUmemPool_attribute attribute);
  CUresult access_set(const MemPool& pool, AllowPeer allow_peer) const;
  void current_set();
  // This makes the call, since the handle can be another pool's as soon as it returns.
  CUresult destroy(MemPool& pool, FunctionRef<CUresult()> call);

  // After the driver has served a block: the peaks are of its blocks and ours together.
  void driver_allocated() { read_drivers_parts(true); }
  void driver_freed() { read_drivers_parts(false); }

  // Over all pools: what they have reserved and do not use.
  std::uint64_t spare() const;
  const Chain<MemPool>& all() const { return pools_; }

 private:
  MemPool* served_by_handle(CUmemoryPool handle) const;
  MemPool& open(CUmemoryPool handle, std::uint64_t most);
  static CUresult read_policy(MemPool& pool);
  static CUresult read_drivers_part(MemPool& pool);
  void read_drivers_parts(bool may_have_grown);

  const CUdevice device_;
  const int device_count_;
  Ranked<Rank::kMemPools> mutex_;  // for changing the rest
  Chain<MemPool> pools_;
  std::atomic<MemPool*> default_ = nullptr;
  std::atomic<MemPool*> current_ = nullptr;
};

}  // namespace hbmshim::streams
