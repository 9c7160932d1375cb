#include "shim/api/waits.h"

#include "shim/api/stream_caches.h"
#include "shim/base/inside_hook.h"

namespace hbmshim::api {
namespace {

auto inside_hook(const auto& work) {
  const InsideHook inside;
  return work();
}

// `stream` is null where the call names none.
CUresult waited(Runtime& runtime, CUstream stream, DriverCall call) {
  const CUresult result = call();
  if (result < CUDA_ERROR_ILLEGAL_ADDRESS || result > CUDA_ERROR_LAUNCH_FAILED) return result;
  // A context that has had such a fault fails every later call, allocations too.
  const Uncancellable inside;
  CUcontext handle = nullptr;
  if (stream == nullptr || driver::cuStreamGetCtx(stream, &handle) != CUDA_SUCCESS)
    driver::cuCtxGetCurrent(&handle);
  if (Context* context = runtime.contexts().find(handle)) context->set_faulted(true);
  return result;
}

void shrink_pools(DeviceMemory& device, FunctionRef<std::uint64_t(streams::StreamMemory&)> shrink) {
  if (!device.streams().is_in_use()) return;
  const Uncancellable inside;
  if (const std::uint64_t bytes = shrink(device.streams()); bytes > 0) note_released(device, bytes);
}

}  // namespace

CUresult wait_for_context(Runtime& runtime, CUcontext handle, DriverCall call) {
  if (handle == nullptr) driver::cuCtxGetCurrent(&handle);
  Context* const context = inside_hook([&] { return runtime.contexts().find(handle); });
  const auto stamp = driver::Gate::stamp_for_wait();
  HBMSHIM_TRY(waited(runtime, nullptr, call));
  // A green context's wait leaves the rest of its primary context running.
  if (context == nullptr || context->handle() != handle) return CUDA_SUCCESS;
  context->note_wait(stamp);
  for (const auto& device : runtime.devices())
    shrink_pools(*device, [&](streams::StreamMemory& streams) { return streams.context_waited(*context); });
  return CUDA_SUCCESS;
}

CUresult wait_for_stream(Runtime& runtime, CUstream stream, DriverCall call) {
  streams::Directory& caches = runtime.stream_caches();
  StreamCache* const cache =
      caches.is_empty() ? nullptr : inside_hook([&] { return caches.find(streams::Stream::of(stream)); });
  if (cache == nullptr) return waited(runtime, stream, call);
  DeviceMemory& device = runtime.device_of(cache->context());
  const std::uint64_t openings = cache->openings();
  const auto stamp = driver::Gate::stamp_for_wait();
  HBMSHIM_TRY(waited(runtime, stream, call));
  shrink_pools(device, [&](streams::StreamMemory& streams) {
    cache->note_wait(stamp, openings);
    return streams.stream_waited(*cache);
  });
  return CUDA_SUCCESS;
}

CUresult wait_for_event(Runtime& runtime, DriverCall call) {
  HBMSHIM_TRY(waited(runtime, nullptr, call));
  for (const auto& device : runtime.devices())
    shrink_pools(*device, [](streams::StreamMemory& streams) { return streams.event_waited(); });
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::api
