// Tells which fence covers the last free in each page, so that fenced memory can stay in its StreamCache.
#pragma once

#include <limits>
#include <utility>
#include <vector>

#include "shim/heap/arena.h"

namespace hbmshim::streams {

// Ranges are in grains. Not thread-safe.
class FenceMap {
 public:
  // A closed map, to which all memory has been freed since the last fence.
  FenceMap() = default;
  // An open one that says the same.
  explicit FenceMap(std::uint64_t address_bytes) : next_at_free_(address_bytes / heap::kPage) {}

  bool is_open() const { return !next_at_free_.empty(); }
  bool is_full() const { return next_ == std::numeric_limits<Number>::max(); }
  void note_fence() { ++next_; }

  // Returns the bytes of the pages that had no free since the last fence.
  std::uint64_t note_free(heap::Range range) {
    std::uint64_t pages = 0;
    for (auto page = range.start / heap::kPageGrains; page * heap::kPageGrains < range.end(); ++page)
      pages += std::exchange(next_at_free_[page], next_) != next_ ? 1 : 0;
    return pages * heap::kPage;
  }

  struct Run {
    heap::Range range;
    std::size_t fences;  // that have come since its last free
  };
  std::vector<Run> runs_of(const std::vector<heap::Range>& ranges) const {
    std::vector<Run> runs;
    for (const heap::Range range : ranges) {
      for (std::uint32_t start = range.start; start < range.end(); start = runs.back().range.end())
        runs.push_back(first_run({start, range.end() - start}));
    }
    return runs;
  }

 private:
  using Number = std::uint16_t;

  Run first_run(heap::Range range) const {
    if (!is_open()) return {range, 0};
    std::uint32_t page = range.start / heap::kPageGrains;
    const Number number = next_at_free_[page];
    while (page * heap::kPageGrains < range.end() && next_at_free_[page] == number) ++page;
    return {{range.start, std::min(page * heap::kPageGrains, range.end()) - range.start},
            static_cast<std::size_t>(next_ - number)};
  }

  std::vector<Number> next_at_free_;  // by page
  Number next_ = 0;
};

}  // namespace hbmshim::streams
