#include "shim/api/capture.h"

#include "shim/api/retry.h"
#include "shim/api/stream_caches.h"

namespace hbmshim::api {

CUresult begin_capture(Runtime& runtime, CUstream stream, CUstreamCaptureMode mode, DriverCall call) {
  if (stream == CU_STREAM_PER_THREAD) watch_own_stream();
  Context* context = nullptr;
  runtime.find_context_of(stream, context);
  // No fence can be recorded until the capture has ended.
  for (const auto& device : runtime.devices()) device->streams().recall_all();
  return runtime.captures().begin(stream, mode, context, call);
}

CUresult end_capture(Runtime& runtime, CUstream stream, DriverCall call) {
  restore_headroom(runtime);
  const Context* context = stream == CU_STREAM_PER_THREAD ? runtime.current_context() : nullptr;
  return runtime.captures().end(stream, context, call);
}

}  // namespace hbmshim::api
