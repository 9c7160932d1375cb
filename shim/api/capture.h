// Beginning and ending a stream capture. A `stream` is never 0.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

CUresult begin_capture(Runtime& runtime, CUstream stream, CUstreamCaptureMode mode, DriverCall call);
CUresult end_capture(Runtime& runtime, CUstream stream, DriverCall call);

}  // namespace hbmshim::api
