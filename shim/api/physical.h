// The program's own virtual memory management. A handle is charged to the process that created it, until it
// is both released and unmapped; an imported one is not charged.
#pragma once

#include <span>

#include "shim/api/call.h"

namespace hbmshim::api {

using Handle = CUmemGenericAllocationHandle;
// Makes the call with the driver's handle in place of the program's.
using DriverCallWith = FunctionRef<CUresult(Handle)>;

CUresult create_physical(Runtime& runtime, Handle* handle, std::size_t bytes,
                         const CUmemAllocationProp* properties, DriverCall call);
CUresult release_physical(Runtime& runtime, Handle handle, DriverCallWith call);
CUresult map_physical(Runtime& runtime, const driver::View& view, Handle handle, DriverCallWith call);
CUresult physical_properties(Runtime& runtime, CUmemAllocationProp* properties, Handle handle,
                             DriverCallWith call);
// For a call after which the memory can be reached past the hooks, so that it never moves again.
CUresult share_physical(Runtime& runtime, Handle handle, DriverCallWith call);
CUresult map_into_arrays(Runtime& runtime, std::span<const CUarrayMapInfo> list,
                         FunctionRef<CUresult(CUarrayMapInfo*)> call);

// These three also keep the program away from the pool's chunks.
CUresult set_access(Runtime& runtime, CUdeviceptr address, std::size_t bytes,
                    std::span<const CUmemAccessDesc> access, DriverCallAt call);
CUresult unmap_physical(Runtime& runtime, CUdeviceptr address, std::size_t bytes,
                        FunctionRef<CUresult(CUdeviceptr, std::uint64_t)> call);
CUresult retain_physical(Runtime& runtime, Handle* handle, CUdeviceptr address, DriverCallAt call);

}  // namespace hbmshim::api
