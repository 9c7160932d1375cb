#include "shim/api/teardown.h"

#include <algorithm>
#include <optional>

#include "shim/driver/clean_up.h"
#include "shim/driver/gate.h"

namespace hbmshim::api {
namespace {

// The driver's reference counts cannot be seen, so whether a context ended is found out afterwards.
CUresult tear_down(Runtime& runtime, FunctionRef<bool(const Context&)> may_end, DriverCall call) {
  const driver::Gate::Exemption exemption;
  std::vector<Context*> contexts = runtime.contexts().all();
  std::erase_if(contexts, [&](const Context* context) { return !may_end(*context); });
  std::vector<std::unique_ptr<quota::Freeing>> estimates;
  estimates.reserve(contexts.size());
  for (Context* context : contexts) {
    context->begin_closing();
    estimates.push_back(runtime.device_of(*context).quota().hold_estimate());
  }
  // Until the ended ones are marked, or a work::Pause would drain a context that is gone.
  std::optional<driver::Gate::Ticket> ticket(std::in_place);
  driver::Gate::wait_for_late_drain();
  const CUresult result = call();
  // Another thread may have registered the context, and let go of it, since the list was made.
  for (Context* context : runtime.contexts().all()) {
    if (!may_end(*context) || std::find(contexts.begin(), contexts.end(), context) != contexts.end())
      continue;
    contexts.push_back(context);
    context->begin_closing();
  }
  std::erase_if(contexts, [](Context* context) { return !context->finish_closing(); });
  ticket.reset();
  for (Context* ended : contexts) runtime.context_ended(*ended);
  driver::retry_clean_ups();
  return result;
}

}  // namespace

CUresult destroy_context(Runtime& runtime, CUcontext handle, DriverCall call) {
  const auto destroy = [&] {
    HBMSHIM_TRY(call());
    runtime.contexts().note_destroyed(handle);
    return CUDA_SUCCESS;
  };
  return tear_down(
      runtime, [&](const Context& context) { return context.handle() == handle; }, destroy);
}

CUresult release_primary_context(Runtime& runtime, CUdevice ordinal, DriverCall call) {
  return tear_down(
      runtime, [&](const Context& context) { return context.device() == ordinal; }, call);
}

CUresult destroy_green_context(Runtime& runtime, DriverCall call) {
  const CUresult result = tear_down(
      runtime, [](const Context&) { return true; }, call);
  runtime.contexts().forget_green_handles();
  return result;
}

}  // namespace hbmshim::api
