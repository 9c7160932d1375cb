#include "tracer/format/moves.h"

#include <algorithm>

namespace hbmshim::trace {

Pauses& Pauses::operator+=(const Pause& pause) {
  return *this += Pauses{.count = 1,
                         .given_up = pause.splits == 0 ? 1U : 0U,
                         .total_ns = pause.duration_ns,
                         .longest_ns = pause.duration_ns,
                         .splits = pause.splits,
                         .moved = pause.moved,
                         .freed = pause.freed};
}

Pauses& Pauses::operator+=(const Pauses& other) {
  count += other.count;
  given_up += other.given_up;
  total_ns += other.total_ns;
  longest_ns = std::max(longest_ns, other.longest_ns);
  splits += other.splits;
  moved += other.moved;
  freed += other.freed;
  return *this;
}

Swaps& Swaps::operator+=(const Swap& swap) {
  using enum SwapEvent;
  const bool leaves = swap.event == kSwapped || swap.event == kSuspended;
  return *this += Swaps{.swapped = swap.event == kSwapped ? 1U : 0U,
                        .suspended = swap.event == kSuspended ? 1U : 0U,
                        .returned = swap.event == kReturned ? 1U : 0U,
                        .stayed = swap.event == kStayed ? 1U : 0U,
                        .copied_out = leaves ? swap.copied : 0,
                        .not_copied = leaves ? swap.not_copied : 0,
                        .copied_in = leaves ? 0 : swap.copied,
                        .moving_ns = swap.duration_ns,
                        .held_ns = swap.held_ns,
                        .most_pinned = swap.pinned,
                        .last_obstacle = swap.obstacle};
}

Swaps& Swaps::operator+=(const Swaps& other) {
  for (const auto figure :
       {&Swaps::swapped, &Swaps::suspended, &Swaps::returned, &Swaps::stayed, &Swaps::copied_out,
        &Swaps::not_copied, &Swaps::copied_in, &Swaps::moving_ns, &Swaps::held_ns})
    this->*figure += other.*figure;
  most_pinned = std::max(most_pinned, other.most_pinned);
  if (!other.last_obstacle.empty()) last_obstacle = other.last_obstacle;
  return *this;
}

}  // namespace hbmshim::trace
