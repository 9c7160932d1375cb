#include "shim/driver/graph_memory.h"

#include <algorithm>
#include <map>

#include "shim/base/units.h"
#include "shim/driver/api.h"
#include "shim/driver/stacks.h"

namespace hbmshim::driver {
namespace {

// Child graphs included.
void for_each_node(CUgraph graph, FunctionRef<void(CUgraphNode, CUgraphNodeType)> visit) {
  std::size_t count = 0;
  if (cuGraphGetNodes(graph, nullptr, &count) != CUDA_SUCCESS || count == 0) return;
  std::vector<CUgraphNode> nodes(count);
  if (cuGraphGetNodes(graph, nodes.data(), &count) != CUDA_SUCCESS) return;

  for (CUgraphNode node : nodes) {
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
    cuGraphNodeGetType(node, &type);
    CUgraph child = nullptr;
    if (type == CU_GRAPH_NODE_TYPE_GRAPH && cuGraphChildGraphNodeGetGraph(node, &child) == CUDA_SUCCESS)
      for_each_node(child, visit);
    visit(node, type);
  }
}

}  // namespace

std::vector<MemoryNode> memory_nodes(CUgraph graph) {
  std::vector<MemoryNode> found;
  for_each_node(graph, [&](CUgraphNode node, CUgraphNodeType type) {
    CUDA_MEM_ALLOC_NODE_PARAMS allocation{};
    CUdeviceptr freed = 0;
    if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC &&
        cuGraphMemAllocNodeGetParams(node, &allocation) == CUDA_SUCCESS &&
        device_at(allocation.poolProps.location) >= 0) {
      found.push_back({allocation.dptr, allocation.bytesize, device_at(allocation.poolProps.location)});
    } else if (type == CU_GRAPH_NODE_TYPE_MEM_FREE &&
               cuGraphMemFreeNodeGetParams(node, &freed) == CUDA_SUCCESS) {
      found.push_back({.address = freed});
    }
  });
  return found;
}

std::uint64_t largest_stack(CUgraph graph) {
  std::uint64_t largest = 0;
  for_each_node(graph, [&](CUgraphNode node, CUgraphNodeType type) {
    CUDA_KERNEL_NODE_PARAMS kernel{};
    if (type != CU_GRAPH_NODE_TYPE_KERNEL || cuGraphKernelNodeGetParams_v2(node, &kernel) != CUDA_SUCCESS)
      return;
    CUfunction function = kernel.func != nullptr ? kernel.func : reinterpret_cast<CUfunction>(kernel.kern);
    largest = std::max(largest, stack_of(function).value_or(0));
  });
  return largest;
}

// Allocations whose lives do not overlap can have the same addresses, and then have the same memory.
GraphNeed graph_need(std::span<const MemoryNode> nodes, CUdevice device) {
  constexpr std::uint64_t kAlignment = 512;
  std::multimap<CUdeviceptr, std::uint64_t> by_address;
  for (const MemoryNode& node : nodes) {
    if (node.device == device) by_address.emplace(node.address, node.bytes);
  }
  GraphNeed need;
  CUdeviceptr covered = 0;
  for (const auto& [address, bytes] : by_address) {
    const CUdeviceptr end = std::max<CUdeviceptr>(covered, address + round_up(bytes, kAlignment));
    need.total += end - std::max(address, covered);
    need.largest = std::max(need.largest, bytes);
    covered = end;
  }
  return need;
}

}  // namespace hbmshim::driver
