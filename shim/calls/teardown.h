// Calls that may end a context, and its memory with it.
#pragma once

#include "shim/calls/call.h"

namespace hbmshim::calls {

CUresult destroy_context(Runtime& runtime, CUcontext handle, Native native);
// A reset, or a release, which may be the last.
CUresult release_primary_context(Runtime& runtime, CUdevice ordinal, Native native);
// It holds a reference to its primary context, which may be the last.
CUresult destroy_green_context(Runtime& runtime, Native native);

}  // namespace hbmshim::calls
