#include "shim/api/stream_ordered.h"

#include "shim/api/retry.h"
#include "shim/api/stream_caches.h"
#include "shim/base/inside_hook.h"
#include "shim/driver/scopes.h"

namespace hbmshim::api {
namespace {

using memory::Grant;
using streams::MemPool;

struct Source {
  StreamCache* cache = nullptr;  // null: the driver
  DeviceMemory* device = nullptr;
  MemPool* mem_pool = nullptr;
};

// Unlike cuMemAlloc's, this memory is never for a network card. But an unmovable process would strand it.
[[gnu::always_inline]] inline bool has_served_size(Runtime& runtime, DeviceMemory& device,
                                                   std::size_t bytes) {
  const std::uint64_t largest = device.mover().is_unmovable() ? heap::kSmallLimit : device.card().bytes;
  return bytes != 0 && bytes <= std::min(largest, runtime.settings().native_above.value_or(largest));
}

[[gnu::always_inline]] inline Source known_source(Runtime& runtime, const AsyncRequest& request) {
  StreamCache* cache = request.address != nullptr ? ready_cache(runtime, request.stream) : nullptr;
  if (cache == nullptr) return {};
  DeviceMemory& device = runtime.device_of(cache->context());
  MemPool* mem_pool = device.streams().mem_pools().served(request.pool);
  if (mem_pool == nullptr || !has_served_size(runtime, device, request.bytes)) return {};
  return {cache, &device, mem_pool};
}

Source find_source(Runtime& runtime, const AsyncRequest& request) {
  StreamCache::Binding binding;
  if (runtime.settings().async == config::AsyncMode::kDriver || request.address == nullptr ||
      runtime.captures().includes(request.stream) ||
      describe_stream(runtime, request.stream, binding) != CUDA_SUCCESS)
    return {};
  DeviceMemory& device = runtime.device_of(*binding.context);
  if (!binding.context->can_use_pool() || device.runs_without_pool()) return {};
  MemPool* mem_pool = device.streams().mem_pools().look_up(
      request.pool, [&](CUdevice peer) { return device.allow_peer(peer); });
  if (mem_pool == nullptr || !has_served_size(runtime, device, request.bytes)) return {};
  const driver::ScopedContext scope(binding.context->handle());
  const pool::Pool* pool = scope.status() == CUDA_SUCCESS ? device.open_pool() : nullptr;
  if (pool == nullptr || pool->geometry().address_bytes() > heap::kArenaAddresses ||
      !has_served_size(runtime, device, request.bytes))
    return {};
  return {open_cache(runtime, device, binding), &device, mem_pool};
}

CUresult note_drivers_block(Runtime& runtime, CUresult result) {
  HBMSHIM_TRY(result);
  for (const auto& device : runtime.devices()) device->streams().mem_pools().driver_allocated();
  return CUDA_SUCCESS;
}

// After the device's pool has missed too. Its context is current.
Grant find_room(Runtime& runtime, const Source& source, AsyncRequest request, DriverCall call) {
  streams::StreamMemory& streams = source.device->streams();
  request.pool = source.mem_pool->handle();
  CUdeviceptr reused = 0;
  const auto attempt = [&](memory::Margin margin) -> Status {
    reused = streams.refill_in_order(*source.cache, request.bytes, *source.mem_pool);
    if (reused != 0) return CUDA_SUCCESS;
    source.device->quota().watch(request.pool);
    const Status status = attempt_async_in_driver(*source.device, request, margin, call);
    note_drivers_block(runtime, status.code);
    return status;
  };
  // The program may count on the size of a pool that it has made.
  Grant grant = source.device->allocate({.preference = memory::Request::Preference::kPoolFirst,
                                         .bytes = request.bytes,
                                         .owner = &source.cache->context(),
                                         .borrower = source.cache,
                                         .may_spill = streams.mem_pools().is_default(*source.mem_pool)},
                                        attempt);
  note_refusal(runtime, grant.status, request.bytes);
  if (reused != 0) return {CUDA_SUCCESS, Grant::Source::kPool, reused};
  if (grant.source == Grant::Source::kPool)
    grant.address = streams.refill_from(grant.address, *source.cache, request.bytes, *source.mem_pool);
  return grant;
}

// Counts a new block of the cache, and clears it if that is asked for. After a failure it is free again.
CUresult hand_out(Runtime& runtime, const Source& source, const AsyncRequest& request, CUdeviceptr block) {
  CUresult result = source.mem_pool->add(request.bytes) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
  if (result == CUDA_SUCCESS && runtime.settings().zero) {
    result = driver::cuMemsetD8Async(block, 0, request.bytes, request.stream);
    streams::DefaultStreams::note_work(request.stream);
    source.cache->note_own_work(block, request.bytes);
    if (result != CUDA_SUCCESS) source.mem_pool->remove(request.bytes);
  }
  if (result != CUDA_SUCCESS) source.cache->drop(block);
  return result;
}

// `hit` is 0 after a miss, and else a block that is not counted yet.
[[gnu::noinline]] CUresult serve_slowly(Runtime& runtime, Source source, CUdeviceptr hit,
                                        const AsyncRequest& request, DriverCall call) {
  InsideHook::defer_cancellation();
  if (source.cache == nullptr) {
    prepare_for_swap(runtime);
    source = find_source(runtime, request);
    if (source.cache == nullptr)
      return note_drivers_block(runtime, allocate_async_in_driver(runtime, request, call));
    if (runtime.captures().any()) HBMSHIM_TRY(check_beside_capture(*source.device));
    hit = source.cache->allocate(request.bytes, *source.mem_pool);
  }
  if (hit == 0 && !source.mem_pool->has_room(request.bytes))
    return finish_async(runtime, source.device, request, {CUDA_ERROR_OUT_OF_MEMORY});

  if (hit == 0) hit = source.device->streams().refill(*source.cache, request.bytes, *source.mem_pool);
  Grant grant{CUDA_SUCCESS, Grant::Source::kPool, hit};
  std::optional<driver::ScopedContext> scope;
  if (hit == 0) {
    HBMSHIM_TRY(scope.emplace(source.cache->context().handle()).status());
    grant = find_room(runtime, source, request, call);
  }
  if (grant.source == Grant::Source::kPool) {
    if (const CUresult result = hand_out(runtime, source, request, grant.address); result != CUDA_SUCCESS)
      grant = {result};
    source.device->presence().note_stream_order();
  }
  return finish_async(runtime, source.device, request, grant);
}

}  // namespace

CUresult allocate_async(Runtime& runtime, const AsyncRequest& request, DriverCall call) {
  const Source source = known_source(runtime, request);
  const CUdeviceptr hit =
      source.cache != nullptr ? source.cache->allocate(request.bytes, *source.mem_pool) : 0;
  if (hit == 0 || runtime.settings().zero || runtime.recorder() != nullptr ||
      !source.mem_pool->add(request.bytes)) [[unlikely]]
    return serve_slowly(runtime, source, hit, request, call);
  *request.address = hit;
  source.device->presence().note_stream_order();
  return CUDA_SUCCESS;
}

}  // namespace hbmshim::api
