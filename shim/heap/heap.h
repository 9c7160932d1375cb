// The address allocator of one pool: which bytes of the reservation are mapped, and who has them.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "shim/heap/geometry.h"
#include "shim/heap/range_allocator.h"
#include "shim/heap/slabs.h"

namespace hbmshim::heap {

// A copy of what the heap knows of a block. It stays safe to pass back after the block is gone: the id,
// which is never reused, tells.
struct Block {
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;  // as requested
  std::uint64_t id = 0;
  void* owner = nullptr;
  SpanId span = kNoSpan;
  Pins pins = 0;
};

struct Usage {
  std::uint64_t mapped = 0;
  std::uint64_t live = 0;    // rounded; without retired blocks
  std::uint64_t idle = 0;    // in chunks without any block
  std::uint64_t holes = 0;   // the other free pages
  std::uint64_t scraps = 0;  // free, but in pages that have small blocks
  std::uint64_t cached = 0;  // free, but in pages that are lent; the heap alone does not know it
  std::uint64_t peak_live = 0;
  std::uint64_t peak_mapped = 0;
  std::uint64_t allocations = 0;
  std::uint64_t last_id = 0;
};

// The owner of whole pages that are lent to Arenas, and so are no block.
inline char loan_owner;

// Offsets are bytes from the start of the reservation. Calls on one block take constant time. Not
// thread-safe.
class Heap {
 public:
  explicit Heap(const Geometry& geometry);
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;

  // The offset of a new block of 1 to card_bytes bytes, if a mapped range fits. `exhaustive` trades constant
  // time for missing no range.
  std::optional<std::uint64_t> allocate(std::uint64_t bytes, void* owner, bool exhaustive = false);

  // Pages that were allocated for &loan_owner, in any parts.
  void take_back_loan(Range pages) { pages_.release_range(pages); }

  // A new block that is exactly one idle chunk, if there is one.
  std::optional<Block> allocate_chunk(void* owner);

  // The live block whose requested bytes include `offset`.
  std::optional<Block> find(std::uint64_t offset) const;

  // A free has two steps. After retire, the block that started at `offset` is no longer live, and its bytes
  // are not yet handed out. Then either release or revive follows.
  std::optional<Block> retire(std::uint64_t offset);
  void release(const Block& block);
  void revive(const Block& block);

  // Changes the live block around `offset`, and returns it.
  std::optional<Block> set_pin(std::uint64_t offset, Pin pin, bool on);
  void release_all_of(const void* owner);

  // For SharedHeap. cache_block() stands for release(), and returns the size of the block's span, or 0 where
  // that would do nothing. The bytes are then no block's and not free, until take_back() says what has become
  // of them; the block may have become smaller.
  bool knows(const Block& block) { return span_of(block) != nullptr; }
  std::uint64_t cache_block(const Block& block, std::uint32_t tag);
  std::optional<std::uint32_t> tag_around(std::uint64_t offset) const;
  void take_back(const Block& block, Use use);
  // The first of `count` ids that the heap will not use.
  std::uint64_t take_ids(std::uint64_t count) { return (usage_.last_id += count) - count + 1; }
  void count_allocations(std::uint64_t count) { usage_.allocations += count; }

  // Lets go of pages that are only kept for future small blocks.
  void trim() { slabs_.trim(); }

  void add_chunk(Slot slot);
  // Takes up to `count` idle chunks out of the heap, scattered ones first.
  std::vector<Slot> take_idle_chunks(std::size_t count);

  // For splits. A slot counts as having a chunk for as long as any page of it is in the heap.
  // The runs of free pages outside idle chunks, in no order.
  std::vector<Range> holes() const;
  bool is_free(Range pages) const;
  // Takes the free pages of a range within one slot out of the heap, and returns them by address.
  std::vector<Range> take_free_pages(Range within);
  void add_pages(Range pages);

  bool has_chunk(Slot slot) const { return mapped_[slot] != 0; }
  // The first slot from `from` on that has a chunk, or has none; geometry().slots if there is no such slot.
  Slot next_slot(Slot from, bool with_chunk) const;

  const Geometry& geometry() const { return geometry_; }
  Usage usage() const;
  // The most bytes in chunks that were not idle, since the last call.
  std::uint64_t take_peak_busy();
  bool is_consistent() const;

 private:
  friend class Growth;

  void remove_pages(Range pages);
  void hand_out(Span& span, std::uint64_t bytes, void* owner);
  SpanId allocate_pages(std::uint64_t bytes, bool exhaustive);
  // Of any use; kNoSpan, which counts as free, if there is none.
  SpanId span_around(std::uint64_t offset, bool& small) const;
  Span& span_at(const Block& block);
  Span* span_of(const Block& block);
  Block describe(const Span& span, SpanId id, bool small) const;
  std::uint64_t busy_bytes() const { return usage_.mapped - pages_.free_group_units() * kPage; }

  Geometry geometry_;
  RangeAllocator pages_;
  Slabs slabs_;
  std::vector<std::uint8_t> mapped_;        // by slot
  std::vector<std::uint32_t> page_counts_;  // by slot
  Usage usage_;
  std::uint64_t peak_busy_ = 0;
};

}  // namespace hbmshim::heap
