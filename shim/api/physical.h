// The program's own virtual memory management. A handle is charged to the process that created it, until it
// is both released and unmapped; an imported one is not charged.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

CUresult create_physical(Runtime& runtime, const CUmemGenericAllocationHandle* handle, std::size_t bytes,
                         const CUmemAllocationProp* properties, DriverCall call);
CUresult release_physical(Runtime& runtime, CUmemGenericAllocationHandle handle, DriverCall call);
CUresult map_physical(Runtime& runtime, CUdeviceptr address, std::size_t bytes,
                      CUmemGenericAllocationHandle handle, DriverCall call);

// These two also keep the program away from the pool's chunks.
CUresult unmap_physical(Runtime& runtime, CUdeviceptr address, std::size_t bytes, DriverCallAt call);
CUresult retain_physical(Runtime& runtime, const CUmemGenericAllocationHandle* handle, CUdeviceptr address,
                         DriverCallAt call);

}  // namespace hbmshim::api
