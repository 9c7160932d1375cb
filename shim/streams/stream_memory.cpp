#include "shim/streams/stream_memory.h"

namespace hbmshim::streams {
namespace {

// A stream that frees other streams' blocks, and allocates none, would otherwise keep them all.
constexpr std::uint64_t kMostReceived = 32 * kMiB;

constexpr std::size_t kMostCaches = 1024;

// Block ids are CU_POINTER_ATTRIBUTE_BUFFER_IDs as they stand: the top bit, the cache's number, and a count.
std::uint64_t first_id_of_new_cache() {
  static constinit std::atomic<std::uint64_t> caches = 0;
  return std::uint64_t{1} << 63 | caches++ << 48;
}

}  // namespace

StreamCache& StreamMemory::open(pool::Pool& pool, const StreamCache::Binding& binding) {
  pool_ = &pool;
  for (StreamCache& cache : caches_) {
    if (cache.is_closed() && cache.open(binding)) return cache;
  }
  ++cache_count_;
  StreamCache& cache = caches_.add(pool, commons_, captures_, first_id_of_new_cache());
  cache.open(binding);
  return cache;
}

bool StreamMemory::has_room_for_cache() const {
  if (cache_count_ < kMostCaches) return true;
  for (StreamCache& cache : caches_) {
    if (cache.is_closed() && !cache.has_fences()) return true;
  }
  return false;
}

void StreamMemory::context_ended(const work::Context& ended) {
  for (StreamCache& cache : caches_) cache.context_ended(ended);
  shrink_to_thresholds();
}

CUdeviceptr StreamMemory::refill(StreamCache& cache, std::uint64_t bytes, MemPool& owner) {
  const std::uint32_t grains = heap::grains_in(bytes);
  // Before the Commons is empty, so that these fences have passed by then.
  if (has_received_.load(std::memory_order_relaxed) && has_received_.exchange(false)) {
    for (StreamCache& other : caches_) {
      if (&other != &cache && other.figures().received >= kMostReceived) other.recall();
    }
  }
  heap::Range range = commons_.take(grains);
  if (range.size == 0) range = cache.take_fenced(cache, grains, false);
  if (range.size == 0) {
    reap_fences();
    range = commons_.take(grains);
  }
  if (range.size > 0) return cache.allocate_in(range, false, bytes, owner);
  const CUdeviceptr loan = pool_.load()->allocate(loan_size(bytes), &heap::loan_owner);
  return loan != 0 ? refill_from(loan, cache, bytes, owner) : 0;
}

CUdeviceptr StreamMemory::refill_from(CUdeviceptr address, StreamCache& cache, std::uint64_t bytes,
                                      MemPool& owner) {
  const pool::Pool& pool = *pool_;
  const heap::Range range{heap::grains_in(address - pool.backing().base()),
                          heap::grains_in(loan_size(bytes))};
  const CUdeviceptr block = cache.allocate_in(commons_.extend(range), false, bytes, owner);
  pool.usage();  // which notes a new peak
  return block;
}

CUdeviceptr StreamMemory::refill_in_order(StreamCache& cache, std::uint64_t bytes, MemPool& owner) {
  if (const CUdeviceptr block = cache.allocate(bytes, owner)) return block;
  heap::Range range = commons_.take(heap::grains_in(bytes));
  if (range.size > 0) return cache.allocate_in(range, false, bytes, owner);
  for (StreamCache& holder : caches_) {
    range = cache.take_fenced(holder, heap::grains_in(bytes), true);
    if (range.size > 0) return cache.allocate_in(range, true, bytes, owner);
  }
  return 0;
}

std::optional<StreamMemory::Found> StreamMemory::find(CUdeviceptr address) {
  std::atomic<StreamCache*>& hint = holders_[address / heap::kPage % holders_.size()];
  StreamCache* const likely = hint.load(std::memory_order_acquire);
  if (const auto block = likely != nullptr ? likely->find(address) : std::nullopt)
    return Found{likely, *block};
  for (StreamCache& cache : caches_) {
    const auto block = &cache != likely ? cache.find(address) : std::nullopt;
    if (!block) continue;
    hint = &cache;
    return Found{&cache, *block};
  }
  return std::nullopt;
}

bool StreamMemory::free_in(StreamCache& cache, StreamCache& holder, CUdeviceptr address) {
  const StreamCache::Freed freed = cache.free_from(holder, address);
  if (freed.owner == nullptr) return false;
  freed.owner->remove(freed.bytes);
  if (cache.figures().received >= kMostReceived) has_received_ = true;
  return true;
}

std::optional<std::uint64_t> StreamMemory::drop(StreamCache& holder, CUdeviceptr address) {
  const StreamCache::Freed freed = holder.drop(address);
  if (freed.owner == nullptr) return std::nullopt;
  freed.owner->remove(freed.bytes);
  if (holder.is_closed()) holder.recall();
  const std::uint64_t shrunk = freed.owner->shrink(freed.owner->threshold(), unwaited());
  return shrunk > 0 ? release_waited(shrunk) : 0;
}

std::uint64_t StreamMemory::stream_waited(StreamCache& cache) {
  return cache.forget_unwaited() ? shrink_to_thresholds() : 0;
}

std::uint64_t StreamMemory::context_waited(const work::Context& context) {
  bool covers_a_free = false;
  for (StreamCache& cache : caches_) covers_a_free |= cache.is_of(context) && cache.forget_unwaited();
  return covers_a_free ? shrink_to_thresholds() : 0;
}

// Nothing tells which streams the event follows, so they are asked, if that can change anything.
std::uint64_t StreamMemory::event_waited() {
  bool may_shrink = false;
  for (MemPool& mem_pool : mem_pools_.all()) may_shrink |= mem_pool.is_above_threshold();
  if (!may_shrink) return 0;
  bool covers_a_free = false;
  for (StreamCache& cache : caches_)
    covers_a_free |= cache.figures().unwaited > 0 && cache.is_done() && cache.forget_unwaited();
  return covers_a_free ? shrink_to_thresholds() : 0;
}

std::uint64_t StreamMemory::trim(MemPool& mem_pool, std::uint64_t keep) {
  return release_waited(mem_pool.shrink(keep, unwaited()));
}

std::uint64_t StreamMemory::unwaited() const {
  std::uint64_t bytes = 0;
  for (StreamCache& cache : caches_) bytes += cache.figures().unwaited;
  return bytes;
}

std::uint64_t StreamMemory::shrink_to_thresholds() {
  std::uint64_t shrunk = 0;
  for (MemPool& mem_pool : mem_pools_.all()) {
    if (mem_pool.is_above_threshold()) shrunk += mem_pool.shrink(mem_pool.threshold(), unwaited());
  }
  return shrunk > 0 ? release_waited(shrunk) : 0;
}

// The keeper may have seen the pools shrink, and be releasing the same memory. It must be back in the pool,
// and reported, by the time that the program's call returns. So the caches that look empty are recalled too.
std::uint64_t StreamMemory::release_waited(std::uint64_t shrunk) {
  if (!is_in_use()) return 0;
  for (StreamCache& cache : caches_) {
    const StreamCache::Figures figures = cache.figures();
    if (figures.free > figures.unwaited || figures.unwaited == 0) cache.recall();
  }
  reap_fences();
  return std::max(shrunk, commons_.repay(*pool_, mem_pools_.spare()));
}

void StreamMemory::recall(const StreamCache* asking) {
  if (!is_in_use()) return;
  // Growth can use whole chunks wherever they lie.
  const std::uint32_t chunk = heap::grains_in(pool_.load()->geometry().chunk_bytes);
  for (StreamCache& cache : caches_) {
    if (&cache == asking) {
      cache.repay_spare_pages(chunk);
      continue;
    }
    if (cache.figures().free > 0) cache.is_done();  // which may spare the recall its fence
    cache.recall();  // also of one that seems empty, as repay_spare_pages may be holding its pages
    cache.reap();
  }
  commons_.repay(*pool_, 0, asking != nullptr ? chunk : heap::kPageGrains);
}

void StreamMemory::recall_all() {
  for (StreamCache& cache : caches_) cache.recall();
}

void StreamMemory::give_up_reserves() {
  for (MemPool& mem_pool : mem_pools_.all()) mem_pool.shrink(0, 0);
  recall();
}

std::uint64_t StreamMemory::reap() {
  if (!is_in_use()) return 0;
  reap_fences();
  // Also if it looks empty: the keeper may be between taking pages out and giving them to the pool.
  return commons_.repay(*pool_, mem_pools_.spare());
}

void StreamMemory::reap_fences() {
  for (StreamCache& cache : caches_) cache.reap();
}

void StreamMemory::recall_surplus(Which which) {
  if (!is_in_use()) return;
  heap::Usage usage;
  count(usage);
  // The gaps between live blocks are no surplus.
  const bool has_surplus = usage.cached > mem_pools_.spare() + std::max(kMostReceived, usage.live / 8);
  for (StreamCache& cache : caches_) {
    const bool is_chosen = which == Which::kAll || cache.has_rested();
    if ((has_surplus && is_chosen) || cache.is_closed()) cache.recall();
  }
}

void StreamMemory::fence_due(CUstream stream) {
  for (StreamCache& cache : caches_) cache.fence_if_due(stream);
}

std::size_t StreamMemory::waiting(Clock::time_point after, work::Moment before) const {
  std::size_t fences = 0;
  for (StreamCache& cache : caches_) fences += cache.waiting(after, before);
  return fences;
}

std::uint64_t StreamMemory::reserved_in_pool() const {
  heap::Usage usage;
  count(usage);
  return saturating_sub(mem_pools_.spare(), usage.cached);
}

void StreamMemory::count(heap::Usage& usage) const {
  for (StreamCache& cache : caches_) {
    const StreamCache::Figures figures = cache.figures();
    usage.live += figures.live;
    usage.cached += figures.free;
    usage.allocations += figures.allocations;
  }
  usage.cached += commons_.bytes();
}

}  // namespace hbmshim::streams
