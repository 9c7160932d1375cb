#include "shim/api/graphs.h"

#include "shim/api/overhead.h"
#include "shim/api/retry.h"
#include "shim/api/traced.h"

namespace hbmshim::api {
namespace {

// A graph can allocate on several devices. Each one's quota surrounds those of the later ones, and the call.
Status launch_on(std::span<const std::unique_ptr<DeviceMemory>> devices, CUgraphExec executable,
                 CUstream stream, DriverCall call) {
  if (devices.empty()) return call();
  const auto on_the_rest = [&] { return launch_on(devices.subspan(1), executable, stream, call); };
  return devices.front()->quota().launch_graph(executable, stream, on_the_rest, *devices.front());
}

Status launch_or_upload(Runtime& runtime, CUgraphExec executable, CUstream stream, DriverCall call) {
  if (runtime.captures().includes(stream)) return retry_on_oom(runtime, {}, call);
  return retry_on_oom(runtime, {}, [&] { return launch_on(runtime.devices(), executable, stream, call); });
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

CUresult instantiate_graph(Runtime& runtime, const CUgraphExec* executable, CUgraph graph, DriverCall call) {
  std::vector<driver::MemoryNode> nodes;
  const auto instantiate = [&]() -> Status {
    HBMSHIM_TRY(call());
    if (runtime.has_group_or_trace()) nodes = driver::memory_nodes(graph);
    const auto undo = [&] {
      destroy_graph(runtime, *executable, [&] { return driver::cuGraphExecDestroy(*executable); });
    };
    for (const auto& device : runtime.devices())
      HBMSHIM_TRY(device->quota().admit_graph(*executable, nodes, undo, *device));
    return CUDA_SUCCESS;
  };
  HBMSHIM_TRY(adds_overhead(runtime, instantiate));
  if (runtime.recorder() == nullptr) return CUDA_SUCCESS;
  runtime.graph_steps().forget(*executable);  // one that ended with its context may have had this handle
  if (!nodes.empty()) runtime.graph_steps().note(*executable, nodes, runtime.recorder()->origin());
  return CUDA_SUCCESS;
}

CUresult destroy_graph(Runtime& runtime, CUgraphExec executable, DriverCall call) {
  for (const auto& device : runtime.devices()) device->quota().forget_graph(executable);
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
