// Lists what a graph allocates, frees and needs for stacks.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "shim/driver/cuda.h"

namespace hbmshim::driver {

struct MemoryNode {
  CUdeviceptr address = 0;
  std::uint64_t bytes = 0;  // 0 for a free
  CUdevice device = 0;
};

// Those on devices, child graphs included, in the order in which the nodes were made.
std::vector<MemoryNode> memory_nodes(CUgraph graph);

// The most that one of its kernels needs for each thread.
std::uint64_t largest_stack(CUgraph graph);

// What a graph takes of one device when it runs.
struct GraphNeed {
  std::uint64_t total = 0;    // an upper bound
  std::uint64_t largest = 0;  // a lower bound
  // What the driver had reserved for all graphs after this one's last launch or upload, if it has had one.
  std::optional<std::uint64_t> reserved_when_mapped;
};
GraphNeed graph_need(std::span<const MemoryNode> nodes, CUdevice device);

}  // namespace hbmshim::driver
