#include "tests/sim/range_allocator.h"

#include "tests/sim/settings.h"

namespace cudasim {

uint64_t RangeAllocator::take(size_t size, size_t alignment, uint64_t hint) {
  for (const auto& range : free_) {
    const uint64_t first = range.first;
    const uint64_t end = first + range.second;
    const uint64_t start = round_up(std::max(first, hint), alignment);
    if (start < first || start >= end || end - start < size) continue;
    free_.erase(first);
    if (start > first) free_[first] = start - first;
    if (start + size < end) free_[start + size] = end - start - size;
    return start;
  }
  return hint != 0 ? take(size, alignment) : 0;
}

void RangeAllocator::give_back(uint64_t start, size_t size) {
  if (const auto after = free_.extract(start + size)) size += after.mapped();
  auto before = free_.lower_bound(start);
  if (before != free_.begin() && (--before, before->first + before->second == start)) {
    before->second += size;
  } else {
    free_[start] = size;
  }
}

}  // namespace cudasim
