// The frees of blocks that a stream's cache has served.
#pragma once

#include "shim/api/stream_caches.h"

namespace hbmshim::api {

// cuMemFreeAsync of a block that this stream has allocated. False if it takes more than that.
[[gnu::always_inline]] inline bool free_in_own_cache(Runtime& runtime, CUdeviceptr address, CUstream stream) {
  StreamCache* cache = ready_cache(runtime, stream);
  if (cache == nullptr || cache->needs_barrier()) return false;
  const StreamCache::Freed freed = cache->free(address);
  if (freed.owner == nullptr) return false;
  freed.owner->remove(freed.bytes);
  runtime.device_of(cache->context()).presence().note_stream_order();
  return true;
}

// These two are for any address of a pool at which its heap has no block.
CUresult free_in_stream_order(Runtime& runtime, CUdeviceptr address, CUstream stream, DriverCallAt call);
// cuMemFree, which does not wait for such a block.
CUresult free_stream_ordered(Runtime& runtime, CUdeviceptr address, DriverCallAt call);

}  // namespace hbmshim::api
