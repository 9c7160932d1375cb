#include "shim/quota/graph_needs.h"

#include <algorithm>

#include "shim/driver/graph_memory.h"
#include "shim/heap/geometry.h"

namespace hbmshim::runtime {

void GraphNeeds::note(CUgraphExec executable, CUgraph graph) {
  ByDevice needs;
  for (const driver::MemoryNode& node : driver::memory_nodes(graph)) {
    if (node.bytes == 0) continue;
    Need& need = needs[node.device];
    need.total += heap::rounded_size(node.bytes);
    need.largest = std::max(need.largest, node.bytes);
  }
  const std::lock_guard lock(mutex_);
  needs_.erase(executable);  // one that ended with its context may have had this handle
  if (!needs.empty()) needs_.emplace(executable, std::move(needs));
  any_ = !needs_.empty();
}

void GraphNeeds::forget(CUgraphExec executable) {
  const std::lock_guard lock(mutex_);
  needs_.erase(executable);
  any_ = !needs_.empty();
}

GraphNeeds::ByDevice GraphNeeds::of(CUgraphExec executable) const {
  if (!any_) return {};
  const std::lock_guard lock(mutex_);
  const auto found = needs_.find(executable);
  return found != needs_.end() ? found->second : ByDevice{};
}

void GraphNeeds::note_fitted(CUgraphExec executable) {
  const std::lock_guard lock(mutex_);
  const auto found = needs_.find(executable);
  if (found == needs_.end()) return;
  for (auto& [device, need] : found->second) need.has_fitted = true;
}

}  // namespace hbmshim::runtime
