// Chooses where chunks must be mapped so that a block fits, when no mapped range does.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "shim/heap/heap.h"

namespace hbmshim::heap {

// Chunks go into a run of empty slots, beside the free pages that leave the fewest to map. Idle chunks from
// elsewhere are moved there before new ones are asked for. No block moves.
//
// The mapping happens without the heap's lock, so the plan keeps those free pages and the idle chunks out of
// the heap until finish(). Only one growth may be under way.
class Growth {
 public:
  // Nothing if the reservation has no room, or if more than `new_chunks` chunks would have to be created.
  // The heap is then unchanged.
  static std::optional<Growth> begin(Heap& heap, std::uint64_t bytes, std::uint64_t new_chunks);

  Slot first_slot() const { return first_slot_; }
  Slot slot_count() const { return slot_count_; }
  // The slots of the chunks to move; never more than slot_count().
  const std::vector<Slot>& donors() const { return donors_; }

  // `has_chunk` says how it went, for the run and for the donors. If all went well, the block now fits.
  void finish(Heap& heap, FunctionRef<bool(Slot)> has_chunk) const;

 private:
  static Growth plan_for_gap(const Heap& heap, Slot first, Slot end, std::uint32_t pages);

  Slot first_slot_ = 0;
  Slot slot_count_ = 0;  // 0: the block does not fit here
  Range below_;
  Range above_;
  std::vector<Slot> donors_;
};

}  // namespace hbmshim::heap
