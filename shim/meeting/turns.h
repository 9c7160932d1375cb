// Who makes way for whom, and when. Holders and waiters go by the same rules.
#pragma once

#include <optional>
#include <span>

#include "shim/meeting/seat.h"

namespace hbmshim::meeting {

// One order for all waiters, so that two can never hold half each: by priority, and then by age.
bool is_ahead(const Seat& one, const Seat& other);

// When `holder` has to give `waiter` its memory, as things stand. Nothing if it has none to give.
inline constexpr Clock::time_point kAfterItsTurn = Clock::time_point::max();
std::optional<Clock::time_point> due_at(const Seat& holder, const Seat& waiter);

// Whether the waiter can count on it now or by taking turns, and not only if the holder falls idle.
bool will_make_way(const Seat& holder, const Seat& waiter, Clock::time_point now);

// Whether `one` is to be asked before `other`: those that are off the card already, then the idle ones, each
// by lowest priority and longest idle.
bool leaves_first(const Seat& one, const Seat& other, Clock::time_point now);

}  // namespace hbmshim::meeting
