// The memory of one device that the driver grows and shrinks by itself: stream-ordered pools, and graphs.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <vector>

#include "shim/base/lock_order.h"
#include "shim/base/units.h"
#include "shim/driver/cuda.h"

namespace hbmshim::quota {

// The driver's own figures are read, since it also gives memory back in calls that have no hook.
class DriverPools {
 public:
  // The driver grows both kinds in steps of this.
  static constexpr std::uint64_t kStep = std::uint64_t{32} << 20;

  struct Figures {
    std::uint64_t reserved = 0;
    std::uint64_t spare = 0;
  };

  // A request that is on its way to the driver. Two of them must not count on the same spare bytes.
  class Pending {
   public:
    Pending(DriverPools& driver_pools, std::uint64_t bytes)
        : pending_(driver_pools.pending_),
          bytes_(std::min(bytes, kLargestRequest)),
          earlier_(pending_.fetch_add(bytes_)) {}
    Pending(const Pending&) = delete;
    Pending& operator=(const Pending&) = delete;
    ~Pending() { pending_ -= bytes_; }

    // For figures that were read after this was made.
    std::uint64_t spare_in(const Figures& figures) const { return saturating_sub(figures.spare, earlier_); }

   private:
    static constexpr std::uint64_t kLargestRequest = std::uint64_t{1} << 44;  // keeps the sum from wrapping

    std::atomic<std::uint64_t>& pending_;
    std::uint64_t bytes_;
    std::uint64_t earlier_;
  };

  explicit DriverPools(CUdevice device) : device_(device) {}

  // Whether a request grows its pool shows only afterwards, so under a limit requests take turns, and their
  // excesses do not add up. The driver would queue them anyway. The wait is bounded.
  using Turn = std::unique_lock<std::timed_mutex>;
  Turn take_turn();

  // An allocation that went over the limit is undone with cuMemFreeAsync, and stays in its pool as spare
  // bytes until cuMemPoolTrimTo. A request that gets those would claim nothing. So after an undo every
  // request checks the overdraft, until the group has been seen within its limit.
  void note_undo() { ++undos_; }
  bool has_unsettled_undo() const { return settled_undos_ != undos_; }
  std::uint64_t undos() const { return undos_; }
  void settle(std::uint64_t undos) { settled_undos_ = undos; }

  void watch(CUmemoryPool pool);
  // Before cuMemPoolDestroy.
  void forget(CUmemoryPool pool);
  bool watches(CUmemoryPool pool) const;
  void watch_graphs() { has_graphs_ = true; }

  // Nothing if the driver does not answer.
  static std::optional<Figures> of_pool(CUmemoryPool pool);
  static std::optional<Figures> of_graphs(CUdevice device);
  std::optional<Figures> total() const;
  std::optional<std::uint64_t> reserved() const;

  // Returns to the driver what is reserved and not in use. False if there is nothing to trim.
  bool trim();
  // Keeps trim() away from graph memory, which it would free between a graph's upload and its launch.
  std::shared_lock<std::shared_mutex> keep_graph_memory() { return std::shared_lock(graph_memory_); }

 private:
  const CUdevice device_;
  // Held while a watched pool is asked about, so that it cannot be destroyed.
  mutable Ranked<Rank::kDriverPools> mutex_;
  std::vector<CUmemoryPool> pools_;
  std::atomic<std::uint64_t> pending_ = 0;
  std::timed_mutex turn_;
  std::atomic<std::uint64_t> undos_ = 0;
  std::atomic<std::uint64_t> settled_undos_ = 0;
  std::atomic<bool> has_graphs_ = false;
  std::shared_mutex graph_memory_;
};

}  // namespace hbmshim::quota
