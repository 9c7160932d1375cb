// How much of one device's memory each CUgraphExec allocates when it runs.
#pragma once

#include <atomic>
#include <unordered_map>

#include "shim/base/lock_order.h"
#include "shim/driver/graph_memory.h"

namespace hbmshim::memory {

class GraphNeeds {
 public:
  void set(CUgraphExec executable, const driver::GraphNeed& need);
  void forget(CUgraphExec executable) { set(executable, {}); }

  // All 0 for a graph without allocations, which takes no lock while there is no other kind.
  driver::GraphNeed of(CUgraphExec executable) const;
  void note_mapped(CUgraphExec executable, std::uint64_t reserved);

 private:
  std::atomic<bool> any_ = false;
  mutable Ranked<Rank::kTable> mutex_;
  std::unordered_map<CUgraphExec, driver::GraphNeed> needs_;
};

}  // namespace hbmshim::memory
