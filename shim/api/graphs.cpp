#include "shim/api/graphs.h"

#include <algorithm>

#include "shim/api/overhead.h"
#include "shim/api/retry.h"
#include "shim/api/traced.h"
#include "shim/memory/graph_demand.h"

namespace hbmshim::api {
namespace {

using memory::GraphDemand;

// What one call that maps a graph's memory needs, on each device where the graph allocates.
class Demands {
 public:
  Demands(Runtime& runtime, FunctionRef<driver::GraphNeed(DeviceMemory&)> need_on) {
    for (const auto& device : runtime.devices()) {
      const driver::GraphNeed need = need_on(*device);
      if (need.total == 0) continue;
      runtime.current_context();  // registers it, as what is free cannot be read without one
      demands_.emplace_back(*device, need, runtime.settings().wait);
    }
  }

  std::span<const GraphDemand> all() const { return demands_; }

  // Once the driver has run out of memory, it is asked again only when that will not happen twice.
  Status attempt(FunctionRef<Status()> call) {
    if (has_failed_ && !std::ranges::all_of(demands_, &GraphDemand::has_room_for_all))
      return CUDA_ERROR_OUT_OF_MEMORY;
    const Status status = call();
    has_failed_ = has_failed_ || (status.is_short() && !status.is_over_limit());
    return status;
  }

 private:
  std::vector<GraphDemand> demands_;
  bool has_failed_ = false;
};

// Each device's quota surrounds those of the later ones, and the call.
Status launch_in(std::span<const GraphDemand> demands, CUgraphExec executable, CUstream stream,
                 DriverCall call) {
  if (demands.empty()) return call();
  const GraphDemand& demand = demands.front();
  const auto in_the_rest = [&] { return launch_in(demands.subspan(1), executable, stream, call); };
  HBMSHIM_TRY(
      demand.device().quota().launch_graph(executable, stream, demand.need(), in_the_rest, demand.device()));
  demand.note_mapped(executable);
  return CUDA_SUCCESS;
}

Status launch_or_upload(Runtime& runtime, CUgraphExec executable, CUstream stream, DriverCall call) {
  if (runtime.captures().includes(stream)) return retry_on_oom(runtime, {}, call);
  Demands demands(runtime, [&](DeviceMemory& device) { return device.graph_needs().of(executable); });
  const auto launch = [&] { return launch_in(demands.all(), executable, stream, call); };
  if (std::ranges::none_of(demands.all(), &GraphDemand::is_hopeless))
    return retry_on_oom(runtime, {}, [&] { return demands.attempt(launch); });
  const Status status = launch();
  note_refusal(runtime, status, 0);
  return status;
}

void record_launch(Runtime& runtime, const Status& result,
                   const std::vector<runtime::GraphSteps::Step>& steps) {
  trace::Recorder& recorder = *runtime.recorder();
  trace::Allocation sum{.route = trace::Route::kGraph};
  for (const auto& [node, origin] : steps) {
    if (node.bytes == 0) {
      if (result == CUDA_SUCCESS) recorder.freed(key_of(node.address), recorder.allocations());
      continue;
    }
    sum.device = node.device;
    sum.requested += node.bytes;
    if (result != CUDA_SUCCESS) continue;
    if (DeviceMemory* device = runtime.device(node.device)) device->record_sample();
    recorder.allocated(key_of(node.address),
                       {origin, trace::Route::kGraph, node.device, node.address, node.bytes,
                        round_up(node.bytes, heap::kGrain)},
                       nullptr);
  }
  if (result == CUDA_ERROR_OUT_OF_MEMORY) record_outcome(runtime, result, {sum});
}

}  // namespace

CUresult instantiate_graph(Runtime& runtime, const CUgraphExec* executable, CUgraph graph, bool uploads,
                           DriverCall call) {
  const std::vector<driver::MemoryNode> nodes = driver::memory_nodes(graph);
  const auto need_on = [&](DeviceMemory& device) { return driver::graph_need(nodes, device.ordinal()); };
  Demands demands(runtime,
                  [&](DeviceMemory& device) { return uploads ? need_on(device) : driver::GraphNeed{}; });
  const auto instantiate = [&]() -> Status {
    HBMSHIM_TRY(call());
    const auto undo = [&] {
      destroy_graph(runtime, *executable, [&] { return driver::cuGraphExecDestroy(*executable); });
    };
    for (const auto& device : runtime.devices()) {
      const driver::GraphNeed need = need_on(*device);
      device->graph_needs().set(*executable, need);
      HBMSHIM_TRY(device->quota().admit_graph(need, undo, *device));
    }
    return CUDA_SUCCESS;
  };
  const std::uint64_t stack = runtime.has_group() ? driver::largest_stack(graph) : 0;
  HBMSHIM_TRY(raise_stacks(runtime, stack, [&] { return demands.attempt(instantiate); }));
  if (runtime.recorder() == nullptr) return CUDA_SUCCESS;
  runtime.graph_steps().forget(*executable);  // one that ended with its context may have had this handle
  if (!nodes.empty()) runtime.graph_steps().note(*executable, nodes, runtime.recorder()->origin());
  return CUDA_SUCCESS;
}

CUresult destroy_graph(Runtime& runtime, CUgraphExec executable, DriverCall call) {
  for (const auto& device : runtime.devices()) device->graph_needs().forget(executable);
  if (runtime.recorder() != nullptr) runtime.graph_steps().forget(executable);
  return call();
}

CUresult upload_graph(Runtime& runtime, CUgraphExec executable, CUstream stream, DriverCall call) {
  const Status result = launch_or_upload(runtime, executable, stream, call);
  const auto steps = runtime.recorder() != nullptr ? runtime.graph_steps().of(executable) : nullptr;
  if (steps != nullptr && result != CUDA_SUCCESS) record_launch(runtime, result, *steps);
  return result.code;
}

CUresult launch_graph(Runtime& runtime, CUgraphExec executable, CUstream stream, DriverCall call) {
  const Status result = launch_or_upload(runtime, executable, stream, call);
  const auto steps = runtime.recorder() != nullptr ? runtime.graph_steps().of(executable) : nullptr;
  if (steps != nullptr && !runtime.captures().includes(stream)) record_launch(runtime, result, *steps);
  return result.code;
}

}  // namespace hbmshim::api
