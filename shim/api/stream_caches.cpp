#include "shim/api/stream_caches.h"

#include "shim/api/retry.h"
#include "shim/base/background.h"
#include "shim/base/inside_hook.h"

namespace hbmshim::api {
namespace {

// Of the card or the limit: see StreamCache::Binding.
constexpr std::uint64_t kUnfencedDivisor = 16;
constexpr std::uint64_t kTightDivisor = 4;

[[gnu::tls_model("initial-exec")]] constinit thread_local bool own_stream_has_ended = false;

struct OwnStreamEnd {
  ~OwnStreamEnd() {
    own_stream_has_ended = true;
    Runtime* runtime = Runtime::active();
    // exit() from a signal handler comes here on top of whatever it has interrupted.
    if (runtime == nullptr || InsideHook::holds()) return;
    const Uncancellable inside;
    try {
      if (const auto pass = enter_driver()) runtime->stream_caches().thread_ends();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the keeper recalls the cache
    }
    runtime->captures().thread_ended();
  }
};

}  // namespace

bool watch_own_stream() {
  if (own_stream_has_ended) return false;
  [[gnu::tls_model("initial-exec")]] thread_local const OwnStreamEnd kOwnStreamEnd;
  return true;
}

// A capture forbids this question exactly when it forbids those calls, and the question does not wait.
CUresult check_beside_capture(const DeviceMemory& device) {
  CUmemoryPool standard = nullptr;
  cuuint64_t used = 0;
  HBMSHIM_TRY(driver::cuDeviceGetDefaultMemPool(&standard, device.ordinal()));
  return driver::cuMemPoolGetAttribute(standard, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &used);
}

CUresult describe_stream(Runtime& runtime, CUstream stream, StreamCache::Binding& binding) {
  CUcontext handle = nullptr;
  unsigned flags = 0;
  HBMSHIM_TRY(driver::cuStreamGetCtx(stream, &handle));
  HBMSHIM_TRY(retry_on_oom(runtime, {}, [&] { return runtime.find_context(handle, binding.context); }).code);
  if (!streams::Stream::is_default(stream)) HBMSHIM_TRY(driver::cuStreamGetFlags(stream, &flags));
  binding.stream = streams::Stream::of(stream);
  binding.is_blocking = (flags & CU_STREAM_NON_BLOCKING) == 0;
  binding.is_green = handle != binding.context->handle();
  const std::uint64_t capacity = runtime.device_of(*binding.context).capacity();
  binding.most_unfenced = capacity / kUnfencedDivisor;
  binding.tight_from = capacity / kTightDivisor;
  return CUDA_SUCCESS;
}

StreamCache* open_cache(Runtime& runtime, DeviceMemory& device, const StreamCache::Binding& binding) {
  if (binding.is_green || binding.context->device() != device.ordinal()) return nullptr;
  if (binding.stream.handle == CU_STREAM_PER_THREAD && !watch_own_stream()) return nullptr;
  return runtime.stream_caches().open(device.streams(), *device.pool(), binding);
}

CUresult destroy_stream(Runtime& runtime, CUstream stream, DriverCall call) {
  runtime.stream_caches().close(stream);
  return runtime.captures().destroy_stream(stream, call);
}

[[gnu::noinline]] void fence_due_caches(Runtime& runtime, CUstream stream) {
  InsideHook::defer_cancellation();
  StreamCache::forget_due_for_thread();
  for (const auto& device : runtime.devices()) device->streams().fence_due(stream);
}

}  // namespace hbmshim::api
