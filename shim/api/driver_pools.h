// The stream-ordered allocations that the driver serves. What counts is what its pool has reserved.
#pragma once

#include "shim/api/traced.h"

namespace hbmshim::api {

struct AsyncRequest {
  CUdeviceptr* address;
  std::size_t bytes;
  CUmemoryPool pool;  // null for the current pool of the stream's device
  CUstream stream;    // never 0
};

CUresult allocate_async_in_driver(Runtime& runtime, AsyncRequest request, DriverCall call);

// One attempt, for a pool of that device. `request.pool` is not null.
Status attempt_async_in_driver(DeviceMemory& device, const AsyncRequest& request, memory::Margin margin,
                               DriverCall call);

// Gives the program what the request was granted, and traces it. `device` is null if it is not known.
CUresult finish_async(Runtime& runtime, DeviceMemory* device, const AsyncRequest& request,
                      const memory::Grant& grant);

}  // namespace hbmshim::api
