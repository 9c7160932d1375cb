// The program's own virtual memory management. A handle is charged to the process that created it, until it
// is both released and unmapped; an imported one is not charged.
#pragma once

#include "shim/calls/call.h"

namespace hbmshim::calls {

CUresult create_physical(Runtime& runtime, const CUmemGenericAllocationHandle* handle, std::size_t bytes,
                         const CUmemAllocationProp* properties, Native native);
CUresult release_physical(Runtime& runtime, CUmemGenericAllocationHandle handle, Native native);
CUresult map_physical(Runtime& runtime, CUdeviceptr address, CUmemGenericAllocationHandle handle,
                      Native native);

// These two also keep the program away from the pool's chunks.
CUresult unmap_physical(Runtime& runtime, CUdeviceptr address, std::size_t bytes, NativeAt native);
CUresult retain_physical(Runtime& runtime, const CUmemGenericAllocationHandle* handle, CUdeviceptr address,
                         NativeAt native);

}  // namespace hbmshim::calls
