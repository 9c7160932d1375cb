// Puts a stream behind work in another context.
#pragma once

#include "shim/base/function_ref.h"
#include "shim/base/scope_exit.h"
#include "shim/driver/scopes.h"

namespace hbmshim::work {

// Makes `waiter` wait for an event of the context `recorder`, which is current while `record` records it.
inline CUresult order_after(CUstream waiter, CUcontext waiters_context, CUcontext recorder,
                            FunctionRef<CUresult(CUevent)> record) {
  const driver::ScopedContext scope(recorder);
  HBMSHIM_TRY(scope.status());
  CUevent event = nullptr;
  HBMSHIM_TRY(driver::cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  const ScopeExit destroy([&] { driver::logged(driver::cuEventDestroy_v2, event); });
  HBMSHIM_TRY(record(event));
  const driver::ScopedContext waiters_scope(waiters_context);
  HBMSHIM_TRY(waiters_scope.status());
  return driver::cuStreamWaitEvent(waiter, event, 0);
}

}  // namespace hbmshim::work
