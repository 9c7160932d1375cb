// A heap for any number of threads, which allocate and free side by side.
#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <utility>

#include "shim/heap/thread_cache.h"

namespace hbmshim::heap {

// The heap may pass a released block to its thread's cache, which hands it out again under a lock of its own.
// Whatever needs the heap's view of a cached block flushes it first. The heap's lock comes before a cache's.
//
// While several threads are allocating, every block is cached, small ones padded to their class until the
// next flush, and Usage::peak_live misses what thread caches did between two flushes. Otherwise only a block
// that is released twice running is, until the heap is next asked for anything, so that placement and figures
// are exactly the heap's.
class SharedHeap {
 public:
  explicit SharedHeap(const Geometry& geometry) : heap_(geometry) {}

  // For everything but the five calls below. lock() flushes all thread caches.
  void lock();
  void unlock() { lock_.unlock(); }
  Heap& while_locked() { return heap_; }

  // See Heap.
  [[gnu::always_inline]] std::optional<std::uint64_t> allocate(std::uint64_t bytes, void* owner) {
    const std::size_t shard = thread_shard();
    std::uint64_t offset = 0;
    const bool is_found =
        (has_blocks(shard) && owner != &loan_owner && caches_[shard].allocate(bytes, owner, offset)) ||
        allocate_in_heap(shard, bytes, owner, offset);
    return is_found ? std::optional(offset) : std::nullopt;
  }

  void take_back_loan(Range pages) {
    const std::lock_guard lock(lock_);
    heap_.take_back_loan(pages);
  }

  std::optional<Block> find(std::uint64_t offset) {
    const std::lock_guard lock(lock_);
    const auto block = heap_.find(offset);
    return block || !flush_around(offset) ? block : heap_.find(offset);
  }

  [[gnu::always_inline]] std::optional<Block> retire(std::uint64_t offset) {
    std::optional<Block> block;
    if (const std::size_t shard = thread_shard(); has_blocks(shard)) caches_[shard].retire(offset, block);
    if (!block) retire_in_heap(offset, block);
    return block;
  }

  [[gnu::always_inline]] void release(const Block& block) {
    const std::size_t shard = thread_shard();
    if (!has_blocks(shard) || !caches_[shard].release(block)) release_in_heap(shard, block);
  }

 private:
  // This many changes of the allocating thread between two full flushes. PyTorch makes two in a step.
  static constexpr unsigned kCrowdedTurns = 16;

  [[nodiscard]] bool is_crowded() const { return turns_ >= kCrowdedTurns; }
  // Only a hint without the heap's lock, which every miss goes on to take.
  [[nodiscard]] bool has_blocks(std::size_t shard) const {
    return (in_use_.load(std::memory_order_relaxed) >> shard & 1) != 0;
  }

  bool allocate_in_heap(std::size_t shard, std::uint64_t bytes, void* owner, std::uint64_t& offset);
  void retire_in_heap(std::uint64_t offset, std::optional<Block>& block);
  void release_in_heap(std::size_t shard, const Block& block);

  // The heap's lock is held for the rest.
  void flush_unless_crowded() {
    if (in_use_.load(std::memory_order_relaxed) != 0 && !is_crowded()) flush_all();
  }
  // Returns how many allocations the thread caches have served.
  std::uint64_t flush_all();
  bool cache_block(std::size_t shard, const Block& block, Use use);
  bool flush_around(std::uint64_t offset);

  alignas(kApart) std::atomic<std::uint32_t> in_use_ = 0;  // a bit for each cache that may have blocks
  static_assert(kThreadShards <= 32);

  alignas(kApart) Ranked<Rank::kHeap, SpinLock> lock_;
  std::size_t last_shard_ = 0;
  std::uint64_t turns_ = 0;
  std::uint64_t last_released_ = 0;
  Heap heap_;
  std::array<ThreadCache, kThreadShards> caches_;
};

}  // namespace hbmshim::heap
