// The stream-ordered memory of one device: the caches of its streams, their Commons, and the pools' figures.
#pragma once

#include "shim/streams/mem_pools.h"
#include "shim/streams/stream_cache.h"

namespace hbmshim::streams {

// All of it is pages that the device's pool has lent. Thread-safe.
class StreamMemory {
 public:
  StreamMemory(CUdevice device, int device_count, work::Captures& captures)
      : mem_pools_(device, device_count), captures_(captures) {}

  MemPools& mem_pools() { return mem_pools_; }
  bool is_in_use() const { return !caches_.empty(); }

  // One thread at a time, and always with the same pool.
  StreamCache& open(pool::Pool& pool, const StreamCache::Binding& binding);
  // Each takes about 70 KiB of host memory, for good.
  bool has_room_for_cache() const;
  void context_ended(const work::Context& ended);

  // After a miss in `cache`. Each gives a block, or 0.
  // From what is free already, or mapped.
  CUdeviceptr refill(StreamCache& cache, std::uint64_t bytes, MemPool& owner);
  // From a loan of loan_size(bytes) at `address`.
  CUdeviceptr refill_from(CUdeviceptr address, StreamCache& cache, std::uint64_t bytes, MemPool& owner);
  // From a free that is pending in any stream, for which the cache's stream then waits.
  CUdeviceptr refill_in_order(StreamCache& cache, std::uint64_t bytes, MemPool& owner);
  static std::uint64_t loan_size(std::uint64_t bytes) { return round_up(bytes, heap::kPage); }

  struct Found {
    StreamCache* holder;
    heap::Block block;
  };
  // The live block around an address of the pool.
  std::optional<Found> find(CUdeviceptr address);
  // cuMemFreeAsync on the stream of `cache`. False if no block starts there.
  bool free_in(StreamCache& cache, StreamCache& holder, CUdeviceptr address);

  // These return how many bytes have gone back to the pool.
  // cuMemFree. Nothing if no block starts there.
  std::optional<std::uint64_t> drop(StreamCache& holder, CUdeviceptr address);
  // The program has waited for a stream, a context, or an event: pools shrink to their release thresholds.
  std::uint64_t stream_waited(StreamCache& cache);
  std::uint64_t context_waited(const work::Context& context);
  std::uint64_t event_waited();
  // cuMemPoolTrimTo.
  std::uint64_t trim(MemPool& mem_pool, std::uint64_t keep);

  // Before the pool grows: the caches give up what they can. `asking` is the one that it grows for, if any.
  void recall(const StreamCache* asking = nullptr);
  // The same, but it all stays lent.
  void recall_all();
  // Memory is short, so the pools keep nothing reserved that they do not use.
  void give_up_reserves();
  // Releases what is behind fences that have passed. The Commons keeps what the pools have reserved.
  std::uint64_t reap();
  // Recalls caches if they hold much more than the pools have reserved, as after a peak in each of them.
  enum class Which : std::uint8_t { kAll, kResting };
  void recall_surplus(Which which);
  void fence_due(CUstream stream);

  std::size_t waiting(Clock::time_point after, work::Moment before) const;
  // What the pools have reserved beyond the memory that is lent.
  std::uint64_t reserved_in_pool() const;
  void count(heap::Usage& usage) const;

 private:
  std::uint64_t unwaited() const;
  std::uint64_t shrink_to_thresholds();
  std::uint64_t release_waited(std::uint64_t shrunk);
  void reap_fences();

  MemPools mem_pools_;
  work::Captures& captures_;
  std::atomic<pool::Pool*> pool_ = nullptr;
  Chain<StreamCache> caches_;
  Commons commons_;
  std::atomic<std::size_t> cache_count_ = 0;
  std::array<std::atomic<StreamCache*>, 4096> holders_{};  // by page, where find() last had success
  std::atomic<bool> has_received_ = false;
};

}  // namespace hbmshim::streams
