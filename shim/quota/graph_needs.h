// How much of one device's memory each CUgraphExec allocates when it runs.
#pragma once

#include <atomic>
#include <span>
#include <unordered_map>

#include "shim/base/lock_order.h"
#include "shim/driver/graph_memory.h"

namespace hbmshim::quota {

class GraphNeeds {
 public:
  struct Need {
    std::uint64_t total = 0;    // an upper bound: allocations within a graph can share memory
    std::uint64_t largest = 0;  // a lower bound
    bool has_fitted = false;
  };

  Need note(CUgraphExec executable, std::span<const driver::MemoryNode> nodes, CUdevice device);
  void forget(CUgraphExec executable) { set(executable, {}); }

  // All 0 for a graph without allocations, which takes no lock while there is no other kind.
  Need of(CUgraphExec executable) const;
  void note_fitted(CUgraphExec executable);

 private:
  void set(CUgraphExec executable, const Need& need);

  std::atomic<bool> any_ = false;
  mutable Ranked<Rank::kTable> mutex_;
  std::unordered_map<CUgraphExec, Need> needs_;
};

}  // namespace hbmshim::quota
