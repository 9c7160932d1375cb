#include "shim/heap/span_table.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace hbmshim::heap {

SpanTable::SpanTable() { grow(1, 1); }

SpanId SpanTable::insert(std::uint32_t start, std::uint32_t size) {
  const SpanId id = unused_;
  Span& span = (*this)[id];
  unused_ = span.chain;
  span = Span{.start = start, .size = size, .chain = std::exchange(buckets_[bucket_of(start)], id)};
  starts_.insert(start);
  ++size_;
  return id;
}

void SpanTable::erase(SpanId id) {
  Span& span = (*this)[id];
  SpanId* link = &buckets_[bucket_of(span.start)];
  while (*link != id) link = &(*this)[*link].chain;
  *link = span.chain;
  span.chain = std::exchange(unused_, id);
  starts_.erase(span.start);
  --size_;
}

SpanId SpanTable::containing(std::uint32_t unit) const {
  if (unit >= limit_) return kNoSpan;
  const auto start = starts_.floor(unit);
  if (!start) return kNoSpan;
  const SpanId id = starting_at(*start);
  return unit < (*this)[id].end() ? id : kNoSpan;
}

std::vector<SpanId> SpanTable::all() const {
  std::vector<SpanId> ids;
  ids.reserve(size_);
  for (const SpanId head : buckets_) {
    for (SpanId id = head; id != kNoSpan; id = (*this)[id].chain) ids.push_back(id);
  }
  return ids;
}

void SpanTable::grow(std::uint32_t count, std::uint32_t limit) {
  starts_.reserve(count, limit);
  limit_ = std::max(limit_, limit);
  while (size_ + count > capacity_) {
    const auto first = static_cast<SpanId>(pages_.size() * kPageSpans);
    if (buckets_.size() < first + kPageSpans) rehash(std::bit_ceil(first + kPageSpans));
    pages_.push_back(std::make_unique<std::array<Span, kPageSpans>>());
    for (SpanId id = first + kPageSpans; id-- > std::max<SpanId>(first, kNoSpan + 1);) {
      (*this)[id].chain = std::exchange(unused_, id);
      ++capacity_;
    }
  }
}

void SpanTable::rehash(std::size_t bucket_count) {
  const std::vector<SpanId> old = std::exchange(buckets_, std::vector<SpanId>(bucket_count, kNoSpan));
  hash_shift_ = 64 - std::countr_zero(bucket_count);
  for (SpanId id : old) {
    while (id != kNoSpan) {
      Span& span = (*this)[id];
      id = std::exchange(span.chain, std::exchange(buckets_[bucket_of(span.start)], id));
    }
  }
}

}  // namespace hbmshim::heap
