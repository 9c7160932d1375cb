#include "shim/calls/graphs.h"

#include "shim/calls/charged.h"
#include "shim/calls/overhead.h"
#include "shim/calls/room.h"
#include "shim/driver/scopes.h"

namespace hbmshim::calls {
namespace {

// A launch cannot be taken back. An upload maps the same memory and runs nothing, so it goes first.
CUresult charged_upload(Device& device, const runtime::GraphNeeds::Need& need, CUgraphExec executable,
                        CUstream stream) {
  runtime::Meter& meter = *device.meter();
  meter.elastic.watch_graphs();
  const runtime::Elastic::Reserve before = meter.elastic.of_graphs();
  // The sum is claimed where it can be had. Else the graph may still fit, by reusing what it frees.
  const std::uint64_t idle = device.pool() != nullptr ? device.pool()->usage().idle : 0;
  const std::uint64_t most = round_up(excess(need.total, before.spare), runtime::Elastic::kStep);
  const std::uint64_t estimate =
      excess(most, idle) <= meter.account.allowance().room ? most : excess(need.largest, before.spare);
  {
    accounting::Charge charge(&meter.account, estimate);
    if (!charge) return CUDA_ERROR_OUT_OF_MEMORY;
    HBMSHIM_TRY(driver::cuGraphUpload(executable, stream));
    meter.book_elastic(charge);
  }
  if (meter.elastic.of_graphs().reserved <= before.reserved + estimate) return CUDA_SUCCESS;
  return keep_or_undo(device, need.total, [&] {
    const driver::RelaxedCapture relaxed;
    driver::cuStreamSynchronize(stream);
    meter.elastic.trim();
  });
}

}  // namespace

CUresult instantiate_graph(Runtime& runtime, const CUgraphExec* executable, CUgraph graph, Native native) {
  HBMSHIM_TRY(adds_overhead(runtime, native));
  if (runtime.is_metered()) runtime.graph_needs().note(*executable, graph);
  return CUDA_SUCCESS;
}

CUresult destroy_graph(Runtime& runtime, CUgraphExec executable, Native native) {
  if (runtime.is_metered()) runtime.graph_needs().forget(executable);
  return native();
}

CUresult launch_graph(Runtime& runtime, CUgraphExec executable, CUstream stream, Native native) {
  const auto needs = runtime.graph_needs().of(executable);
  if (needs.empty() || runtime.captures().includes(stream)) return with_room(runtime, {}, native);

  for (const auto& entry : needs) {
    Device& device = *runtime.device(entry.first);
    const runtime::Elastic& elastic = device.meter()->elastic;
    if (entry.second.epoch == elastic.graph_epoch()) continue;
    HBMSHIM_TRY(with_room(runtime, {&device},
                          [&] { return charged_upload(device, entry.second, executable, stream); }));
    runtime.graph_needs().set_epoch(executable, entry.first, elastic.graph_epoch());
  }
  HBMSHIM_TRY(with_room(runtime, {}, native));

  // The launch itself takes more if another graph has had this one's memory since.
  for (const auto& entry : needs) {
    Device& device = *runtime.device(entry.first);
    if (device.meter()->elastic.reserved() <= device.account()->held(accounting::Book::kElastic)) continue;
    device.meter()->refresh();
    relieve_overdraft(device);
  }
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::calls
