// The program's own waits for the GPU. A later free need not repeat one, and stream-ordered pools shrink in
// it.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

// The caller is not InsideHook: a program spends long in these, and may be cancelled or exit there.
// `handle` is null for the current context.
CUresult wait_for_context(Runtime& runtime, CUcontext handle, DriverCall call);
// `stream` is never 0.
CUresult wait_for_stream(Runtime& runtime, CUstream stream, DriverCall call);
CUresult wait_for_event(Runtime& runtime, DriverCall call);

}  // namespace hbmshim::api
