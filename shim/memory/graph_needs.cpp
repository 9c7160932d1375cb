#include "shim/memory/graph_needs.h"

namespace hbmshim::memory {

void GraphNeeds::set(CUgraphExec executable, const driver::GraphNeed& need) {
  const std::lock_guard lock(mutex_);
  needs_.erase(executable);  // one that ended with its context may have had this handle
  if (need.total > 0) needs_.emplace(executable, need);
  any_ = !needs_.empty();
}

driver::GraphNeed GraphNeeds::of(CUgraphExec executable) const {
  if (!any_) return {};
  const std::lock_guard lock(mutex_);
  const auto found = needs_.find(executable);
  return found != needs_.end() ? found->second : driver::GraphNeed{};
}

void GraphNeeds::note_mapped(CUgraphExec executable, std::uint64_t reserved) {
  const std::lock_guard lock(mutex_);
  if (const auto found = needs_.find(executable); found != needs_.end())
    found->second.reserved_when_mapped = reserved;
}

}  // namespace hbmshim::memory
