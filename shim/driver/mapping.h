// Puts physical allocations behind reserved addresses.
#pragma once

#include <cstddef>
#include <span>

#include "shim/driver/clean_up.h"

namespace hbmshim::driver {

inline CUmemAccessDesc read_write_from(CUdevice device) {
  return {{CU_MEM_LOCATION_TYPE_DEVICE, device}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
}

// Maps a whole handle and opens it to the given devices. A failure leaves the address unmapped.
inline CUresult map(CUdeviceptr address, std::size_t bytes, CUmemGenericAllocationHandle handle,
                    std::span<const CUmemAccessDesc> access) {
  HBMSHIM_TRY(cuMemMap(address, bytes, 0, handle, 0));
  const CUresult result = cuMemSetAccess(address, bytes, access.data(), access.size());
  if (result != CUDA_SUCCESS) clean_up(cuMemUnmap, address, bytes);
  return result;
}

}  // namespace hbmshim::driver
