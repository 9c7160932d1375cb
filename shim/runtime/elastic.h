// The memory of one device that the driver grows and shrinks by itself: stream-ordered pools, and graphs.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "shim/driver/cuda.h"

namespace hbmshim::runtime {

// The driver's own figures are read, since it also gives memory back in calls that have no hook.
class Elastic {
 public:
  // The driver grows both kinds in steps of this.
  static constexpr std::uint64_t kStep = std::uint64_t{32} << 20;

  struct Reserve {
    std::uint64_t reserved = 0;
    std::uint64_t spare = 0;
  };

  explicit Elastic(CUdevice device) : device_(device) {}

  void watch(CUmemoryPool pool);
  // Before the pool is destroyed. False if it was not watched.
  bool forget(CUmemoryPool pool);
  bool watches(CUmemoryPool pool) const;
  void watch_graphs() { has_graphs_ = true; }

  static Reserve of_pool(CUmemoryPool pool);
  Reserve of_graphs() const;
  std::uint64_t reserved() const;

  // Returns to the driver what is reserved and not in use. False if there is nothing to trim.
  bool trim();
  // Keeps trim() away from graph memory, which it would free between a graph's upload and its launch.
  std::shared_lock<std::shared_mutex> keep_graph_memory() { return std::shared_lock(graph_memory_); }

 private:
  const CUdevice device_;
  mutable std::mutex mutex_;  // held while a watched pool is asked about, so that it cannot be destroyed
  std::vector<CUmemoryPool> pools_;
  std::atomic<bool> has_graphs_ = false;
  std::shared_mutex graph_memory_;
};

}  // namespace hbmshim::runtime
