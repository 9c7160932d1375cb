#include "shim/api/stream_free.h"

#include "shim/api/address_info.h"
#include "shim/base/inside_hook.h"
#include "shim/base/scope_exit.h"

namespace hbmshim::api {
namespace {

std::optional<StreamBlock> starting_at(Runtime& runtime, CUdeviceptr address) {
  const auto found = find_stream_block(runtime, address);
  return found && found->device->pool()->address_of(found->block) == address ? found : std::nullopt;
}

}  // namespace

CUresult free_in_stream_order(Runtime& runtime, CUdeviceptr address, CUstream stream, DriverCallAt call) {
  const auto found = starting_at(runtime, address);
  // A capture refuses this block as it does any address that its graph has not allocated.
  if (!found || runtime.captures().includes(stream)) return call(kNowhere);
  DeviceMemory& device = *found->device;

  StreamCache* cache = ready_cache(runtime, stream);
  bool is_unlisted = false;
  if (cache == nullptr || cache->context().device() != device.ordinal()) {
    StreamCache::Binding binding;
    HBMSHIM_TRY(describe_stream(runtime, stream, binding));
    // Beside a capture the verdict depends on the thread and the mode. A fault is reported too.
    if (runtime.captures().any() || !binding.context->can_use_pool())
      HBMSHIM_TRY(binding.context->free_dummy(call));
    cache = open_cache(runtime, device, binding);
    is_unlisted = cache == nullptr;
    if (is_unlisted)
      cache = &runtime.stream_caches().open_unlisted(device.streams(), *device.pool(), binding);
  }
  const ScopeExit close([&] {
    if (is_unlisted) cache->close();
  });
  if (cache->needs_barrier()) HBMSHIM_TRY(cache->put_barrier());
  if (!device.streams().free_in(*cache, *found->holder, address)) return call(kNowhere);
  // Nobody else may record a fence while a capture is open.
  if (runtime.captures().any()) cache->recall_by_user();
  device.presence().note_stream_order();
  return CUDA_SUCCESS;
}

[[gnu::noinline]] CUresult free_stream_ordered(Runtime& runtime, CUdeviceptr address, DriverCallAt call) {
  InsideHook::defer_cancellation();
  const auto found = starting_at(runtime, address);
  if (!found) return call(kNowhere);
  if (runtime.captures().any()) HBMSHIM_TRY(check_beside_capture(*found->device));
  const auto released = found->device->streams().drop(*found->holder, address);
  if (!released) return call(kNowhere);
  note_released(*found->device, *released);
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::api
