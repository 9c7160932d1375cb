#include "shim/heap/slabs.h"

namespace hbmshim::heap {

SpanId Slabs::allocate(std::uint64_t bytes, bool exhaustive) {
  const auto size = static_cast<std::uint32_t>(divide_up(bytes, kGrain));
  SpanId from = grains_.find(size);
  if (from == kNoSpan && add_slabs()) from = grains_.find(size);
  if (from == kNoSpan && exhaustive) from = grains_.find_any(size);
  return from == kNoSpan ? kNoSpan : grains_.take(from, {grains_[from].start, size}, Use::kLive);
}

void Slabs::release(SpanId id) {
  const Span& merged = grains_[grains_.release(id)];
  if (merged.size < kSlabGrains) return;
  const std::uint32_t number = merged.start / kStride;
  if (page_of_[number] < home_.start || page_of_[number] >= home_.end()) drop_slab(number);
}

void Slabs::shorten(SpanId id, std::uint64_t bytes) noexcept {
  const Span& span = grains_[id];
  const auto size = static_cast<std::uint32_t>(divide_up(bytes, kGrain));
  try {
    if (size < span.size) grains_.release_range({span.start + size, span.size - size});
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it stays as long until it is released
  }
}

void Slabs::trim() {
  for (SpanId id = grains_.find(kSlabGrains); id != kNoSpan; id = grains_.find(kSlabGrains)) {
    drop_slab(grains_[id].start / kStride);
  }
}

std::uint32_t Slabs::count_empty() const {
  std::uint32_t count = 0;
  grains_.visit_free(kSlabGrains, [&](SpanId /*slab*/) { return ++count > 0; });
  return count;
}

std::uint64_t Slabs::offset_of(const Span& block) const {
  return page_of_[block.start / kStride] * kPage + block.start % kStride * kGrain;
}

bool Slabs::add_slabs() {
  for (const std::uint32_t count : {run_pages_, 1U}) {
    const SpanId from = pages_.find(count);
    if (from == kNoSpan) continue;
    home_ = {pages_[from].start, count};
    for (std::uint32_t page = home_.start; page < home_.end(); ++page) add_slab(page);
    return true;
  }
  return false;
}

void Slabs::add_slab(std::uint32_t page) {
  if (unused_numbers_.empty()) {
    page_of_.push_back(0);
    unused_numbers_.reserve(page_of_.capacity());  // drop_slab must not throw
    unused_numbers_.push_back(static_cast<std::uint32_t>(page_of_.size() - 1));
  }
  const std::uint32_t number = unused_numbers_.back();
  const Range grains{number * kStride, kSlabGrains};
  grains_.reserve(1, grains.end());
  pages_[pages_.take(pages_.spans().containing(page), {page, 1}, Use::kSlab)].bytes = number;
  grains_.add(grains);
  page_of_[number] = page;
  unused_numbers_.pop_back();
}

void Slabs::drop_slab(std::uint32_t number) {
  grains_.remove({number * kStride, kSlabGrains});
  pages_.release(pages_.spans().starting_at(page_of_[number]));
  unused_numbers_.push_back(number);
}

}  // namespace hbmshim::heap
