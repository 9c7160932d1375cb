// The records that stand for what was dropped from the start of a trace, tags 64 to 79. The rules of
// records.h hold here too. Only a trace of kThinnedVersion has them.
#pragma once

#include "tracer/format/amount.h"

namespace hbmshim::trace {

// The default of `report --short-lived`, and the only one for which dropped blocks are counted.
inline constexpr std::uint64_t kShortLivedNs = 10'000'000;

// This many records were dropped here. Later ones have the numbers that they had before.
struct Skipped {
  static constexpr std::uint8_t kTag = 64;
  std::uint64_t allocations = 0;
  std::uint64_t tensors = 0;
  std::uint64_t steps = 0;
  HBMSHIM_FIELDS(allocations, tensors, steps)
};

// The sum of the dropped allocations of one stack. All of them have ended.
struct DroppedBlocks {
  static constexpr std::uint8_t kTag = 65;
  Origin origin;  // without a thread
  Route route = Route::kPool;
  std::int32_t device = 0;
  Amount allocated;
  Amount reclaimed;  // by FreeCause::kContextEnded
  Amount short_lived;
  HBMSHIM_FIELDS(origin, route, device, allocated, reclaimed, short_lived)
};

// Nothing after this record was dropped.
struct Thinned {
  static constexpr std::uint8_t kTag = 66;
  std::uint64_t records = 0;  // that were dropped
  std::uint64_t refusals = 0;
  std::uint64_t raised = 0;
  HBMSHIM_FIELDS(records, refusals, raised)
};

}  // namespace hbmshim::trace
