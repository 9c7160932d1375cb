// Puts physical allocations behind reserved addresses.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "shim/base/timeouts.h"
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

// One of the places where a handle is mapped.
struct View {
  CUdeviceptr address = 0;
  std::size_t bytes = 0;
  std::size_t offset = 0;  // in the handle
  std::vector<CUmemAccessDesc> access;
};

// After a failure of either, the views are as before.
CUresult map_all(CUmemGenericAllocationHandle handle, std::span<const View> views);
CUresult unmap_all(CUmemGenericAllocationHandle handle, std::span<const View> views);

// For a call that leads back to a mapping that the program cannot do without: it is repeated for a while.
template <typename Entry, typename... Args>
bool succeeds(const Entry& entry, Args... args) {
  return poll_until(timeouts::kUndoneMove, [&] { return entry(args...) == CUDA_SUCCESS; });
}

}  // namespace hbmshim::driver
