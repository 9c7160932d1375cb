// The figures of a CUmemoryPool whose blocks the library serves, kept by the driver's rules.
#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include "shim/base/lock_order.h"
#include "shim/base/shard.h"
#include "shim/base/spin_lock.h"
#include "shim/driver/cuda.h"
#include "shim/heap/geometry.h"

namespace hbmshim::streams {

// It holds no memory: all pools of a device share the StreamCaches. Thread-safe.
class MemPool {
 public:
  // The driver reserves in steps of this, and rounds a pool's maximum size up to one.
  static constexpr std::int64_t kStep = 32 * kMiB;

  // They can be below 0 for a moment, while a thread's share is not yet added.
  struct Figures {
    std::int64_t used = 0;   // as requested
    std::int64_t taken = 0;  // as rounded
    std::int64_t reserved = 0;
    // These two take in the blocks that the driver has served.
    std::int64_t used_high = 0;
    std::int64_t reserved_high = 0;
  };

  // For a new record, or one that is_unused. A `most` of 0 is no bound.
  void open(CUmemoryPool handle, std::uint64_t most);
  // Its blocks stay valid, and go on naming the handle.
  void close();
  bool is_closed() const { return is_closed_; }
  bool is_unused() { return is_closed_ && figures().taken == 0; }

  CUmemoryPool handle() const { return handle_; }
  // Whether requests to `handle` are for this record, and are served.
  bool serves(CUmemoryPool handle) const { return served_.load(std::memory_order_relaxed) == handle; }
  bool is_served() const { return !serves(nullptr); }
  void set_policy(bool is_served, std::uint64_t threshold);

  bool has_room(std::uint64_t bytes);
  // False, and not counted, if the block would take the pool over its maximum size.
  bool add(std::uint64_t bytes) { return change(static_cast<std::int64_t>(bytes), rounded(bytes)); }
  void remove(std::uint64_t bytes) { change(-static_cast<std::int64_t>(bytes), -rounded(bytes)); }

  Figures figures();
  // The driver's own figures for the pool.
  void set_drivers_part(std::uint64_t used, std::uint64_t reserved);
  bool has_drivers_part() const { return has_drivers_part_.load(std::memory_order_relaxed); }
  // For CU_MEMPOOL_ATTR_USED_MEM_HIGH or CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH.
  void reset_peak(CUmemPool_attribute attribute);
  // Lowers what is reserved to `keep`, but not below the blocks and `pending`. Returns by how much.
  std::uint64_t shrink(std::uint64_t keep, std::uint64_t pending);
  // What a wait for the GPU leaves reserved.
  std::uint64_t threshold() const { return threshold_ / kStep * kStep; }
  bool is_above_threshold();

  // Now and then, so that the figures are exact again once threads have stopped overlapping.
  void review_crowding();

 private:
  // This many changes of the calling thread between two reviews. PyTorch makes two in a step.
  static constexpr unsigned kCrowdedTurns = 64;

  // While threads crowd, each adds to the figures only kStep at a time, so the peaks can miss that much.
  struct alignas(kApart) Share {
    Ranked<Rank::kMemPoolShare, SpinLock> lock;
    std::int64_t used = 0;
    std::int64_t taken = 0;
    bool is_active = false;
  };

  static std::int64_t rounded(std::uint64_t bytes) {
    return static_cast<std::int64_t>(round_up(bytes, heap::kGrain));
  }

  bool change(std::int64_t used, std::int64_t taken) {
    const std::size_t shard = thread_shard();
    if (is_crowded_.load(std::memory_order_relaxed)) [[unlikely]]
      return change_share(shares_[shard], used, taken);
    const std::lock_guard lock(lock_);
    if (taken > 0 && figures_.taken + taken + drivers_used_ > most_) return false;
    if (shard != last_shard_) [[unlikely]]
      note_turn(shard);
    apply(used, taken);
    return true;
  }
  bool change_share(Share& share, std::int64_t used, std::int64_t taken);

  // The lock is held for these.
  void apply(std::int64_t used, std::int64_t taken) {
    figures_.used += used;
    figures_.taken += taken;
    figures_.used_high = std::max(figures_.used_high, figures_.used + drivers_used_);
    if (figures_.taken > figures_.reserved) [[unlikely]]
      grow();
  }
  void grow();
  void note_turn(std::size_t shard);
  // Returns how many had been active.
  int collect_shares();

  alignas(kApart) std::atomic<CUmemoryPool> served_ = nullptr;  // the handle, or null
  std::atomic<bool> is_crowded_ = false;
  std::atomic<bool> has_shares_ = false;  // it has been crowded, and a thread may not have noticed the end
  std::atomic<bool> has_drivers_part_ = false;
  std::atomic<bool> is_closed_ = false;
  std::atomic<CUmemoryPool> handle_ = nullptr;
  std::atomic<std::uint64_t> threshold_ = 0;

  alignas(kApart) Ranked<Rank::kMemPool, SpinLock> lock_;  // comes before a Share's
  Figures figures_;
  std::int64_t drivers_used_ = 0;
  std::int64_t drivers_reserved_ = 0;
  std::int64_t most_ = 0;
  std::size_t last_shard_ = 0;
  unsigned turns_ = 0;
  std::array<Share, kThreadShards> shares_;
};

inline MemPool& mem_pool_of(void* owner) { return *static_cast<MemPool*>(owner); }

}  // namespace hbmshim::streams
