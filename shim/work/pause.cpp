#include "shim/work/pause.h"

#include <algorithm>

#include "shim/base/scope_exit.h"
#include "shim/base/timeouts.h"
#include "shim/driver/scopes.h"

namespace hbmshim::work {
namespace {

// By an event, as cuCtxSynchronize has no deadline. A primary context's takes in its green contexts.
CUresult drain(CUcontext context, Clock::time_point deadline) {
  const driver::ScopedContext scope(context);
  HBMSHIM_TRY(scope.status());
  CUevent event = nullptr;
  HBMSHIM_TRY(driver::cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  // Not left to driver::retry_later, as the context may end before that.
  const ScopeExit destroy([&] {
    if (driver::cuEventDestroy_v2(event) != CUDA_SUCCESS) driver::logged(driver::cuEventDestroy_v2, event);
  });
  HBMSHIM_TRY(driver::cuCtxRecordEvent(context, event));
  CUresult result = CUDA_SUCCESS;
  poll_until(timeouts::kAtGate.until(deadline),
             [&] { return (result = driver::cuEventQuery(event)) != CUDA_ERROR_NOT_READY; });
  return result;
}

// cudart can make one without a call that has a hook.
CUresult drain_primary_context(CUdevice device, Clock::time_point deadline) {
  unsigned flags = 0;
  int exists = 0;
  HBMSHIM_TRY(driver::cuDevicePrimaryCtxGetState(device, &flags, &exists));
  if (exists == 0) return CUDA_SUCCESS;
  CUcontext context = nullptr;
  HBMSHIM_TRY(driver::cuDevicePrimaryCtxRetain(&context, device));
  const ScopeExit release([&] { driver::clean_up(driver::cuDevicePrimaryCtxRelease_v2, device); });
  return drain(context, deadline);
}

// A context that only launches is not registered. None can end meanwhile: that takes a Gate::Ticket.
CUresult drain_all(const Contexts& contexts, int device_count, Clock::time_point deadline) {
  const std::vector<CUcontext> created = contexts.created();
  for (CUcontext context : created) HBMSHIM_TRY(drain(context, deadline));
  for (CUdevice device = 0; device < device_count; ++device) {
    std::vector<Context*> primary = contexts.on(device);
    std::erase_if(primary, [&](const Context* context) {
      return context->has_ended() || std::ranges::count(created, context->handle()) > 0;
    });
    if (primary.empty()) HBMSHIM_TRY(drain_primary_context(device, deadline));
    for (const Context* context : primary) HBMSHIM_TRY(drain(context->handle(), deadline));
  }
  return CUDA_SUCCESS;
}

}  // namespace

Pause::Pause(const Contexts& contexts, int device_count, Clock::time_point deadline)
    : closure_(deadline,
               [&] { return (drained_ = drain_all(contexts, device_count, deadline)) == CUDA_SUCCESS; }) {}

bool Pause::is_supported() { return driver::cuCtxRecordEvent.found(); }

std::string Pause::why_not() const {
  if (!closure_.calls_have_ended()) return "a driver call did not return in time";
  if (has_timed_out()) return "the GPU's work did not end in time";
  return std::string("waiting for the GPU failed with ") + driver::error_name(drained_);
}

}  // namespace hbmshim::work
