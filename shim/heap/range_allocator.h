// A constant-time allocator of address ranges: two-level segregated fit, with its metadata on the host.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "shim/base/function_ref.h"
#include "shim/heap/span_table.h"

namespace hbmshim::heap {

struct Range {
  std::uint32_t start = 0;
  std::uint32_t size = 0;

  std::uint32_t end() const { return start + size; }
  // The part of it that aligned runs of `group` units fill, a power of two.
  Range whole_groups(std::uint32_t group) const {
    const std::uint32_t first = (start + group - 1) & ~(group - 1);
    const std::uint32_t last = end() & ~(group - 1);
    return {first, last > first ? last - first : 0};
  }
};

// Works in abstract units, and manages only the ranges that were added. Touching free ranges are always
// merged. A call that throws has changed nothing. Not thread-safe.
class RangeAllocator {
 public:
  // Besides free units, it counts free groups: aligned runs of `group` units, a power of two.
  explicit RangeAllocator(std::uint32_t group);

  // After this, `calls` calls of add, remove or take below `limit` do not throw.
  void reserve(std::uint32_t calls, std::uint32_t limit) { spans_.reserve(2 * calls, limit); }

  void add(Range range);
  void remove(Range range);  // which must be free; never throws for a whole span

  // A free span of at least `size` units, or kNoSpan. It can overlook one that is less than 1/32 larger
  // than `size`; find_any does not, and takes linear time for that.
  SpanId find(std::uint32_t size) const;
  SpanId find_any(std::uint32_t size) const;

  // Cuts `range` out of the free span `from`, for the given use.
  SpanId take(SpanId from, Range range, Use use);

  // Returns the free span that `id` became part of. Never throws.
  SpanId release(SpanId id);
  // The same for a range, which may be part of a span or cover several. None of them is free.
  void release_range(Range range);

  // Visits the free spans of about `size` units or more, small ones first, while `visit` returns true.
  void visit_free(std::uint32_t size, FunctionRef<bool(SpanId)> visit) const;

  // The whole groups in a span, in units.
  Range groups_in(const Span& span) const { return Range{span.start, span.size}.whole_groups(group_); }

  Span& operator[](SpanId id) { return spans_[id]; }
  const Span& operator[](SpanId id) const { return spans_[id]; }
  const SpanTable& spans() const { return spans_; }
  std::uint64_t free_units() const { return free_units_; }
  std::uint64_t free_group_units() const { return free_group_units_; }

  // Checks every link, list and total against the spans. Takes linear time.
  bool is_consistent() const;

 private:
  static constexpr std::uint32_t kRowBits = 5;
  static constexpr std::uint32_t kRowClasses = 1U << kRowBits;
  static constexpr std::uint32_t kClasses = 29 * kRowClasses;

  static std::uint32_t class_of(std::uint32_t size);
  std::uint32_t first_class_from(std::uint32_t size_class) const;
  void enlist(SpanId id);
  void delist(SpanId id);
  SpanId split(SpanId id, std::uint32_t at);
  void absorb_above(SpanId id);

  SpanTable spans_;
  std::array<SpanId, kClasses> heads_{};
  std::array<std::uint32_t, kClasses / kRowClasses + 1> rows_{};  // a bit for each list that is not empty
  std::uint32_t used_rows_ = 0;
  std::uint32_t group_;
  std::uint64_t free_units_ = 0;
  std::uint64_t free_group_units_ = 0;
};

}  // namespace hbmshim::heap
