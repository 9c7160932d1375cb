#include "shim/meeting/turns.h"

#include <algorithm>
#include <tuple>

namespace hbmshim::meeting {
namespace {

bool is_in_line(const SwapRecord& swap) { return swap.want.bytes > 0 && swap.want.is_stuck == 0; }

bool take_turns(const SwapRecord& holder, const SwapRecord& waiter) {
  // One that never leaves would starve the other.
  return waiter.tenure.priority == holder.tenure.priority && waiter.want.takes_turns != 0;
}

}  // namespace

bool is_ahead(const Seat& one, const Seat& other) {
  return std::tuple(other.record.swap.tenure.priority, one.record.swap.want.since, one.id) <
         std::tuple(one.record.swap.tenure.priority, other.record.swap.want.since, other.id);
}

std::optional<Clock::time_point> due_at(const Seat& holder, const Seat& waiter) {
  const SwapRecord& held = holder.record.swap;
  const SwapRecord& wanted = waiter.record.swap;
  if (held.holding.swappable == 0) return std::nullopt;
  if (is_in_line(held)) return is_ahead(waiter, holder) ? Clock::time_point{} : kAfterItsTurn;
  if (held.tenure.residence != Residence::kOnCard) return Clock::time_point{};

  Clock::time_point due =
      wanted.tenure.priority > held.tenure.priority ? Clock::time_point{} : held.tenure.idle_at;
  if (take_turns(held, wanted))
    due = std::min(due, std::max(held.tenure.turn_from, wanted.want.since) + held.tenure.turn);
  return std::max(due, held.tenure.stays_until);
}

bool will_make_way(const Seat& holder, const Seat& waiter, Clock::time_point now) {
  const SwapRecord& held = holder.record.swap;
  const SwapRecord& wanted = waiter.record.swap;
  const auto due = due_at(holder, waiter);
  return due && (*due <= now || wanted.tenure.priority > held.tenure.priority || take_turns(held, wanted));
}

bool leaves_first(const Seat& one, const Seat& other, Clock::time_point now) {
  const auto rank = [&](const Seat& seat) {
    const Tenure& tenure = seat.record.swap.tenure;
    return std::tuple(tenure.residence == Residence::kOnCard, tenure.idle_at > now, tenure.priority,
                      tenure.idle_at);
  };
  return rank(one) < rank(other);
}

}  // namespace hbmshim::meeting
