// Arrays and mipmaps.
#pragma once

#include "shim/calls/call.h"

namespace hbmshim::calls {

// `shape` is null if the program passed none. Exactly one of `array` and `mipmap` is the program's result.
struct ArrayRequest {
  const CUDA_ARRAY3D_DESCRIPTOR* shape = nullptr;
  unsigned levels = 1;
  const CUarray* array = nullptr;
  const CUmipmappedArray* mipmap = nullptr;
};

CUresult create_array(Runtime& runtime, const ArrayRequest& request, Native native);
CUresult destroy_array(Runtime& runtime, const void* handle, Native native);

}  // namespace hbmshim::calls
