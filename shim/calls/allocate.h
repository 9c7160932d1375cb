// cuMemAlloc and its relatives.
#pragma once

#include "shim/calls/call.h"

namespace hbmshim::calls {

// Whatever the pool cannot serve exactly as the driver would, bad arguments included, goes to `native`.
CUresult allocate(Runtime& runtime, CUdeviceptr* address, std::size_t bytes, Native native);

struct Rows {
  std::size_t width_bytes;
  std::size_t height;
  unsigned element_bytes;
};
CUresult allocate_pitched(Runtime& runtime, CUdeviceptr* address, std::size_t* pitch, const Rows& rows,
                          Native native);

CUresult allocate_managed(Runtime& runtime, const CUdeviceptr* address, std::size_t bytes, Native native);

}  // namespace hbmshim::calls
