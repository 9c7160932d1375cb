#include "shim/streams/directory.h"

namespace hbmshim::streams {

[[gnu::noinline]] StreamCache* Directory::look_up(const Stream& stream) {
  if (is_empty()) return nullptr;
  const std::lock_guard lock(mutex_);
  const auto known = caches_.find(stream);
  if (known == caches_.end()) return nullptr;
  recent_[place_of(stream)] = {stream, generation_, known->second};
  return known->second;
}

StreamCache* Directory::open(StreamMemory& memory, pool::Pool& pool, const StreamCache::Binding& binding) {
  const std::lock_guard lock(mutex_);
  if (const auto known = caches_.find(binding.stream); known != caches_.end()) {
    if (known->second->is_of(*binding.context)) return known->second;
    // The handle was that of a stream whose context is being destroyed.
    caches_.erase(known);
    ++generation_;
  }
  if (!memory.has_room_for_cache()) return nullptr;
  is_empty_ = false;
  return caches_.emplace(binding.stream, &memory.open(pool, binding)).first->second;
}

StreamCache& Directory::open_unlisted(StreamMemory& memory, pool::Pool& pool,
                                      const StreamCache::Binding& binding) {
  const std::lock_guard lock(mutex_);
  return memory.open(pool, binding);
}

void Directory::close(CUstream handle) {
  if (is_empty() || Stream::is_default(handle)) return;
  std::unique_lock lock(mutex_);
  const auto entry = caches_.extract(Stream{handle});
  if (!entry) return;
  ++generation_;
  lock.unlock();
  entry.mapped()->close();
}

void Directory::thread_ends() {
  const auto is_own = [](const Stream& stream, StreamCache& /*cache*/) {
    return stream.handle == CU_STREAM_PER_THREAD && stream.thread == thread_number();
  };
  for (StreamCache* cache : remove_if(is_own)) cache->close();
}

void Directory::context_ended(const work::Context& ended) {
  remove_if([&](const Stream& /*stream*/, StreamCache& cache) { return cache.is_of(ended); });
}

std::vector<StreamCache*> Directory::remove_if(FunctionRef<bool(const Stream&, StreamCache&)> matches) {
  std::vector<StreamCache*> removed;
  const std::lock_guard lock(mutex_);
  std::erase_if(caches_, [&](const auto& entry) {
    return matches(entry.first, *entry.second) && removed.emplace_back(entry.second) != nullptr;
  });
  ++generation_;
  return removed;
}

}  // namespace hbmshim::streams
