// Stores the allocator's spans, and finds them by address.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "shim/heap/bit_tree.h"

namespace hbmshim::heap {

using SpanId = std::uint32_t;
inline constexpr SpanId kNoSpan = 0;

enum class Use : std::uint8_t {
  kFree,
  kLive,     // the program's
  kRetired,  // freed by the program; the GPU may still be using it
  kCached,   // a thread cache of a SharedHeap knows what it is
  kSlab,     // a page that small blocks are cut from
  kLent,     // pages that Arenas have
};

// The ways in which somebody other than the process's own GPU work can reach a block's memory.
enum Pin : std::uint8_t {
  kIpcExport = 1,      // cuIpcGetMemHandle
  kDmaBuf = 2,         // cuMemGetHandleForAddressRange
  kSyncMemops = 4,     // CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, which RDMA users set
  kSecondMapping = 8,  // a growable buffer maps the chunk at its own addresses too
};
using Pins = std::uint8_t;

// A run of address units that is all free or all one block.
struct Span {
  std::uint32_t start = 0;
  std::uint32_t size = 0;
  SpanId below = kNoSpan;  // the spans that touch this one
  SpanId above = kNoSpan;
  SpanId list_previous = kNoSpan;  // in its free list
  SpanId list_next = kNoSpan;
  SpanId chain = kNoSpan;  // in its hash bucket, or in the list of unused records
  Use use = Use::kFree;
  Pins pins = 0;
  std::uint64_t bytes = 0;  // as requested; for a slab, its number
  std::uint64_t id = 0;
  void* owner = nullptr;

  std::uint32_t end() const { return start + size; }
};
static_assert(sizeof(Span) == 56, "a block and a gap beside it must fit 128 bytes of host memory");

// Spans never move, so references to them stay valid until they are erased.
class SpanTable {
 public:
  SpanTable();

  // After this, `count` spans that end at or below `limit` can be inserted without an exception.
  void reserve(std::uint32_t count, std::uint32_t limit) {
    if (size_ + count > capacity_ || limit > limit_ || !starts_.has_room(count)) grow(count, limit);
  }

  SpanId insert(std::uint32_t start, std::uint32_t size);
  void erase(SpanId id);

  Span& operator[](SpanId id) { return (*pages_[id / kPageSpans])[id % kPageSpans]; }
  const Span& operator[](SpanId id) const { return (*pages_[id / kPageSpans])[id % kPageSpans]; }

  SpanId starting_at(std::uint32_t unit) const {
    SpanId id = buckets_[bucket_of(unit)];
    while (id != kNoSpan && (*this)[id].start != unit) id = (*this)[id].chain;
    return id;
  }
  SpanId containing(std::uint32_t unit) const;

  std::vector<SpanId> all() const;

 private:
  static constexpr std::uint32_t kPageSpans = 1024;

  // Fibonacci hashing: starts are multiples of a few strides, which a mask alone would pile up.
  std::size_t bucket_of(std::uint32_t unit) const { return (unit * 0x9E3779B97F4A7C15ULL) >> hash_shift_; }
  void grow(std::uint32_t count, std::uint32_t limit);
  void rehash(std::size_t bucket_count);

  std::vector<std::unique_ptr<std::array<Span, kPageSpans>>> pages_;
  std::vector<SpanId> buckets_;
  BitTree starts_;
  SpanId unused_ = kNoSpan;
  std::uint32_t size_ = 0;
  std::uint32_t capacity_ = 0;
  std::uint32_t limit_ = 0;
  int hash_shift_ = 0;
};

}  // namespace hbmshim::heap
