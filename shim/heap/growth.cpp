#include "shim/heap/growth.h"

#include <algorithm>

#include "shim/base/scope_exit.h"

namespace hbmshim::heap {
namespace {

Range free_span_at(const RangeAllocator& pages, std::uint32_t page) {
  const SpanId id = pages.spans().containing(page);
  if (id == kNoSpan || pages[id].use != Use::kFree) return {};
  return {pages[id].start, pages[id].size};
}

}  // namespace

Growth Growth::plan_for_gap(const Heap& heap, Slot first, Slot end, std::uint32_t pages) {
  const std::uint32_t chunk_pages = heap.geometry().chunk_pages();
  const Range below = first > 0 ? free_span_at(heap.pages_, first * chunk_pages - 1) : Range{};
  const Range above = free_span_at(heap.pages_, end * chunk_pages);
  const auto slots_beside = [&](std::uint32_t free_pages) {
    return std::max<Slot>(1, static_cast<Slot>(divide_up(saturating_sub(pages, free_pages), chunk_pages)));
  };

  Growth plan;
  const Slot gap = end - first;
  if (slots_beside(below.size + above.size) > gap) return plan;
  plan.slot_count_ = std::min({slots_beside(below.size), slots_beside(above.size), gap});
  const bool from_below = slots_beside(below.size) <= slots_beside(above.size);
  plan.first_slot_ = from_below ? first : end - plan.slot_count_;
  if (plan.first_slot_ == first) plan.below_ = below;
  if (plan.first_slot_ + plan.slot_count_ == end) plan.above_ = above;
  return plan;
}

std::optional<Growth> Growth::begin(Heap& heap, std::uint64_t bytes, std::uint64_t new_chunks) {
  const Geometry& geometry = heap.geometry();
  const auto pages = static_cast<std::uint32_t>(divide_up(bytes, kPage));
  Growth best;
  for (Slot first = heap.next_slot(0, false); first < geometry.slots;) {
    const Slot end = heap.next_slot(first, true);
    Growth plan = plan_for_gap(heap, first, end, pages);
    if (plan.slot_count_ > 0 && (best.slot_count_ == 0 || plan.slot_count_ < best.slot_count_)) {
      best = std::move(plan);
    }
    first = heap.next_slot(end, false);
  }
  if (best.slot_count_ == 0) return std::nullopt;

  heap.pages_.reserve(2 * best.slot_count_ + 2, 0);
  for (const Range range : {best.below_, best.above_}) {
    if (range.size > 0) heap.pages_.remove(range);
  }
  ScopeExit undo([&] { best.finish(heap, [](Slot) { return false; }); });
  if (saturating_sub(best.slot_count_, heap.usage().idle / geometry.chunk_bytes) > new_chunks)
    return std::nullopt;
  best.donors_ = heap.take_idle_chunks(best.slot_count_);
  undo.cancel();
  return best;
}

void Growth::finish(Heap& heap, FunctionRef<bool(Slot)> has_chunk) const {
  for (const Range range : {below_, above_}) {
    if (range.size > 0) heap.pages_.add(range);
  }
  for (Slot slot = first_slot_; slot < first_slot_ + slot_count_; ++slot) {
    if (has_chunk(slot)) heap.add_chunk(slot);
  }
  for (const Slot slot : donors_) {
    if (has_chunk(slot)) heap.add_chunk(slot);
  }
}

}  // namespace hbmshim::heap
