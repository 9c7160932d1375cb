#include "shim/runtime/graph_needs.h"

#include <algorithm>
#include <vector>

#include "shim/driver/api.h"
#include "shim/heap/geometry.h"

namespace hbmshim::runtime {
namespace {

void add_allocations(CUgraph graph, GraphNeeds::ByDevice& needs) {
  std::size_t count = 0;
  if (driver::cuGraphGetNodes(graph, nullptr, &count) != CUDA_SUCCESS || count == 0) return;
  std::vector<CUgraphNode> nodes(count);
  if (driver::cuGraphGetNodes(graph, nodes.data(), &count) != CUDA_SUCCESS) return;

  for (CUgraphNode node : nodes) {
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
    driver::cuGraphNodeGetType(node, &type);
    CUgraph child = nullptr;
    CUDA_MEM_ALLOC_NODE_PARAMS allocation{};
    if (type == CU_GRAPH_NODE_TYPE_GRAPH &&
        driver::cuGraphChildGraphNodeGetGraph(node, &child) == CUDA_SUCCESS) {
      add_allocations(child, needs);
    } else if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC &&
               driver::cuGraphMemAllocNodeGetParams(node, &allocation) == CUDA_SUCCESS &&
               allocation.poolProps.location.type == CU_MEM_LOCATION_TYPE_DEVICE) {
      GraphNeeds::Need& need = needs[allocation.poolProps.location.id];
      need.total += heap::rounded_size(allocation.bytesize);
      need.largest = std::max<std::uint64_t>(need.largest, allocation.bytesize);
    }
  }
}

}  // namespace

void GraphNeeds::note(CUgraphExec executable, CUgraph graph) {
  ByDevice needs;
  add_allocations(graph, needs);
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
