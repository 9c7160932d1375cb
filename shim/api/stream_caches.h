// Finds, opens and closes the caches of the program's streams. A `stream` is never 0.
#pragma once

#include "shim/api/call.h"

namespace hbmshim::api {

using streams::StreamCache;

// The stream's cache, if it has one and the call needs no verdict of the driver's.
[[gnu::always_inline]] inline StreamCache* ready_cache(Runtime& runtime, CUstream stream) {
  if (runtime.stream_caches().is_empty() || runtime.captures().any()) return nullptr;
  StreamCache* cache = runtime.stream_caches().find(streams::Stream::of(stream));
  return cache != nullptr && cache->context().can_use_pool() ? cache : nullptr;
}

// Asks the driver about the stream.
CUresult describe_stream(Runtime& runtime, CUstream stream, StreamCache::Binding& binding);
// The stream's own cache on `device`, whose pool is open. Null if it cannot have one there.
StreamCache* open_cache(Runtime& runtime, DeviceMemory& device, const StreamCache::Binding& binding);

CUresult destroy_stream(Runtime& runtime, CUstream stream, DriverCall call);

// For StreamCache::is_any_due, before a submission.
void fence_due_caches(Runtime& runtime);

// `bytes` of the streams' memory have gone back to the device's pool.
inline void note_released(DeviceMemory& device, std::uint64_t bytes) {
  device.presence().note(memory::Presence::Change::kFree, bytes);
}

}  // namespace hbmshim::api
