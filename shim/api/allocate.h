// cuMemAlloc and its relatives.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

// Whatever the pool cannot serve exactly as the driver would, bad arguments included, goes to `call`.
CUresult allocate(Runtime& runtime, CUdeviceptr* address, std::size_t bytes, DriverCall call);

struct Rows {
  std::size_t width_bytes;
  std::size_t height;
  unsigned element_bytes;
};
CUresult allocate_pitched(Runtime& runtime, CUdeviceptr* address, std::size_t* pitch, const Rows& rows,
                          DriverCall call);

// One attempt at a cuMemAlloc or cuMemAllocManaged that the driver serves, charged to the current context.
Status allocate_in_driver(Runtime& runtime, memory::Region::Kind kind, const CUdeviceptr* address,
                          std::size_t bytes, DriverCall call);

CUresult allocate_managed(Runtime& runtime, const CUdeviceptr* address, std::size_t bytes, DriverCall call);

}  // namespace hbmshim::api
