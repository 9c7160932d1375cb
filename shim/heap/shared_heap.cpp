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
  for (std::uint32_t slots = in_use_; slots != 0; slots &= slots - 1) {
    ThreadCache& cache = caches_[std::countr_zero(slots)];
    const std::lock_guard lock(cache.lock);
    for (Entry& entry : cache.entries) flush(entry);
    served += std::exchange(cache.allocations, 0);
  }
  in_use_.store(0, std::memory_order_relaxed);
  heap_.count_allocations(served);
  return served;
}

bool SharedHeap::allocate_in(ThreadCache& cache, std::uint64_t bytes, void* owner, std::uint64_t& offset) {
  const std::uint64_t rounded = rounded_size(bytes);
  const std::lock_guard lock(cache.lock);
  if (cache.next_id == cache.end_id) return false;
  for (Entry& entry : cache.entries) {
    if (entry.rounded != rounded || entry.use != Use::kFree) continue;
    entry.use = Use::kLive;
    entry.block = {entry.block.offset, bytes, cache.next_id++, owner, entry.block.span};
    ++cache.allocations;
    offset = entry.block.offset;
    return true;
  }
  return false;
}

void SharedHeap::retire_in(ThreadCache& cache, std::uint64_t offset, std::optional<Block>& block) {
  const std::lock_guard lock(cache.lock);
  for (Entry& entry : cache.entries) {
    if (entry.use != Use::kLive || entry.block.offset != offset) continue;
    entry.use = Use::kRetired;
    block.emplace(entry.block);
    return;
  }
}

bool SharedHeap::release_in(ThreadCache& cache, const Block& block) {
  const std::lock_guard lock(cache.lock);
  for (Entry& entry : cache.entries) {
    if (entry.use == Use::kFree || entry.block.id != block.id) continue;
    entry.use = Use::kFree;
    return true;
  }
  return false;
}

[[gnu::noinline]] bool SharedHeap::allocate_in_heap(std::size_t slot, std::uint64_t bytes, void* owner,
                                                    std::uint64_t& offset) {
  const std::lock_guard lock(lock_);
  if (std::exchange(last_slot_, slot) != slot) ++turns_;
  flush_unless_crowded();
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

[[gnu::noinline]] void SharedHeap::release_in_heap(std::size_t slot, const Block& block) {
  const std::lock_guard lock(lock_);
  flush_unless_crowded();
  if (std::exchange(last_released_, block.offset) != block.offset && !is_crowded())
    return heap_.release(block);
  if (!heap_.knows(block)) flush_around(block.offset);
  if (!cache_block(slot, block)) heap_.release(block);
}

bool SharedHeap::cache_block(std::size_t slot, const Block& block) {
  ThreadCache& cache = caches_[slot];
  const std::lock_guard lock(cache.lock);
  if (!heap_.cache_block(block)) return false;
  auto* entry = std::ranges::find(cache.entries, 0U, &Entry::rounded);
  if (entry == cache.entries.end()) entry = &cache.entries[cache.next_evicted++ % cache.entries.size()];
  flush(*entry);
  *entry = {block, rounded_size(block.bytes)};
  if (cache.next_id == cache.end_id) {
    cache.next_id = heap_.take_ids(kIdsAtOnce);
    cache.end_id = cache.next_id + kIdsAtOnce;
  }
  if (!has_blocks(slot)) in_use_.store(in_use_ | 1U << slot, std::memory_order_relaxed);
  return true;
}

bool SharedHeap::flush_around(std::uint64_t offset) {
  for (std::uint32_t slots = in_use_; slots != 0; slots &= slots - 1) {
    ThreadCache& cache = caches_[std::countr_zero(slots)];
    const std::lock_guard lock(cache.lock);
    for (Entry& entry : cache.entries) {
      if (offset - entry.block.offset >= entry.rounded) continue;
      flush(entry);
      return true;
    }
  }
  return false;
}

void SharedHeap::flush(Entry& entry) {
  if (entry.rounded != 0) heap_.take_back(entry.block, entry.use);
  entry = {};
}

}  // namespace hbmshim::heap
