// Calls in which the driver takes memory for itself: contexts, modules, kernel stacks and heaps.
#pragma once

#include "shim/calls/call.h"

namespace hbmshim::calls {

// `context` is the program's result. Refused, and undone, if the limit has no room for it.
CUresult create_context(Runtime& runtime, const CUcontext* context, CUdevice ordinal, Native native);
CUresult retain_primary_context(Runtime& runtime, const CUcontext* context, CUdevice ordinal, Native native);

// Cannot be refused, as the cost is known only afterwards. Idle chunks make up for it where they can.
CUresult adds_overhead(Runtime& runtime, Native native);

// A kernel's first launch may load its module and grow the stacks. Needed only while a gauge is blind.
CUresult launch_kernel(Runtime& runtime, CUfunction function, Native native);

}  // namespace hbmshim::calls
