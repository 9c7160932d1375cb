// The handlers of stream-ordered memory, and of the streams, events and waits that its reuse depends on.
#pragma once

#include "hooks/handlers/pool.h"
#include "shim/api/memory_pools.h"
#include "shim/api/stream_caches.h"
#include "shim/api/stream_ordered.h"
#include "shim/api/waits.h"

namespace hbmshim::hooks::handlers {

CUresult allocate_async(Runtime& runtime, const auto& real, CUdeviceptr* address, size_t bytes,
                        CUstream stream) {
  return api::allocate_async(runtime, {address, bytes, nullptr, real.resolve_stream(stream)},
                             [&] { return real(address, bytes, stream); });
}

CUresult allocate_from_pool(Runtime& runtime, const auto& real, CUdeviceptr* address, size_t bytes,
                            CUmemoryPool pool, CUstream stream) {
  const auto call = [&] { return real(address, bytes, pool, stream); };
  return pool != nullptr
             ? api::allocate_async(runtime, {address, bytes, pool, real.resolve_stream(stream)}, call)
             : call();
}

CUresult free_async(Runtime& runtime, const auto& real, CUdeviceptr address, CUstream stream) {
  return api::free_async(runtime, address, real.resolve_stream(stream),
                         [&](CUdeviceptr at) { return real(at, stream); });
}

CUresult create_memory_pool(Runtime& runtime, const auto& real, CUmemoryPool* pool,
                            const CUmemPoolProps* properties) {
  return api::create_memory_pool(runtime, pool, properties, [&] { return real(pool, properties); });
}

CUresult destroy_memory_pool(Runtime& runtime, const auto& real, CUmemoryPool pool) {
  return api::destroy_memory_pool(runtime, pool, [&] { return real(pool); });
}

CUresult set_current_pool(Runtime& runtime, const auto& real, auto... args) {
  return api::set_current_pool(runtime, [&] { return real(args...); });
}

CUresult get_pool_attribute(Runtime& runtime, const auto& real, CUmemoryPool pool,
                            CUmemPool_attribute attribute, void* value) {
  return api::get_pool_attribute(runtime, pool, attribute, value,
                                 [&] { return real(pool, attribute, value); });
}

CUresult set_pool_attribute(Runtime& runtime, const auto& real, CUmemoryPool pool,
                            CUmemPool_attribute attribute, void* value) {
  return api::set_pool_attribute(runtime, pool, attribute, [&] { return real(pool, attribute, value); });
}

CUresult set_pool_access(Runtime& runtime, const auto& real, CUmemoryPool pool, auto... rest) {
  return api::set_pool_access(runtime, pool, [&] { return real(pool, rest...); });
}

CUresult trim_memory_pool(Runtime& runtime, const auto& real, CUmemoryPool pool, size_t keep) {
  return api::trim_memory_pool(runtime, pool, keep, [&] { return real(pool, keep); });
}

CUresult trim_graph_memory(Runtime& runtime, const auto& real, CUdevice device) {
  return api::trim_driver_pools(runtime, [&] { return real(device); });
}

CUresult create_stream(Runtime& runtime, const auto& real, CUstream* stream, unsigned flags, auto... rest) {
  if ((flags & CU_STREAM_NON_BLOCKING) == 0) streams::DefaultStreams::note_blocking();
  return retry(runtime, real, stream, flags, rest...);
}

CUresult destroy_stream(Runtime& runtime, const auto& real, CUstream stream) {
  return api::destroy_stream(runtime, stream, [&] { return real(stream); });
}

CUresult wait_for_context(Runtime& runtime, const auto& real, auto... context) {
  return api::wait_for_context(runtime, CUcontext{context...}, [&] { return real(context...); });
}

CUresult wait_for_stream(Runtime& runtime, const auto& real, CUstream stream) {
  return api::wait_for_stream(runtime, real.resolve_stream(stream), [&] { return real(stream); });
}

CUresult wait_for_event(Runtime& runtime, const auto& real, CUevent event) {
  return api::wait_for_event(runtime, [&] { return real(event); });
}

// The stream of a call that puts work in one. A form without any means the default stream.
template <typename... Args>
CUstream stream_among(Args... args) {
  CUstream found = nullptr;
  const auto look_at = [&]<typename Argument>(Argument argument) {
    if constexpr (std::is_same_v<Argument, CUstream>) found = argument;
    if constexpr (std::is_same_v<Argument, const CUlaunchConfig*>)
      found = argument != nullptr ? argument->hStream : nullptr;
  };
  (look_at(args), ...);
  return found;
}

// A program may count on cuMemFree to wait for the event.
CUresult record_event(Runtime& /*runtime*/, const auto& real, auto... args) {
  const CUresult result = real(args...);
  api::note_operation(real.resolve_stream(stream_among(args...)));
  return result;
}

CUresult make_context_wait(Runtime& /*runtime*/, const auto& real, auto... args) {
  const CUresult result = real(args...);
  streams::DefaultStreams::note_context_wait();
  return result;
}

// Around the handler of every call that puts work in a stream.
[[gnu::always_inline]] inline CUresult submit(Runtime& runtime, CUstream stream, const auto& handle) {
  if (streams::StreamCache::is_any_due()) [[unlikely]]
    api::fence_due_caches(runtime, stream);
  const CUresult result = handle();
  streams::DefaultStreams::note_work(stream);
  return result;
}

}  // namespace hbmshim::hooks::handlers
