// Legacy IPC on pool memory. Handles of the driver's own allocations pass through.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

CUresult export_block(Runtime& runtime, CUipcMemHandle* handle, CUdeviceptr address, DriverCallAt call);
CUresult open_block(Runtime& runtime, CUdeviceptr* address, const CUipcMemHandle& handle, unsigned flags,
                    DriverCall call);
CUresult close_block(Runtime& runtime, CUdeviceptr address, DriverCallAt call);

}  // namespace hbmshim::api
