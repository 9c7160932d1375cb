// Graphs and their memory. Only a capture can give them work, and nodes run in the order of their making.
#include <algorithm>
#include <set>

#include "tests/sim/api.h"
#include "tests/sim/driver.h"

namespace cudasim {
namespace {

std::shared_ptr<Graph> graph_of(CUgraph handle) {
  return find(driver().graphs, handle, CUDA_ERROR_INVALID_VALUE);
}

std::shared_ptr<MemoryNode> node_of(CUgraphNode handle) {
  return find(driver().nodes, handle, CUDA_ERROR_INVALID_VALUE);
}

MemoryNode& add_node(Graph& graph, CUgraphNodeType type, CUdeviceptr address) {
  graph.nodes.push_back(std::make_shared<MemoryNode>(MemoryNode{type, address}));
  return *add<MemoryNode*>(driver().nodes, graph.nodes.back());
}

Region& block_of(const MemoryNode& node) { return required(region_starting_at(node.address)); }

// What a graph frees serves its later allocations.
void map_memory(const Graph& graph) {
  std::map<AsyncPool*, size_t> needs;
  for (const auto& node : graph.nodes) {
    const Region& block = block_of(*node);
    if (block.launched) continue;
    size_t& need = needs[block.pool.get()];
    need = node->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC ? need + block.size : need - std::min(need, block.size);
    block.pool->make_room_or_lose(need);
  }
}

// Forgets the nodes that no graph has any longer. A block that they leave behind is an ordinary one.
void drop_unused_nodes() {
  auto& nodes = driver().nodes;
  std::set<CUdeviceptr> unused;
  std::erase_if(nodes, [&](const auto& entry) {
    return entry.second.use_count() == 1 && (unused.insert(entry.second->address), true);
  });
  for (const auto& [handle, node] : nodes) unused.erase(node->address);
  for (const CUdeviceptr address : unused) {
    Region& block = required(region_starting_at(address));
    block.graph_owned = false;
    if (!block.launched) remove_region(address, block.buffer_id);
  }
}

}  // namespace

MemoryNode& allocate_in_graph(Graph& graph, CUdevice device, size_t bytes) {
  Region& block = add_pooled_region(device_of(device).graph_memory, bytes);
  block.graph_owned = true;
  return add_node(graph, CU_GRAPH_NODE_TYPE_MEM_ALLOC, block.address);
}

MemoryNode& free_in_graph(Graph& graph, CUdeviceptr address) {
  require(required(region_starting_at(address)).graph_owned);
  return add_node(graph, CU_GRAPH_NODE_TYPE_MEM_FREE, address);
}

void api::graph_create(CUgraph* graph, unsigned flags) {
  require(graph != nullptr && flags == 0);
  *graph = add<CUgraph>(driver().graphs, std::make_shared<Graph>());
}

void api::graph_destroy(CUgraph graph) {
  require(driver().graphs.erase(graph) != 0);
  drop_unused_nodes();
}

void api::graph_instantiate(CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
  usable_context();
  require(executable != nullptr);
  const auto source = graph_of(graph);
  *executable = add<CUgraphExec>(driver().executable_graphs, std::make_shared<Graph>(*source));
}

void api::graph_instantiate_with(CUgraphExec* executable, CUgraph graph,
                                 CUDA_GRAPH_INSTANTIATE_PARAMS* params) {
  if ((required(params).flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD) != 0) map_memory(*graph_of(graph));
  graph_instantiate(executable, graph, params->flags);
  params->result_out = CUDA_GRAPH_INSTANTIATE_SUCCESS;
}

void api::graph_exec_destroy(CUgraphExec executable) {
  require(driver().executable_graphs.erase(executable) != 0);
  drop_unused_nodes();
}

void api::graph_get_nodes(CUgraph handle, CUgraphNode* nodes, size_t* count) {
  const auto graph = graph_of(handle);
  const size_t room = required(count);
  *count = nodes == nullptr ? graph->nodes.size() : std::min(room, graph->nodes.size());
  for (size_t i = 0; nodes != nullptr && i < room; ++i) {
    nodes[i] = i < *count ? reinterpret_cast<CUgraphNode>(graph->nodes[i].get()) : nullptr;
  }
}

void api::node_get_type(CUgraphNode node, CUgraphNodeType* type) { required(type) = node_of(node)->type; }

void api::graph_add_allocation(CUgraphNode* node, CUgraph graph, const CUgraphNode* /*dependencies*/,
                               size_t /*count*/, CUDA_MEM_ALLOC_NODE_PARAMS* request) {
  require(node != nullptr && required(request).bytesize - 1 < kDeviceAddressBytes);
  MemoryNode& added =
      allocate_in_graph(*graph_of(graph), device_around(request->poolProps.location), request->bytesize);
  request->dptr = added.address;
  *node = reinterpret_cast<CUgraphNode>(&added);
}

void api::graph_add_free(CUgraphNode* node, CUgraph graph, const CUgraphNode* /*dependencies*/,
                         size_t /*count*/, CUdeviceptr address) {
  require(node != nullptr);
  *node = reinterpret_cast<CUgraphNode>(&free_in_graph(*graph_of(graph), address));
}

void api::node_get_allocation(CUgraphNode handle, CUDA_MEM_ALLOC_NODE_PARAMS* request) {
  const auto node = node_of(handle);
  require(node->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC);
  const Region& block = block_of(*node);
  required(request) = {.poolProps = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                     .location = {CU_MEM_LOCATION_TYPE_DEVICE, block.device}},
                       .bytesize = block.size,
                       .dptr = block.address};
}

void api::node_get_free(CUgraphNode handle, CUdeviceptr* address) {
  const auto node = node_of(handle);
  require(node->type == CU_GRAPH_NODE_TYPE_MEM_FREE);
  required(address) = node->address;
}

void api::graph_memory_attribute(CUdevice device, CUgraphMem_attribute attribute, void* value) {
  const AsyncPool& memory = *device_of(device).graph_memory;
  const bool used = attribute == CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT;
  require(used || attribute == CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, CUDA_ERROR_NOT_SUPPORTED);
  required(static_cast<cuuint64_t*>(value)) = used ? memory.used + memory.lost : memory.reserved.bytes();
}

void api::graph_memory_trim(CUdevice device) { device_of(device).graph_memory->trim(0); }

void api::graph_upload(CUgraphExec executable, CUstream stream) {
  stream_of(stream);
  map_memory(*find(driver().executable_graphs, executable, CUDA_ERROR_INVALID_VALUE));
}

void api::graph_launch(CUgraphExec executable, CUstream handle) {
  const auto stream = stream_of(handle);
  const auto graph = find(driver().executable_graphs, executable, CUDA_ERROR_INVALID_VALUE);
  for (const auto& node : graph->nodes) {
    require(node->type == CU_GRAPH_NODE_TYPE_MEM_FREE || !block_of(*node).launched);
  }
  map_memory(*graph);
  for (const auto& node : graph->nodes) {
    Region& block = block_of(*node);
    if (node->type == CU_GRAPH_NODE_TYPE_MEM_FREE) {
      return_to_pool(block);
    } else {
      block.launched = true;
      block.pool->used += block.size;
    }
  }
  for (const Work& work : graph->work) submit(*stream, work);
  if (!graph->work.empty() && !graph->nodes.empty())
    submit(*stream, {[graph](Context&) { return true; }});  // keeps its blocks until that work has run
}

}  // namespace cudasim
