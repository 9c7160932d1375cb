#include "shim/api/graphs.h"

#include <list>

#include "shim/api/charged.h"
#include "shim/api/overhead.h"
#include "shim/api/retry.h"
#include "shim/api/traced.h"
#include "shim/driver/scopes.h"

namespace hbmshim::api {
namespace {

using runtime::GraphNeeds;

// The sum is claimed where it can be had. Else the graph may still fit, by reusing what it frees. One that
// has run before most likely has its memory still, which the driver does not tell.
std::uint64_t claim_for(Device& device, const GraphNeeds::Need& need, std::uint64_t spare) {
  if (need.has_fitted) return 0;
  const std::uint64_t idle = device.pool() != nullptr ? device.pool()->usage().idle : 0;
  const std::uint64_t most = round_up(saturating_sub(need.total, spare), runtime::DriverPools::kStep);
  return saturating_sub(most, idle) <= device.account()->allowance().room
             ? most
             : saturating_sub(need.largest, spare);
}

// A launch cannot be taken back. An upload maps the same memory and runs nothing, so it goes first.
CUresult charged_upload(Device& device, const GraphNeeds::Need& need,
                        const runtime::DriverPools::Request& request, CUgraphExec executable,
                        CUstream stream) {
  runtime::DeviceQuota& meter = *device.meter();
  HBMSHIM_TRY(check_undos(device, need.total));
  const runtime::DriverPools::Reserve before = meter.elastic.of_graphs();
  const std::uint64_t claim = claim_for(device, need, request.spare_in(before));
  {
    quota::Charge charge(&meter.account, claim);
    // Any other error is the launch's to report.
    if (!charge || driver::cuGraphUpload(executable, stream) == CUDA_ERROR_OUT_OF_MEMORY)
      return CUDA_ERROR_OUT_OF_MEMORY;
    meter.book_elastic(charge);
  }
  const bool grew = meter.elastic.of_graphs().reserved > before.reserved + claim;
  if (!grew && !meter.elastic.has_unsettled_undo()) return CUDA_SUCCESS;
  return keep_or_undo_elastic(device, need.total, [&] {
    const driver::RelaxedCapture relaxed;
    drain_briefly(stream);
    driver::cuDeviceGraphMemTrim(device.ordinal());
  });
}

bool has_unbooked_growth(const Device& device) {
  return device.meter()->elastic.reserved() > device.account()->held(quota::Category::kDriverPools);
}

// An instantiation takes the graph's memory if the program asks for an upload with it.
CUresult charged_instantiation(Runtime& runtime, const CUgraphExec* executable, CUgraph graph,
                               DriverCall call) {
  HBMSHIM_TRY(call());
  runtime.graph_needs().note(*executable, graph);
  for (const auto& entry : runtime.graph_needs().of(*executable)) {
    Device& device = *runtime.device(entry.first);
    device.meter()->elastic.watch_graphs();
    if (!has_unbooked_growth(device)) continue;
    HBMSHIM_TRY(keep_or_undo_elastic(device, entry.second.total, [&] {
      destroy_graph(runtime, *executable, [&] { return driver::cuGraphExecDestroy(*executable); });
      device.meter()->elastic.trim();
    }));
  }
  return CUDA_SUCCESS;
}

CUresult launch_or_upload(Runtime& runtime, CUgraphExec executable, CUstream stream, DriverCall call) {
  const auto needs = runtime.graph_needs().of(executable);
  if (needs.empty() || runtime.captures().includes(stream)) return retry_on_oom(runtime, {}, call);

  const auto upload_and_launch = [&] {
    std::vector<std::shared_lock<std::shared_mutex>> kept;
    std::list<runtime::DriverPools::Request> requests;  // uploaded memory looks spare until the launch
    for (const auto& [ordinal, need] : needs) {
      runtime::DriverPools& elastic = runtime.device(ordinal)->meter()->elastic;
      kept.push_back(elastic.keep_graph_memory());
      requests.emplace_back(elastic, need.total);
      HBMSHIM_TRY(charged_upload(*runtime.device(ordinal), need, requests.back(), executable, stream));
    }
    return call();
  };
  HBMSHIM_TRY(retry_on_oom(runtime, {}, upload_and_launch));
  runtime.graph_needs().note_fitted(executable);
  for (const auto& [ordinal, need] : needs) {
    Device& device = *runtime.device(ordinal);
    if (!has_unbooked_growth(device)) continue;
    device.meter()->refresh();
    relieve_overdraft(device);
  }
  return CUDA_SUCCESS;
}

void record_launch(Runtime& runtime, CUresult result, const std::vector<runtime::GraphSteps::Step>& steps) {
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
    if (Device* device = runtime.device(node.device)) device->record_sample();
    recorder.allocated(key_of(node.address),
                       {origin, trace::Route::kGraph, node.device, node.address, node.bytes,
                        round_up(node.bytes, heap::kGrain)},
                       nullptr);
  }
  if (result == CUDA_ERROR_OUT_OF_MEMORY) record_outcome(runtime, result, {sum});
}

}  // namespace

CUresult instantiate_graph(Runtime& runtime, const CUgraphExec* executable, CUgraph graph, DriverCall call) {
  const auto charged = [&] { return charged_instantiation(runtime, executable, graph, call); };
  HBMSHIM_TRY(runtime.is_metered() ? adds_overhead(runtime, charged) : retry_on_oom(runtime, {}, call));
  if (runtime.recorder() == nullptr) return CUDA_SUCCESS;
  runtime.graph_steps().forget(*executable);  // one that ended with its context may have had this handle
  if (const auto nodes = driver::memory_nodes(graph); !nodes.empty())
    runtime.graph_steps().note(*executable, nodes, runtime.recorder()->origin());
  return CUDA_SUCCESS;
}

CUresult destroy_graph(Runtime& runtime, CUgraphExec executable, DriverCall call) {
  if (runtime.is_metered()) runtime.graph_needs().forget(executable);
  if (runtime.recorder() != nullptr) runtime.graph_steps().forget(executable);
  return call();
}

CUresult upload_graph(Runtime& runtime, CUgraphExec executable, CUstream stream, DriverCall call) {
  const CUresult result = launch_or_upload(runtime, executable, stream, call);
  const auto steps = runtime.recorder() != nullptr ? runtime.graph_steps().of(executable) : nullptr;
  if (steps != nullptr && result != CUDA_SUCCESS) record_launch(runtime, result, *steps);
  return result;
}

CUresult launch_graph(Runtime& runtime, CUgraphExec executable, CUstream stream, DriverCall call) {
  const CUresult result = launch_or_upload(runtime, executable, stream, call);
  const auto steps = runtime.recorder() != nullptr ? runtime.graph_steps().of(executable) : nullptr;
  if (steps != nullptr && !runtime.captures().includes(stream)) record_launch(runtime, result, *steps);
  return result;
}

}  // namespace hbmshim::api
