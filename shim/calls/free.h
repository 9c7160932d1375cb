// cuMemFree and cuMemFreeAsync.
#pragma once

#include "shim/calls/call.h"

namespace hbmshim::calls {

// On an error the block stays allocated.
CUresult free(Runtime& runtime, CUdeviceptr address, NativeAt native);
CUresult free_async(Runtime& runtime, CUdeviceptr address, CUstream stream, NativeAt native);

// Waits for all that the driver's free of a block of `owner` would wait for, without harming a capture that
// this free, `native`, would leave alone.
CUresult wait_as_free_does(Runtime& runtime, Context& owner, NativeAt native);

}  // namespace hbmshim::calls
