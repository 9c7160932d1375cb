// Arrays and mipmaps.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

// `shape` is null if the program passed none. Exactly one of `array` and `mipmap` is the program's result.
struct ArrayRequest {
  const CUDA_ARRAY3D_DESCRIPTOR* shape = nullptr;
  unsigned levels = 1;
  const CUarray* array = nullptr;
  const CUmipmappedArray* mipmap = nullptr;
};

CUresult create_array(Runtime& runtime, const ArrayRequest& request, DriverCall call);
CUresult destroy_array(Runtime& runtime, const void* handle, DriverCall call);

}  // namespace hbmshim::api
