#include "shim/api/teardown.h"

#include <algorithm>

#include "shim/api/growable.h"
#include "shim/api/windows.h"

namespace hbmshim::api {
namespace {

// No work of the context is left, so its blocks need no waiting for.
void clean_up_after(Runtime& runtime, Context& ended) {
  if (trace::Recorder* recorder = runtime.recorder()) recorder->owner_ended(&ended);
  if (runtime.uvm() != nullptr) runtime.uvm()->router().owner_ended(&ended);
  runtime.contexts().forget(ended);
  runtime.captures().context_ended(ended);
  runtime.managed().context_ended(ended);
  runtime.imports().context_ended(ended);
  for (Context* other : runtime.contexts().all()) other->remove_peer_user(ended);
  close_growables_of(runtime, ended);
  close_windows_of(runtime, ended);

  Device& device = ended.device();
  const bool was_last = runtime.contexts().on(device).empty();
  if (pool::Pool* pool = device.pool()) {
    pool->release_all_of(&ended);
    if (was_last && !process_is_exiting()) pool->give_back(pool::Pool::kEverything);
  }
  if (pool::Pool* pool = device.spill_pool()) {
    pool->release_all_of(&ended);
    if (!process_is_exiting()) pool->give_back(pool::Pool::kEverything);
  }
  runtime.holdings().context_ended(ended);
  if (device.meter() != nullptr) device.meter()->context_ended(device.ordinal(), was_last);
}

// The driver's reference counts cannot be seen, so whether a context ended is found out afterwards.
CUresult tear_down(Runtime& runtime, FunctionRef<bool(const Context&)> may_end, DriverCall call) {
  std::vector<Context*> contexts = runtime.contexts().all();
  std::erase_if(contexts, [&](const Context* context) { return !may_end(*context); });
  for (Context* context : contexts) context->begin_closing();
  const CUresult result = call();
  // Another thread may have met the context, and let go of it, since the list was made.
  for (Context* context : runtime.contexts().all()) {
    if (!may_end(*context) || std::find(contexts.begin(), contexts.end(), context) != contexts.end())
      continue;
    contexts.push_back(context);
    context->begin_closing();
  }
  std::erase_if(contexts, [](Context* context) { return !context->finish_closing(); });
  for (Context* ended : contexts) clean_up_after(runtime, *ended);
  return result;
}

}  // namespace

CUresult destroy_context(Runtime& runtime, CUcontext handle, DriverCall call) {
  return tear_down(
      runtime, [&](const Context& context) { return context.handle() == handle; }, call);
}

CUresult release_primary_context(Runtime& runtime, CUdevice ordinal, DriverCall call) {
  return tear_down(
      runtime, [&](const Context& context) { return context.device().ordinal() == ordinal; }, call);
}

CUresult destroy_green_context(Runtime& runtime, DriverCall call) {
  const CUresult result = tear_down(
      runtime, [](const Context&) { return true; }, call);
  runtime.contexts().forget_green_handles();
  return result;
}

}  // namespace hbmshim::api
