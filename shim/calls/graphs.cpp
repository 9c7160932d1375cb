#include "shim/calls/graphs.h"

#include "shim/calls/charged.h"
#include "shim/calls/overhead.h"
#include "shim/calls/room.h"
#include "shim/driver/scopes.h"

namespace hbmshim::calls {
namespace {

using runtime::GraphNeeds;

// The sum is claimed where it can be had. Else the graph may still fit, by reusing what it frees. One that
// has run before most likely has its memory still, which the driver does not tell.
std::uint64_t claim_for(Device& device, const GraphNeeds::Need& need, std::uint64_t spare) {
  if (need.has_fitted) return 0;
  const std::uint64_t idle = device.pool() != nullptr ? device.pool()->usage().idle : 0;
  const std::uint64_t most = round_up(excess(need.total, spare), runtime::Elastic::kStep);
  return excess(most, idle) <= device.account()->allowance().room ? most : excess(need.largest, spare);
}

// A launch cannot be taken back. An upload maps the same memory and runs nothing, so it goes first.
CUresult charged_upload(Device& device, const GraphNeeds::Need& need, CUgraphExec executable,
                        CUstream stream) {
  runtime::Meter& meter = *device.meter();
  const runtime::Elastic::Reserve before = meter.elastic.of_graphs();
  const std::uint64_t claim = claim_for(device, need, before.spare);
  {
    accounting::Charge charge(&meter.account, claim);
    // Any other error is the launch's to report.
    if (!charge || driver::cuGraphUpload(executable, stream) == CUDA_ERROR_OUT_OF_MEMORY)
      return CUDA_ERROR_OUT_OF_MEMORY;
    meter.book_elastic(charge);
  }
  if (meter.elastic.of_graphs().reserved <= before.reserved + claim) return CUDA_SUCCESS;
  return keep_or_undo(device, need.total, [&] {
    const driver::RelaxedCapture relaxed;
    drain_briefly(stream);
    driver::cuDeviceGraphMemTrim(device.ordinal());
  });
}

// Whether the reserves are larger than their book said. It is right afterwards.
bool book_growth(Device& device) {
  const bool grew = device.meter()->elastic.reserved() > device.account()->held(accounting::Book::kElastic);
  if (grew) device.meter()->refresh();
  return grew;
}

// An instantiation takes the graph's memory if the program asks for an upload with it.
CUresult charged_instantiation(Runtime& runtime, const CUgraphExec* executable, CUgraph graph,
                               Native native) {
  HBMSHIM_TRY(native());
  runtime.graph_needs().note(*executable, graph);
  for (const auto& entry : runtime.graph_needs().of(*executable)) {
    Device& device = *runtime.device(entry.first);
    device.meter()->elastic.watch_graphs();
    if (!book_growth(device)) continue;
    HBMSHIM_TRY(keep_or_undo(device, entry.second.total, [&] {
      destroy_graph(runtime, *executable, [&] { return driver::cuGraphExecDestroy(*executable); });
      device.meter()->elastic.trim();
    }));
  }
  return CUDA_SUCCESS;
}

}  // namespace

CUresult instantiate_graph(Runtime& runtime, const CUgraphExec* executable, CUgraph graph, Native native) {
  if (!runtime.is_metered()) return with_room(runtime, {}, native);
  return adds_overhead(runtime, [&] { return charged_instantiation(runtime, executable, graph, native); });
}

CUresult destroy_graph(Runtime& runtime, CUgraphExec executable, Native native) {
  if (runtime.is_metered()) runtime.graph_needs().forget(executable);
  return native();
}

CUresult launch_graph(Runtime& runtime, CUgraphExec executable, CUstream stream, Native native) {
  const auto needs = runtime.graph_needs().of(executable);
  if (needs.empty() || runtime.captures().includes(stream)) return with_room(runtime, {}, native);

  const auto upload_and_launch = [&] {
    std::vector<std::shared_lock<std::shared_mutex>> kept;
    for (const auto& [ordinal, need] : needs) {
      kept.push_back(runtime.device(ordinal)->meter()->elastic.keep_graph_memory());
      HBMSHIM_TRY(charged_upload(*runtime.device(ordinal), need, executable, stream));
    }
    return native();
  };
  HBMSHIM_TRY(with_room(runtime, {}, upload_and_launch));
  runtime.graph_needs().note_fitted(executable);
  for (const auto& [ordinal, need] : needs) {
    if (book_growth(*runtime.device(ordinal))) relieve_overdraft(*runtime.device(ordinal));
  }
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::calls
