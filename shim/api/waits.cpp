#include "shim/api/waits.h"

#include "shim/api/stream_caches.h"
#include "shim/base/inside_hook.h"

namespace hbmshim::api {
namespace {

// A context that has had one of these fails every later call, allocations too.
bool is_fault(CUresult result) {
  return result >= CUDA_ERROR_ILLEGAL_ADDRESS && result <= CUDA_ERROR_LAUNCH_FAILED;
}

auto inside_hook(const auto& work) {
  const InsideHook inside;
  return work();
}

void shrink_pools(Runtime& runtime, FunctionRef<std::uint64_t(streams::StreamMemory&)> shrink) {
  for (const auto& device : runtime.devices()) {
    if (!device->streams().is_in_use()) continue;
    const Uncancellable inside;
    if (const std::uint64_t bytes = shrink(device->streams()); bytes > 0) note_released(*device, bytes);
  }
}

}  // namespace

CUresult wait_for_context(Runtime& runtime, CUcontext handle, DriverCall call) {
  if (handle == nullptr) driver::cuCtxGetCurrent(&handle);
  Context* const context = inside_hook([&] { return runtime.contexts().find(handle); });
  // A green context's wait leaves the rest of its primary context running.
  if (context == nullptr || context->handle() != handle) return call();
  const auto stamp = driver::Gate::stamp_for_wait();
  const CUresult result = call();
  if (is_fault(result)) context->set_faulted(true);
  HBMSHIM_TRY(result);
  context->note_wait(stamp);
  shrink_pools(runtime, [&](streams::StreamMemory& streams) { return streams.context_waited(*context); });
  return CUDA_SUCCESS;
}

CUresult wait_for_stream(Runtime& runtime, CUstream stream, DriverCall call) {
  if (runtime.stream_caches().is_empty()) return call();
  StreamCache* const cache =
      inside_hook([&] { return runtime.stream_caches().find(streams::Stream::of(stream)); });
  if (cache == nullptr) return call();
  Context& context = cache->context();
  const auto stamp = driver::Gate::stamp_for_wait();
  const CUresult result = call();
  if (is_fault(result)) context.set_faulted(true);
  HBMSHIM_TRY(result);
  const Uncancellable inside;
  cache->note_wait(stamp);
  DeviceMemory& device = runtime.device_of(context);
  if (const std::uint64_t bytes = device.streams().stream_waited(*cache); bytes > 0)
    note_released(device, bytes);
  return CUDA_SUCCESS;
}

CUresult wait_for_event(Runtime& runtime, DriverCall call) {
  HBMSHIM_TRY(call());
  shrink_pools(runtime, [](streams::StreamMemory& streams) { return streams.event_waited(); });
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::api
