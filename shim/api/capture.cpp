#include "shim/api/capture.h"

#include "shim/api/retry.h"

namespace hbmshim::api {
namespace {

// A thread's own stream is destroyed when the thread ends, and no hook sees that.
struct ThreadEnd {
  ~ThreadEnd() {
    if (Runtime* runtime = Runtime::active()) runtime->captures().thread_ended();
  }
};

}  // namespace

CUresult begin_capture(Runtime& runtime, CUstream stream, DriverCall call) {
  if (stream == CU_STREAM_PER_THREAD) {
    thread_local const ThreadEnd kThreadEnd;
  }
  Context* context = nullptr;
  runtime.find_context_of(stream, context);
  // No fence can be recorded until the capture has ended.
  for (const auto& device : runtime.devices()) device->streams().recall_all();
  return runtime.captures().begin(stream, context, call);
}

CUresult end_capture(Runtime& runtime, CUstream stream, DriverCall call) {
  restore_headroom(runtime);
  const Context* context = stream == CU_STREAM_PER_THREAD ? runtime.current_context() : nullptr;
  return runtime.captures().end(stream, context, call);
}

}  // namespace hbmshim::api
