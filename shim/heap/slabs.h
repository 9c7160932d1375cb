// Cuts small blocks out of whole pages.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "shim/heap/geometry.h"
#include "shim/heap/range_allocator.h"

namespace hbmshim::heap {

// A slab is a page taken from `pages`. Slabs are taken a run at a time where one is free, so that
// small blocks keep few chunks busy. Not thread-safe.
class Slabs {
 public:
  Slabs(RangeAllocator& pages, std::uint32_t chunk_pages)
      : pages_(pages), run_pages_(std::min(chunk_pages, kLongestRun)) {}

  // kNoSpan if there is no room and no page.
  SpanId allocate(std::uint64_t bytes, bool exhaustive);
  void release(SpanId id);
  // Frees what a span has beyond `bytes`.
  void shorten(SpanId id, std::uint64_t bytes) noexcept;

  // Returns every empty slab to the pages.
  void trim();
  // They are few: see home_.
  std::uint32_t count_empty() const;

  // From a byte offset of the heap that lies in `slab` to a unit of grains(), and back.
  static std::uint32_t grain_at(const Span& slab, std::uint64_t offset) {
    return static_cast<std::uint32_t>(slab.bytes * kStride + offset % kPage / kGrain);
  }
  std::uint64_t offset_of(const Span& block) const;

  RangeAllocator& grains() { return grains_; }
  const RangeAllocator& grains() const { return grains_; }

 private:
  static constexpr std::uint32_t kLongestRun = 16;
  static constexpr std::uint32_t kSlabGrains = kPage / kGrain;
  // Slabs are numbered densely, with a gap between them so that free space never merges across pages.
  static constexpr std::uint32_t kStride = kSlabGrains + 1;

  bool add_slabs();
  void add_slab(std::uint32_t page);
  void drop_slab(std::uint32_t number);

  RangeAllocator& pages_;
  std::uint32_t run_pages_;
  RangeAllocator grains_{1};
  std::vector<std::uint32_t> page_of_;  // by slab number
  std::vector<std::uint32_t> unused_numbers_;
  Range home_;  // the pages taken last; they stay slabs when empty, so that a loop does not trade them
};

}  // namespace hbmshim::heap
