// Calls that may end a context, and its memory with it.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

CUresult destroy_context(Runtime& runtime, CUcontext handle, DriverCall call);
// A reset, or a release, which may be the last.
CUresult release_primary_context(Runtime& runtime, CUdevice ordinal, DriverCall call);
// It holds a reference to its primary context, which may be the last.
CUresult destroy_green_context(Runtime& runtime, DriverCall call);

}  // namespace hbmshim::api
