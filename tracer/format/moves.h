// The sums of pauses and of swaps. As records they stand for those that were dropped, like the ones in
// thinned.h.
#pragma once

#include "tracer/format/records.h"

namespace hbmshim::trace {

// The sum of some Pause.
struct Pauses {
  static constexpr std::uint8_t kTag = 67;
  std::uint64_t count = 0;
  std::uint64_t given_up = 0;  // those without a split
  std::uint64_t total_ns = 0;
  std::uint64_t longest_ns = 0;
  std::uint64_t splits = 0;
  std::uint64_t moved = 0;
  std::uint64_t freed = 0;
  HBMSHIM_FIELDS(count, given_up, total_ns, longest_ns, splits, moved, freed)

  Pauses& operator+=(const Pause& pause);
  Pauses& operator+=(const Pauses& other);
};

// The sum of some Swap.
struct Swaps {
  static constexpr std::uint8_t kTag = 68;
  std::uint64_t swapped = 0;
  std::uint64_t suspended = 0;
  std::uint64_t returned = 0;
  std::uint64_t stayed = 0;
  std::uint64_t copied_out = 0;
  std::uint64_t not_copied = 0;
  std::uint64_t copied_in = 0;
  std::uint64_t moving_ns = 0;
  std::uint64_t held_ns = 0;
  std::uint64_t most_pinned = 0;
  std::string last_obstacle;
  HBMSHIM_FIELDS(swapped, suspended, returned, stayed, copied_out, not_copied, copied_in, moving_ns, held_ns,
                 most_pinned, last_obstacle)

  Swaps& operator+=(const Swap& swap);
  Swaps& operator+=(const Swaps& other);
};

}  // namespace hbmshim::trace
