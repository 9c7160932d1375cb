// Legacy IPC on pool memory. Handles of the driver's own allocations pass through.
#pragma once

#include "shim/calls/call.h"

namespace hbmshim::calls {

CUresult export_block(Runtime& runtime, CUipcMemHandle* handle, CUdeviceptr address, NativeAt native);
CUresult open_block(Runtime& runtime, CUdeviceptr* address, const CUipcMemHandle& handle, unsigned flags,
                    Native native);
CUresult close_block(Runtime& runtime, CUdeviceptr address, NativeAt native);

}  // namespace hbmshim::calls
