// From a stream to its cache.
#pragma once

#include <bit>
#include <map>

#include "shim/streams/stream_memory.h"

namespace hbmshim::streams {

// One for the process. A stream has a cache on the device that it belongs to. Thread-safe.
class Directory {
 public:
  bool is_empty() const { return is_empty_.load(std::memory_order_relaxed); }

  // Null if it has none.
  StreamCache* find(const Stream& stream) {
    const Lookup& recent = recent_[place_of(stream)];
    if (recent.stream == stream && recent.generation == generation_.load(std::memory_order_acquire))
      return recent.cache;
    return look_up(stream);
  }
  // Null if there are too many, and the driver has to serve the stream.
  StreamCache* open(StreamMemory& memory, pool::Pool& pool, const StreamCache::Binding& binding);
  // One that is not listed, for a single free. The caller closes it.
  StreamCache& open_unlisted(StreamMemory& memory, pool::Pool& pool, const StreamCache::Binding& binding);

  // Each comes before the streams go.
  void close(CUstream handle);
  void thread_ends();
  // And this after.
  void context_ended(const work::Context& ended);

 private:
  static constexpr std::size_t kRecent = 8;

  struct Lookup {
    Stream stream;
    std::uint64_t generation;  // 0 matches no generation
    StreamCache* cache;
  };

  static std::size_t place_of(const Stream& stream) {
    return (std::bit_cast<std::uintptr_t>(stream.handle) * 0x9E3779B97F4A7C15ULL) >>
           (64 - std::countr_zero(kRecent));
  }
  StreamCache* look_up(const Stream& stream);
  std::vector<StreamCache*> remove_if(FunctionRef<bool(const Stream&, StreamCache&)> matches);

  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local std::array<Lookup, kRecent>
      recent_{};

  alignas(kApart) std::atomic<std::uint64_t> generation_ = 1;  // goes up whenever a stream is forgotten
  std::atomic<bool> is_empty_ = true;
  alignas(kApart) Ranked<Rank::kStreams> mutex_;
  std::map<Stream, StreamCache*> caches_;
};

}  // namespace hbmshim::streams
