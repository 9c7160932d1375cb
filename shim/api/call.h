// What the hooks hand to this layer: the program's own call, ready to be made.
#pragma once

#include "shim/base/function_ref.h"
#include "shim/driver/cuda.h"
#include "shim/runtime/runtime.h"

namespace hbmshim::api {

using memory::DeviceMemory;
using runtime::Runtime;
using work::Context;

// Makes the call as the program made it.
using DriverCall = FunctionRef<CUresult()>;
// The same with another address in place of the program's.
using DriverCallAt = FunctionRef<CUresult(CUdeviceptr)>;

// An address that is never device memory. Passing it for a bad pool pointer gets the driver's own verdict,
// whatever else is wrong with the call, and keeps the driver away from the pool's chunks.
inline constexpr CUdeviceptr kNowhere = 4096;

}  // namespace hbmshim::api
