// Blocks that one thread frees and allocates again without the heap's lock.
#pragma once

#include <array>

#include "shim/base/lock_order.h"
#include "shim/base/shard.h"
#include "shim/base/spin_lock.h"
#include "shim/heap/heap.h"

namespace hbmshim::heap {

// To the heap, its blocks are Use::kCached, whether they are live or free. Each call takes the cache's lock.
//
// Results come through references, as copying a std::optional that was just written stalls the processor.
class alignas(kApart) ThreadCache {
 public:
  static constexpr std::uint32_t kCapacity = 256;

  // The largest size of the class of `bytes`: four to each doubling for small blocks, whole pages for others.
  static std::uint64_t padded_size(std::uint64_t bytes) {
    const std::uint64_t rounded = rounded_size(bytes);
    const std::uint64_t step = rounded > kSmallLimit ? 1 : std::bit_floor(rounded) / 4;
    return (rounded + step - 1) & ~(step - 1);
  }

  // See Heap. Each does nothing if the cache has no such block.
  bool allocate(std::uint64_t bytes, void* owner, std::uint64_t& offset);
  void retire(std::uint64_t offset, std::optional<Block>& block);
  bool release(const Block& block);

  // The heap's lock is held for the rest.
  bool is_full() const { return entries_.size() == kCapacity; }
  // Takes over a block that the heap knows, for Heap::cache_block with `first_tag` plus its place. One that
  // `is_loose` serves any request of its class that it can hold, and else only those of its own size.
  bool add(Heap& heap, const Block& block, Use use, bool is_loose, std::uint32_t first_tag);
  // Gives the block at that place back to the heap, unless it is free.
  void flush(Heap& heap, std::uint32_t place);
  // Gives all back, and returns how many allocations it has served since the last time.
  std::uint64_t flush_all(Heap& heap);

 private:
  using Link = std::uint16_t;  // a place plus one
  static constexpr int kListBits = 8;
  static constexpr std::uint64_t kIdsAtOnce = 1 << 16;

  struct Entry {
    Block block;
    std::uint64_t capacity = 0;
    Use use = Use::kFree;  // kCached once it has been flushed
    bool is_loose = false;
    Link next_by_offset = 0;
    Link next_free = 0;
  };

  static std::size_t list_of(std::uint64_t key) { return (key * 0x9E3779B97F4A7C15ULL) >> (64 - kListBits); }
  Link& free_list_of(std::uint64_t bytes) { return free_by_class_[list_of(padded_size(bytes))]; }

  Ranked<Rank::kThreadCache, SpinLock> lock_;
  std::uint64_t next_id_ = 0;
  std::uint64_t end_id_ = 0;
  std::uint64_t allocations_ = 0;
  std::vector<Entry> entries_;
  std::array<Link, 1 << kListBits> by_offset_{};
  std::array<Link, 1 << kListBits> free_by_class_{};
};

}  // namespace hbmshim::heap
