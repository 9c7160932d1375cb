#include "shim/quota/graph_needs.h"

#include <algorithm>

#include "shim/heap/geometry.h"

namespace hbmshim::quota {

GraphNeeds::Need GraphNeeds::note(CUgraphExec executable, std::span<const driver::MemoryNode> nodes,
                                  CUdevice device) {
  Need need;
  for (const driver::MemoryNode& node : nodes) {
    if (node.device != device) continue;
    need.total += heap::rounded_size(node.bytes);
    need.largest = std::max(need.largest, node.bytes);
  }
  set(executable, need);
  return need;
}

void GraphNeeds::set(CUgraphExec executable, const Need& need) {
  const std::lock_guard lock(mutex_);
  needs_.erase(executable);  // one that ended with its context may have had this handle
  if (need.total > 0) needs_.emplace(executable, need);
  any_ = !needs_.empty();
}

GraphNeeds::Need GraphNeeds::of(CUgraphExec executable) const {
  if (!any_) return {};
  const std::lock_guard lock(mutex_);
  const auto found = needs_.find(executable);
  return found != needs_.end() ? found->second : Need{};
}

void GraphNeeds::note_fitted(CUgraphExec executable) {
  const std::lock_guard lock(mutex_);
  if (const auto found = needs_.find(executable); found != needs_.end()) found->second.has_fitted = true;
}

}  // namespace hbmshim::quota
