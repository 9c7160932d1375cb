// How much memory each executable graph allocates when it runs.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <unordered_map>

#include "shim/driver/cuda.h"

namespace hbmshim::runtime {

class GraphNeeds {
 public:
  struct Need {
    std::uint64_t total = 0;    // an upper bound: allocations within a graph can share memory
    std::uint64_t largest = 0;  // a lower bound
    bool has_fitted = false;
  };
  using ByDevice = std::map<CUdevice, Need>;

  // Walks the graph that `executable` was made from.
  void note(CUgraphExec executable, CUgraph graph);
  void forget(CUgraphExec executable);

  // Empty for a graph without allocations, which is found out without a lock while there is no other kind.
  ByDevice of(CUgraphExec executable) const;
  void note_fitted(CUgraphExec executable);

 private:
  std::atomic<bool> any_ = false;
  mutable std::mutex mutex_;
  std::unordered_map<CUgraphExec, ByDevice> needs_;
};

}  // namespace hbmshim::runtime
