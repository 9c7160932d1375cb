// Packs blocks of any size, to the grain, into ranges of pages that the heap has lent.
#pragma once

#include <limits>

#include "shim/heap/heap.h"

namespace hbmshim::heap {

inline constexpr std::uint32_t kPageGrains = kPage / kGrain;
// A Range counts grains in 32 bits.
inline constexpr std::uint64_t kArenaAddresses =
    std::numeric_limits<std::uint32_t>::max() / kPageGrains * kPage;

constexpr std::uint32_t grains_in(std::uint64_t bytes) {
  return static_cast<std::uint32_t>(divide_up(bytes, kGrain));
}

// Offsets are those of the heap, and ranges are in grains. Not thread-safe.
class Arena {
 public:
  // Blocks get the ids from `first_id` on.
  explicit Arena(std::uint64_t first_id) : first_id_(first_id), next_id_(first_id) {}

  // Null if no free range fits. The span stays good until the next call.
  const Span* allocate(std::uint64_t bytes, void* owner) {
    const std::uint32_t size = grains_in(bytes);
    if (last_ == nullptr || last_->use != Use::kCached || last_->size != size) {
      if (!cut(size)) return nullptr;
    }
    last_->use = Use::kLive;
    last_->pins = 0;
    last_->bytes = bytes;
    last_->id = next_id_++;
    last_->owner = owner;
    live_grains_ += size;
    return last_;
  }

  // Frees the block that starts at `offset`, if there is one, and returns what it was.
  const Span* free(std::uint64_t offset) {
    if (last_ == nullptr || last_->start * kGrain != offset) {
      if (!look_up(offset)) return nullptr;
    }
    if (last_->use != Use::kLive) return nullptr;
    last_->use = Use::kCached;
    live_grains_ -= last_->size;
    return last_;
  }
  // Right after free(): the block's range leaves the arena.
  Range remove_freed();

  // Blocks take the smallest gap, which keeps the pool small. But a full pool splits its chunks, and then
  // loses only the pages that blocks fill in part. With so many live bytes, packing aims at few of those.
  void pack_tightly_from(std::uint64_t bytes) { tight_from_ = bytes; }

  // See Heap.
  std::optional<Block> find(std::uint64_t offset) const;
  std::optional<Block> set_pin(std::uint64_t offset, Pin pin, bool on);
  static Block describe(const Span& span) {
    return {span.start * kGrain, span.bytes, span.id, span.owner, kNoSpan, span.pins};
  }

  void add(Range range);
  std::vector<Range> remove_free();
  // The whole pages of the free ranges that have `least` grains or lie at an edge, where they can join the
  // heap's free pages. The gaps between blocks are of most use where they are.
  std::vector<Range> remove_spare_pages(std::uint32_t least);

  std::uint64_t live() const { return live_grains_ * kGrain; }
  std::uint64_t free_bytes() const { return (grains_held_ - live_grains_) * kGrain; }
  std::uint64_t allocations() const { return next_id_ - first_id_; }
  bool is_consistent() const;

 private:
  // Each makes its span the last one.
  bool cut(std::uint32_t size);
  bool look_up(std::uint64_t offset);
  void forget_last();
  void remove(Range range);

  RangeAllocator grains_{1};
  // The span that was allocated or freed last. Once freed, it is merged with its neighbours only when another
  // is needed, so that a loop of one size neither splits nor merges.
  Span* last_ = nullptr;
  SpanId last_id_ = kNoSpan;
  std::uint64_t grains_held_ = 0;
  std::uint64_t live_grains_ = 0;
  std::uint64_t tight_from_ = std::numeric_limits<std::uint64_t>::max();
  const std::uint64_t first_id_;
  std::uint64_t next_id_;
};

}  // namespace hbmshim::heap
