// cuMemFree and cuMemFreeAsync.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

// On an error the block stays allocated.
CUresult free(Runtime& runtime, CUdeviceptr address, DriverCallAt call);
CUresult free_async(Runtime& runtime, CUdeviceptr address, CUstream stream, DriverCallAt call);

// Waits for all that the driver's free of a block of `owner` would wait for, without harming a capture that
// this free, `call`, would leave alone.
CUresult wait_as_free_does(Runtime& runtime, Context& owner, DriverCallAt call);

}  // namespace hbmshim::api
