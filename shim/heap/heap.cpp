#include "shim/heap/heap.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

namespace hbmshim::heap {
namespace {

// Alignment may leave holes of up to this part of the card.
constexpr std::uint64_t kAlignmentBudgetDivisor = 256;

bool is_small(std::uint64_t bytes) { return bytes <= kSmallLimit; }

}  // namespace

Heap::Heap(const Geometry& geometry)
    : geometry_(geometry),
      pages_(geometry.chunk_pages()),
      slabs_(pages_, geometry.chunk_pages()),
      mapped_(geometry.slots),
      page_counts_(geometry.slots) {
  pages_.reserve(1, geometry.slots * geometry.chunk_pages());
}

[[gnu::always_inline]] inline void Heap::hand_out(Span& span, std::uint64_t bytes, void* owner) {
  span.pins = 0;
  span.bytes = bytes;
  span.id = ++usage_.last_id;
  ++usage_.allocations;
  span.owner = owner;
  usage_.live += rounded_size(bytes);
  usage_.peak_live = std::max(usage_.peak_live, usage_.live);
  peak_busy_ = std::max(peak_busy_, busy_bytes());
}

std::optional<std::uint64_t> Heap::allocate(std::uint64_t bytes, void* owner, bool exhaustive) {
  const bool small = is_small(bytes);
  const SpanId id = small ? slabs_.allocate(bytes, exhaustive) : allocate_pages(bytes, exhaustive);
  if (id == kNoSpan) return std::nullopt;
  Span& span = small ? slabs_.grains()[id] : pages_[id];
  if (owner == &loan_owner) [[unlikely]] {
    span.use = Use::kLent;
    peak_busy_ = std::max(peak_busy_, busy_bytes());
  } else {
    hand_out(span, bytes, owner);
  }
  return small ? slabs_.offset_of(span) : span.start * kPage;
}

std::optional<Block> Heap::allocate_chunk(void* owner) {
  SpanId from = kNoSpan;
  pages_.visit_free(geometry_.chunk_pages(), [&](SpanId id) {
    if (pages_.groups_in(pages_[id]).size > 0) from = id;
    return from == kNoSpan;
  });
  if (from == kNoSpan) return std::nullopt;
  const std::uint32_t start = pages_.groups_in(pages_[from]).end() - geometry_.chunk_pages();
  const SpanId id = pages_.take(from, {start, geometry_.chunk_pages()}, Use::kLive);
  hand_out(pages_[id], geometry_.chunk_bytes, owner);
  return describe(pages_[id], id, false);
}

SpanId Heap::allocate_pages(std::uint64_t bytes, bool exhaustive) {
  const auto size = static_cast<std::uint32_t>(divide_up(bytes, kPage));
  const SpanId from = exhaustive ? pages_.find_any(size) : pages_.find(size);
  if (from == kNoSpan) return kNoSpan;

  // A block of whole chunks that starts on a chunk border leaves only idle chunks behind. Other blocks are
  // packed: aligning them would lose up to half of the card to the holes between them.
  std::uint32_t start = pages_[from].start;
  const Range chunks = pages_.groups_in(pages_[from]);
  if ((size & (geometry_.chunk_pages() - 1)) == 0 && chunks.size >= size) {
    const std::uint64_t hole_pages = pages_.free_units() - pages_.free_group_units();
    if (hole_pages * kPage <= geometry_.card_bytes / kAlignmentBudgetDivisor) start = chunks.start;
  }
  return pages_.take(from, {start, size}, Use::kLive);
}

SpanId Heap::span_around(std::uint64_t offset, bool& small) const {
  const SpanId id = pages_.spans().containing(static_cast<std::uint32_t>(offset / kPage));
  small = pages_[id].use == Use::kSlab;
  return small ? slabs_.grains().spans().containing(Slabs::grain_at(pages_[id], offset)) : id;
}

std::optional<Block> Heap::find(std::uint64_t offset) const {
  bool small = false;
  const SpanId id = span_around(offset, small);
  const Span& span = small ? slabs_.grains()[id] : pages_[id];
  if (span.use != Use::kLive) return std::nullopt;
  const Block block = describe(span, id, small);
  return offset - block.offset < block.bytes ? std::optional(block) : std::nullopt;
}

std::optional<Block> Heap::retire(std::uint64_t offset) {
  SpanId id = pages_.spans().starting_at(static_cast<std::uint32_t>(offset / kPage));
  if (id == kNoSpan) return std::nullopt;
  const bool small = pages_[id].use == Use::kSlab;
  if (small) id = slabs_.grains().spans().starting_at(Slabs::grain_at(pages_[id], offset));
  if (id == kNoSpan || offset % (small ? kGrain : kPage) != 0) return std::nullopt;
  Span& span = small ? slabs_.grains()[id] : pages_[id];
  if (span.use != Use::kLive) return std::nullopt;
  span.use = Use::kRetired;
  usage_.live -= rounded_size(span.bytes);
  return describe(span, id, small);
}

void Heap::release(const Block& block) {
  Span* span = span_of(block);
  if (span == nullptr) return;
  if (span->use == Use::kLive) usage_.live -= rounded_size(block.bytes);
  span->id = 0;
  if (is_small(block.bytes)) {
    slabs_.release(block.span);
  } else {
    pages_.release(block.span);
  }
}

std::uint64_t Heap::cache_block(const Block& block, std::uint32_t tag) {
  Span* span = span_of(block);
  if (span == nullptr) return 0;
  const std::uint64_t size = rounded_size(span->bytes);
  if (span->use == Use::kLive) usage_.live -= size;
  span->id = 0;
  span->use = Use::kCached;
  span->bytes = tag;
  return size;
}

std::optional<std::uint32_t> Heap::tag_around(std::uint64_t offset) const {
  bool small = false;
  const SpanId id = span_around(offset, small);
  const Span& span = small ? slabs_.grains()[id] : pages_[id];
  return span.use == Use::kCached ? std::optional(static_cast<std::uint32_t>(span.bytes)) : std::nullopt;
}

void Heap::take_back(const Block& block, Use use) {
  Span& span = span_at(block);
  if (is_small(block.bytes) && use != Use::kFree) slabs_.shorten(block.span, block.bytes);
  span.use = Use::kRetired;
  span.pins = 0;
  span.bytes = block.bytes;
  span.id = block.id;
  span.owner = block.owner;
  if (use == Use::kFree) release(block);
  if (use == Use::kLive) revive(block);
}

void Heap::revive(const Block& block) {
  Span* span = span_of(block);
  if (span == nullptr) return;
  span->use = Use::kLive;
  usage_.live += rounded_size(block.bytes);
  usage_.peak_live = std::max(usage_.peak_live, usage_.live);
}

std::optional<Block> Heap::set_pin(std::uint64_t offset, Pin pin, bool on) {
  auto block = find(offset);
  if (block) block->pins = span_of(*block)->pins = on ? block->pins | pin : block->pins & ~pin;
  return block;
}

void Heap::release_all_of(const void* owner) {
  for (const bool small : {true, false}) {
    RangeAllocator& allocator = small ? slabs_.grains() : pages_;
    for (const SpanId id : allocator.spans().all()) {
      const Span& span = allocator[id];
      if (span.id != 0 && span.owner == owner) release(describe(span, id, small));
    }
  }
}

void Heap::add_chunk(Slot slot) { add_pages({slot * geometry_.chunk_pages(), geometry_.chunk_pages()}); }

void Heap::add_pages(Range pages) {
  const Slot slot = pages.start / geometry_.chunk_pages();
  pages_.add(pages);
  page_counts_[slot] += pages.size;
  mapped_[slot] = 1;
  usage_.mapped += pages.size * kPage;
  usage_.peak_mapped = std::max(usage_.peak_mapped, usage_.mapped);
}

std::vector<Slot> Heap::take_idle_chunks(std::size_t count) {
  const std::uint32_t chunk_pages = geometry_.chunk_pages();
  std::vector<Slot> slots;
  pages_.visit_free(chunk_pages, [&](SpanId id) {
    const Range chunks = pages_.groups_in(pages_[id]);
    for (auto end = chunks.end(); end > chunks.start && slots.size() < count; end -= chunk_pages) {
      slots.push_back(end / chunk_pages - 1);
    }
    return slots.size() < count;
  });
  pages_.reserve(static_cast<std::uint32_t>(slots.size()), 0);
  for (const Slot slot : slots) remove_pages({slot * chunk_pages, chunk_pages});
  return slots;
}

void Heap::remove_pages(Range pages) {
  const Slot slot = pages.start / geometry_.chunk_pages();
  pages_.remove(pages);
  page_counts_[slot] -= pages.size;
  mapped_[slot] = page_counts_[slot] > 0 ? 1 : 0;
  usage_.mapped -= pages.size * kPage;
}

std::vector<Range> Heap::holes() const {
  std::vector<Range> found;
  pages_.visit_free(1, [&](SpanId id) {
    const Span& span = pages_[id];
    Range idle = pages_.groups_in(span);
    if (idle.size == 0) idle.start = span.end();
    if (idle.start > span.start) found.push_back({span.start, idle.start - span.start});
    if (idle.end() < span.end()) found.push_back({idle.end(), span.end() - idle.end()});
    return true;
  });
  return found;
}

bool Heap::is_free(Range pages) const {
  const SpanId id = pages_.spans().containing(pages.start);
  return id != kNoSpan && pages_[id].use == Use::kFree && pages_[id].end() >= pages.end();
}

std::vector<Range> Heap::take_free_pages(Range within) {
  std::vector<Range> taken;
  for (SpanId id = pages_.spans().containing(within.start); id != kNoSpan && pages_[id].start < within.end();
       id = pages_[id].above) {
    const std::uint32_t start = std::max(pages_[id].start, within.start);
    if (pages_[id].use == Use::kFree)
      taken.push_back({start, std::min(pages_[id].end(), within.end()) - start});
  }
  pages_.reserve(static_cast<std::uint32_t>(taken.size()), 0);
  for (const Range range : taken) remove_pages(range);
  return taken;
}

Slot Heap::next_slot(Slot from, bool with_chunk) const {
  const void* found = std::memchr(mapped_.data() + from, with_chunk ? 1 : 0, mapped_.size() - from);
  if (found == nullptr) return geometry_.slots;
  return static_cast<Slot>(static_cast<const std::uint8_t*>(found) - mapped_.data());
}

Usage Heap::usage() const {
  Usage usage = usage_;
  usage.idle = usage_.mapped - busy_bytes();
  const std::uint64_t empty_slabs = slabs_.count_empty() * kPage;
  usage.holes = pages_.free_units() * kPage - usage.idle + empty_slabs;
  usage.scraps = slabs_.grains().free_units() * kGrain - empty_slabs;
  return usage;
}

std::uint64_t Heap::take_peak_busy() { return std::exchange(peak_busy_, busy_bytes()); }

bool Heap::is_consistent() const {
  std::uint64_t managed = 0;
  std::uint64_t live = 0;
  for (const SpanId id : pages_.spans().all()) {
    managed += pages_[id].size * kPage;
    if (pages_[id].use == Use::kLive) live += pages_[id].size * kPage;
  }
  const RangeAllocator& grains = slabs_.grains();
  for (const SpanId id : grains.spans().all()) {
    if (grains[id].use == Use::kLive) live += grains[id].size * kGrain;
  }
  const std::uint64_t counted = std::accumulate(page_counts_.begin(), page_counts_.end(), std::uint64_t{0});
  return pages_.is_consistent() && grains.is_consistent() && live == usage_.live &&
         managed == usage_.mapped && managed == counted * kPage;
}

Span& Heap::span_at(const Block& block) {
  return is_small(block.bytes) ? slabs_.grains()[block.span] : pages_[block.span];
}

Span* Heap::span_of(const Block& block) {
  Span& span = span_at(block);
  return span.id == block.id ? &span : nullptr;
}

Block Heap::describe(const Span& span, SpanId id, bool small) const {
  return {
      small ? slabs_.offset_of(span) : span.start * kPage, span.bytes, span.id, span.owner, id, span.pins};
}

}  // namespace hbmshim::heap
