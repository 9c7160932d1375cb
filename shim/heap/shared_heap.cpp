#include "shim/heap/shared_heap.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace hbmshim::heap {

void SharedHeap::lock() {
  lock_.lock();
  const bool caches_were_busy = flush_all() > kCrowdedTurns;
  turns_ = is_crowded() && caches_were_busy ? kCrowdedTurns : 0;
}

std::uint64_t SharedHeap::flush_all() {
  std::uint64_t served = 0;
  for (std::uint32_t shards = in_use_; shards != 0; shards &= shards - 1)
    served += caches_[std::countr_zero(shards)].flush_all(heap_);
  in_use_.store(0, std::memory_order_relaxed);
  heap_.count_allocations(served);
  return served;
}

[[gnu::noinline]] bool SharedHeap::allocate_in_heap(std::size_t shard, std::uint64_t bytes, void* owner,
                                                    std::uint64_t& offset) {
  const std::lock_guard lock(lock_);
  if (std::exchange(last_shard_, shard) != shard) ++turns_;
  flush_unless_crowded();
  if (is_crowded() && owner != &loan_owner && !caches_[shard].is_full()) {
    if (const auto padded = heap_.allocate(ThreadCache::padded_size(bytes), owner)) {
      Block block = *heap_.find(*padded);
      block.bytes = bytes;
      offset = *padded;
      return cache_block(shard, block, Use::kLive);
    }
  }
  const auto found = heap_.allocate(bytes, owner);
  offset = found.value_or(0);
  return found.has_value();
}

[[gnu::noinline]] void SharedHeap::retire_in_heap(std::uint64_t offset, std::optional<Block>& block) {
  const std::lock_guard lock(lock_);
  flush_unless_crowded();
  block = heap_.retire(offset);
  if (!block && flush_around(offset)) block = heap_.retire(offset);
}

[[gnu::noinline]] void SharedHeap::release_in_heap(std::size_t shard, const Block& block) {
  const std::lock_guard lock(lock_);
  flush_unless_crowded();
  if (std::exchange(last_released_, block.offset) != block.offset && !is_crowded())
    return heap_.release(block);
  if (!heap_.knows(block)) flush_around(block.offset);
  if (caches_[shard].is_full() || !cache_block(shard, block, Use::kFree)) heap_.release(block);
}

bool SharedHeap::cache_block(std::size_t shard, const Block& block, Use use) {
  const auto first_tag = static_cast<std::uint32_t>(shard * ThreadCache::kCapacity);
  if (!caches_[shard].add(heap_, block, use, is_crowded(), first_tag)) return false;
  if (!has_blocks(shard)) in_use_.store(in_use_ | 1U << shard, std::memory_order_relaxed);
  return true;
}

bool SharedHeap::flush_around(std::uint64_t offset) {
  const auto tag = in_use_ != 0 ? heap_.tag_around(offset) : std::nullopt;
  if (tag) caches_[*tag / ThreadCache::kCapacity].flush(heap_, *tag % ThreadCache::kCapacity);
  return tag.has_value();
}

}  // namespace hbmshim::heap
