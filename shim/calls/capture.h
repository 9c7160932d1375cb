// Beginning and ending a stream capture. A `stream` is never 0.
#pragma once

#include "shim/calls/call.h"

namespace hbmshim::calls {

CUresult begin_capture(Runtime& runtime, CUstream stream, Native native);
CUresult end_capture(Runtime& runtime, CUstream stream, Native native);

}  // namespace hbmshim::calls
