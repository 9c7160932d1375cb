// What each executable graph allocates and frees when it runs, for the trace.
#pragma once

#include <memory>

#include <unordered_map>
#include <vector>

#include "shim/base/lock_order.h"
#include "shim/driver/graph_memory.h"
#include "tracer/format/records.h"

namespace hbmshim::runtime {

class GraphSteps {
 public:
  struct Step {
    driver::MemoryNode node;
    trace::Origin origin;
  };
  using Steps = std::shared_ptr<const std::vector<Step>>;

  // An allocation has become a node of a graph that is being captured.
  void note_captured(CUdeviceptr address, const trace::Origin& origin) {
    const std::lock_guard lock(mutex_);
    captured_[address] = origin;
  }

  // Nodes that were not captured get `origin`.
  void note(CUgraphExec executable, const std::vector<driver::MemoryNode>& nodes,
            const trace::Origin& origin) {
    auto steps = std::make_shared<std::vector<Step>>();
    const std::lock_guard lock(mutex_);
    if (instantiated_.size() > kMostInstantiated) instantiated_.clear();
    for (const driver::MemoryNode& node : nodes) {
      if (const auto fresh = captured_.extract(node.address)) instantiated_[node.address] = fresh.mapped();
      const auto known = instantiated_.find(node.address);
      steps->push_back({node, known != instantiated_.end() ? known->second : origin});
    }
    steps_[executable] = std::move(steps);
  }

  void forget(CUgraphExec executable) {
    const std::lock_guard lock(mutex_);
    steps_.erase(executable);
  }

  // Null for a graph without memory nodes.
  Steps of(CUgraphExec executable) const {
    const std::lock_guard lock(mutex_);
    const auto found = steps_.find(executable);
    return found != steps_.end() ? found->second : nullptr;
  }

 private:
  // A graph can be instantiated again, but no hook sees its end. So only the latest are remembered.
  static constexpr std::size_t kMostInstantiated = 256;

  mutable Ranked<Rank::kTable> mutex_;
  std::unordered_map<CUdeviceptr, trace::Origin> captured_;
  std::unordered_map<CUdeviceptr, trace::Origin> instantiated_;
  std::unordered_map<CUgraphExec, Steps> steps_;
};

}  // namespace hbmshim::runtime
