// Calls in which the driver takes memory for itself: contexts, modules, kernel stacks and heaps.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

// `context` is the program's result. Refused, and undone, if the limit has no room for it.
CUresult create_context(Runtime& runtime, const CUcontext* context, CUdevice ordinal, DriverCall call);
CUresult retain_primary_context(Runtime& runtime, const CUcontext* context, CUdevice ordinal,
                                DriverCall call);

// The next three are refused, as on a card of the limit's size, if that has no room for what they reserve.
CUresult set_context_limit(Runtime& runtime, CUlimit limit, std::size_t value, DriverCall call);
// Only with a group.
CUresult launch_kernel(Runtime& runtime, CUfunction function, CUstream stream, DriverCall call);
// For a call that raises the current context's stacks to `bytes` for each thread, or else adds other
// overhead.
CUresult raise_stacks(Runtime& runtime, std::uint64_t bytes, FunctionRef<Status()> call);

// Cannot be refused, as the cost is known only afterwards. Idle chunks make up for it where they can.
CUresult adds_overhead(Runtime& runtime, FunctionRef<Status()> call);

// For a call that may load code or grow the stacks the first time, and that programs repeat for every launch,
// when measuring would cost many times the call. `call` is the hooked function, and the rest its subject.
struct Repeatable {
  const void* call;
  const void* handle;
  const char* name = nullptr;
};
CUresult adds_overhead_once(Runtime& runtime, const Repeatable& what, DriverCall call);

}  // namespace hbmshim::api
