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

// A thread's own stream is destroyed when the thread ends, and no hook sees that. This has its cache closed
// and its capture forgotten then. False if that time has passed, as in the destructor of a thread_local.
bool watch_own_stream();

// The driver's verdict on cuMemFree of a stream-ordered block, or on cuMemAllocAsync in a stream that is not
// being captured, while a capture is open.
CUresult check_beside_capture(const DeviceMemory& device);

// Asks the driver about the stream, which must not be in a capture: cuStreamGetFlags would invalidate that.
CUresult describe_stream(Runtime& runtime, CUstream stream, StreamCache::Binding& binding);
// The stream's own cache on `device`, whose pool is open. Null if it cannot have one there.
StreamCache* open_cache(Runtime& runtime, DeviceMemory& device, const StreamCache::Binding& binding);

CUresult destroy_stream(Runtime& runtime, CUstream stream, DriverCall call);

// After an event record or a free of the driver's. It touches no memory, but later work may follow from it.
inline void note_operation(CUstream stream) {
  driver::Submissions::note();
  streams::DefaultStreams::note_work(stream);
}

// For StreamCache::is_any_due, before a submission.
void fence_due_caches(Runtime& runtime, CUstream stream);

// `bytes` of the streams' memory have gone back to the device's pool, or will once a fence has passed.
inline void note_released(DeviceMemory& device, std::uint64_t bytes) {
  device.presence().note(memory::Presence::Change::kOrderedFree, bytes);
}

}  // namespace hbmshim::api
