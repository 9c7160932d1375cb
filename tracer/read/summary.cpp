#include "tracer/read/summary.h"

#include <algorithm>

namespace hbmshim::analysis {

Pauses& Pauses::operator+=(const trace::Pause& pause) {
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

Swaps& Swaps::operator+=(const trace::Swap& swap) {
  using enum trace::SwapEvent;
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

Swaps swaps_of(std::span<const ProcessSummary> processes) {
  Swaps sum;
  for (const ProcessSummary& process : processes) sum += process.swaps;
  return sum;
}

Pauses pauses_of(std::span<const ProcessSummary> processes) {
  Pauses sum;
  for (const ProcessSummary& process : processes) sum += process.pauses;
  return sum;
}

std::string ProcessSummary::label() const {
  if (process.pid == 0) return path;  // the trace ends before it says
  const std::string pid = "pid " + std::to_string(process.pid);
  if (process.rank < 0) return pid + " (" + process.host + ")";
  return "rank " + std::to_string(process.rank) + " (" + process.host + ", " + pid + ")";
}

bool ProcessSummary::lacks_calls() const {
  return truncated || (ending != trace::Ending::kNone && ending != trace::Ending::kExited);
}

std::string ProcessSummary::incompleteness() const {
  if (!damage.empty()) return damage + "; it was read up to there";
  if (truncated) return "the file is truncated, and was read up to the cut";
  switch (ending) {
    case trace::Ending::kExited:
      return "";
    case trace::Ending::kNone:
      return "the process was killed, skipped its exit handlers, or still runs";
    case trace::Ending::kSizeCap:
      return "recording stopped at the size cap";
    case trace::Ending::kWriteFailed:
      return "recording stopped when a write failed, as on a full disk";
  }
  return "recording stopped for a reason that this hbmshim does not know";
}

}  // namespace hbmshim::analysis
