// The lent memory of one device that no work uses any more, and that any stream may take.
#pragma once

#include <span>

#include "shim/heap/arena.h"
#include "shim/pool/pool.h"

namespace hbmshim::streams {

// Ranges from different streams merge here, until they are whole pages again. Thread-safe.
class Commons {
 public:
  void add(std::span<const heap::Range> ranges);
  // At least `grains`, and up to a page if there is as much. It is empty if nothing fits.
  heap::Range take(std::uint32_t grains);
  // Takes up to a page on each side of `loan`, and returns it all as one range.
  heap::Range extend(heap::Range loan);
  // Returns whole pages to the pool until no more than `keep` bytes are left, and says how much that was.
  // Ranges below `least` grains stay whole, since a page from their middle leaves two that fit little.
  std::uint64_t repay(pool::Pool& pool, std::uint64_t keep, std::uint32_t least = heap::kPageGrains);

  std::uint64_t bytes() const { return bytes_.load(std::memory_order_relaxed); }

 private:
  void publish() { bytes_.store(grains_.free_units() * heap::kGrain, std::memory_order_relaxed); }

  Ranked<Rank::kArena, SpinLock> lock_;
  heap::RangeAllocator grains_{heap::kPageGrains};
  std::atomic<std::uint64_t> bytes_ = 0;
};

}  // namespace hbmshim::streams
