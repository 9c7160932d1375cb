#include "shim/heap/arena.h"

namespace hbmshim::heap {
namespace {

// For tight packing: blocks of whole pages keep to page borders, and the other large ones gather in long
// runs.
enum class Fit : std::uint8_t { kIdeal, kGood, kPoor, kNone };

constexpr std::uint32_t kLongRun = 16;  // blocks
constexpr int kMostGapsTried = 64;

bool is_small(std::uint32_t size) { return size <= grains_in(kSmallLimit); }
bool is_whole(std::uint32_t grains) { return grains % kPageGrains == 0; }
Range pages_in(const Span& gap) { return Range{gap.start, gap.size}.whole_groups(kPageGrains); }

Fit fit_of(const Span& gap, std::uint32_t size) {
  if (is_whole(gap.start) == is_whole(size)) return Fit::kIdeal;
  const bool is_good = is_whole(size) ? pages_in(gap).size >= size : gap.size / kLongRun >= size;
  return is_good ? Fit::kGood : Fit::kPoor;
}

// The smallest of the gaps that fit best. But a run that has to begin in a short gap takes the longest.
SpanId gap_for_large(const RangeAllocator& grains, std::uint32_t size) {
  SpanId chosen = grains.find(size);
  Fit best = Fit::kNone;
  int tried = 0;
  grains.visit_free(size, [&](SpanId id) {
    if (grains[id].size < size) return ++tried < kMostGapsTried;
    const Fit fit = fit_of(grains[id], size);
    if (fit < best || (best == Fit::kPoor && !is_whole(size))) {
      chosen = id;
      best = fit;
    }
    return best != Fit::kIdeal && ++tried < kMostGapsTried;
  });
  return chosen;
}

// Small blocks take the upper end. They then gather, and do not part the gaps that large ones leave.
std::uint32_t start_in(const Span& gap, std::uint32_t size, bool is_tight) {
  if (is_small(size)) return gap.end() - size;
  const bool can_align = is_tight && is_whole(size) && fit_of(gap, size) == Fit::kGood;
  return can_align ? pages_in(gap).end() - size : gap.start;
}

}  // namespace

inline void Arena::forget_last() {
  if (last_ != nullptr && last_->use == Use::kCached) grains_.release(last_id_);
  last_ = nullptr;
}

[[gnu::noinline, gnu::flatten]] bool Arena::cut(std::uint32_t size) {
  forget_last();
  const bool is_tight = live() >= tight_from_;
  SpanId from = is_tight && !is_small(size) ? gap_for_large(grains_, size) : grains_.find(size);
  if (from == kNoSpan) from = grains_.find_any(size);
  if (from == kNoSpan) return false;
  last_id_ = grains_.take(from, {start_in(grains_[from], size, is_tight), size}, Use::kLive);
  last_ = &grains_[last_id_];
  return true;
}

[[gnu::noinline, gnu::flatten]] bool Arena::look_up(std::uint64_t offset) {
  if (offset % kGrain != 0 || offset >= kArenaAddresses) return false;
  const SpanId id = grains_.spans().starting_at(grains_in(offset));
  if (id == kNoSpan || grains_[id].use != Use::kLive) return false;
  forget_last();
  last_id_ = id;
  last_ = &grains_[id];
  return true;
}

Range Arena::remove_freed() {
  const Range range{last_->start, last_->size};
  grains_.reserve(1, 0);
  forget_last();
  remove(range);
  return range;
}

std::optional<Block> Arena::find(std::uint64_t offset) const {
  const SpanId id = grains_.spans().containing(static_cast<std::uint32_t>(offset / kGrain));
  if (id == kNoSpan || grains_[id].use != Use::kLive) return std::nullopt;
  Block block = describe(grains_[id]);
  block.span = id;
  return offset - block.offset < block.bytes ? std::optional(block) : std::nullopt;
}

std::optional<Block> Arena::set_pin(std::uint64_t offset, Pin pin, bool on) {
  auto block = find(offset);
  if (block) block->pins = grains_[block->span].pins = on ? block->pins | pin : block->pins & ~pin;
  return block;
}

void Arena::add(Range range) {
  grains_.add(range);
  grains_held_ += range.size;
}

std::vector<Range> Arena::remove_free() {
  forget_last();
  std::vector<Range> ranges;
  grains_.visit_free(1, [&](SpanId id) {
    ranges.push_back({grains_[id].start, grains_[id].size});
    return true;
  });
  for (const Range range : ranges) remove(range);
  return ranges;
}

std::vector<Range> Arena::remove_spare_pages(std::uint32_t least) {
  forget_last();
  std::vector<Range> pages;
  grains_.visit_free(kPageGrains, [&](SpanId id) {
    const Span& gap = grains_[id];
    const bool is_spare = gap.size >= least || gap.below == kNoSpan || gap.above == kNoSpan;
    if (is_spare && pages_in(gap).size > 0) pages.push_back(pages_in(gap));
    return true;
  });
  for (const Range range : pages) remove(range);
  return pages;
}

void Arena::remove(Range range) {
  grains_.remove(range);
  grains_held_ -= range.size;
}

bool Arena::is_consistent() const {
  const std::uint64_t unmerged = last_ != nullptr && last_->use == Use::kCached ? last_->size : 0;
  return grains_.is_consistent() && grains_.free_units() + unmerged + live_grains_ == grains_held_;
}

}  // namespace hbmshim::heap
