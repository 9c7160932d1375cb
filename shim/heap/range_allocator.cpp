#include "shim/heap/range_allocator.h"

#include <bit>
#include <utility>

namespace hbmshim::heap {

RangeAllocator::RangeAllocator(std::uint32_t group) : group_(group) {}

void RangeAllocator::add(Range range) {
  spans_.reserve(1, range.end());
  const SpanId below = range.start > 0 ? spans_.containing(range.start - 1) : kNoSpan;
  const SpanId above = spans_.starting_at(range.end());
  const SpanId id = spans_.insert(range.start, range.size);
  spans_[id].below = below;
  spans_[id].above = above;
  if (below != kNoSpan) spans_[below].above = id;
  if (above != kNoSpan) spans_[above].below = id;
  release(id);
}

void RangeAllocator::remove(Range range) {
  const SpanId id = take(spans_.containing(range.start), range, Use::kLive);
  const Span& span = spans_[id];
  if (span.below != kNoSpan) spans_[span.below].above = kNoSpan;
  if (span.above != kNoSpan) spans_[span.above].below = kNoSpan;
  spans_.erase(id);
}

SpanId RangeAllocator::find(std::uint32_t size) const {
  const std::uint32_t own = class_of(size);
  if (heads_[own] != kNoSpan && spans_[heads_[own]].size >= size) return heads_[own];
  const std::uint32_t larger = first_class_from(own + 1);
  return larger < kClasses ? heads_[larger] : kNoSpan;
}

SpanId RangeAllocator::find_any(std::uint32_t size) const {
  SpanId found = kNoSpan;
  visit_free(size, [&](SpanId id) {
    if (spans_[id].size >= size) found = id;
    return found == kNoSpan;
  });
  return found;
}

SpanId RangeAllocator::take(SpanId from, Range range, Use use) {
  if (range.size < spans_[from].size) spans_.reserve(2, 0);
  delist(from);
  SpanId id = from;
  if (range.start > spans_[from].start) {
    id = split(from, range.start);
    enlist(from);
  }
  if (range.size < spans_[id].size) enlist(split(id, range.end()));
  spans_[id].use = use;
  return id;
}

SpanId RangeAllocator::release(SpanId id) {
  const SpanId above = spans_[id].above;
  if (above != kNoSpan && spans_[above].use == Use::kFree) {
    delist(above);
    absorb_above(id);
  }
  const SpanId below = spans_[id].below;
  if (below != kNoSpan && spans_[below].use == Use::kFree) {
    delist(below);
    absorb_above(below);
    id = below;
  }
  spans_[id].use = Use::kFree;
  enlist(id);
  return id;
}

void RangeAllocator::release_range(Range range) {
  spans_.reserve(2, 0);
  for (std::uint32_t at = range.start; at < range.end();) {
    SpanId id = spans_.containing(at);
    const Use use = spans_[id].use;
    if (at > spans_[id].start) id = split(id, at);
    if (spans_[id].end() > range.end()) spans_[split(id, range.end())].use = use;
    at = spans_[id].end();
    release(id);
  }
}

void RangeAllocator::visit_free(std::uint32_t size, FunctionRef<bool(SpanId)> visit) const {
  for (auto list = first_class_from(class_of(size)); list < kClasses; list = first_class_from(list + 1)) {
    for (SpanId id = heads_[list]; id != kNoSpan; id = spans_[id].list_next) {
      if (!visit(id)) return;
    }
  }
}

bool RangeAllocator::is_consistent() const {
  bool good = true;
  std::uint64_t units = 0;
  std::uint64_t group_units = 0;
  for (const SpanId id : spans_.all()) {
    const Span& span = spans_[id];
    good = good && span.size > 0 && spans_.containing(span.end() - 1) == id &&
           span.above == spans_.starting_at(span.end()) &&
           span.below == (span.start > 0 ? spans_.containing(span.start - 1) : kNoSpan);
    if (span.use != Use::kFree) continue;
    good = good && (span.above == kNoSpan || spans_[span.above].use != Use::kFree);
    units += span.size;
    group_units += groups_in(span).size;
  }
  std::uint64_t listed = 0;
  visit_free(1, [&](SpanId id) {
    listed += spans_[id].size;
    return spans_[id].use == Use::kFree;
  });
  return good && units == free_units_ && listed == units && group_units == free_group_units_;
}

// Sizes below 64 have a list each. Above, each doubling is cut into 32 lists.
std::uint32_t RangeAllocator::class_of(std::uint32_t size) {
  if (size < kRowClasses) return size;
  const std::uint32_t shift = 31 - std::countl_zero(size) - kRowBits;
  return shift * kRowClasses + (size >> shift);
}

std::uint32_t RangeAllocator::first_class_from(std::uint32_t size_class) const {
  std::uint32_t row = size_class / kRowClasses;
  std::uint32_t lists = rows_[row] & (~0U << (size_class % kRowClasses));
  if (lists == 0) {
    const std::uint32_t later_rows = used_rows_ & (~1U << row);
    if (later_rows == 0) return kClasses;
    row = std::countr_zero(later_rows);
    lists = rows_[row];
  }
  return row * kRowClasses + std::countr_zero(lists);
}

void RangeAllocator::enlist(SpanId id) {
  Span& span = spans_[id];
  const std::uint32_t list = class_of(span.size);
  span.list_previous = kNoSpan;
  span.list_next = std::exchange(heads_[list], id);
  if (span.list_next != kNoSpan) spans_[span.list_next].list_previous = id;
  rows_[list / kRowClasses] |= 1U << (list % kRowClasses);
  used_rows_ |= 1U << (list / kRowClasses);
  free_units_ += span.size;
  free_group_units_ += groups_in(span).size;
}

void RangeAllocator::delist(SpanId id) {
  const Span& span = spans_[id];
  const std::uint32_t list = class_of(span.size);
  if (span.list_next != kNoSpan) spans_[span.list_next].list_previous = span.list_previous;
  (span.list_previous != kNoSpan ? spans_[span.list_previous].list_next : heads_[list]) = span.list_next;
  if (heads_[list] == kNoSpan) {
    std::uint32_t& row = rows_[list / kRowClasses];
    row &= ~(1U << (list % kRowClasses));
    if (row == 0) used_rows_ &= ~(1U << (list / kRowClasses));
  }
  free_units_ -= span.size;
  free_group_units_ -= groups_in(span).size;
}

// Returns the upper part. Neither part is in a free list.
SpanId RangeAllocator::split(SpanId id, std::uint32_t at) {
  Span& lower = spans_[id];
  const SpanId upper_id = spans_.insert(at, lower.end() - at);
  Span& upper = spans_[upper_id];
  lower.size = at - lower.start;
  upper.below = id;
  upper.above = std::exchange(lower.above, upper_id);
  if (upper.above != kNoSpan) spans_[upper.above].below = upper_id;
  return upper_id;
}

void RangeAllocator::absorb_above(SpanId id) {
  Span& lower = spans_[id];
  const SpanId upper_id = lower.above;
  lower.size += spans_[upper_id].size;
  lower.above = spans_[upper_id].above;
  if (lower.above != kNoSpan) spans_[lower.above].below = id;
  spans_.erase(upper_id);
}

}  // namespace hbmshim::heap
