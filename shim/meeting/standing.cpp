#include "shim/meeting/standing.h"

#include <algorithm>

#include "shim/base/timeouts.h"

namespace hbmshim::meeting {

Tenure Standing::tenure() const {
  Tenure tenure{residence_, settings_.priority};
  // The times change with every GPU call, and each change is a write to the seat.
  if (settings_.swap == 0) return tenure;
  const std::lock_guard lock(mutex_);
  return {tenure.residence, tenure.priority, 1, last_call_.load() + settings_.swap_after, stays_until_,
          turn_from_,       settings_.turn};
}

void Standing::set_residence(Residence residence) {
  residence_ = residence;
  const std::lock_guard lock(mutex_);
  if (residence != Residence::kOnCard && was_served_) has_place_ = was_served_ = false;
}

Clock::time_point Standing::begin_wait() {
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = Clock::now();
  const bool turn_is_over = was_served_ && now > std::max(turn_from_ + settings_.turn, stays_until_);
  if (!has_place_ || (waits_ == 0 && turn_is_over)) {
    since_ = now;
    has_place_ = true;
    was_served_ = false;
  }
  ++waits_;
  return since_;
}

void Standing::end_wait(Outcome outcome) {
  const std::lock_guard lock(mutex_);
  --waits_;
  if (outcome == Outcome::kFailed && waits_ == 0) has_place_ = was_served_;
  if (outcome == Outcome::kFailed || outcome == Outcome::kPostponed) return;
  const Clock::time_point now = Clock::now();
  last_call_ = now;
  stays_until_ = now + std::max<Clock::duration>(timeouts::kShortestStay, outcome == Outcome::kServedInSpite
                                                                              ? settings_.turn
                                                                              : Clock::duration{});
  if (!was_served_ && outcome != Outcome::kServedOutOfTurn) turn_from_ = now;
  was_served_ = true;
}

}  // namespace hbmshim::meeting
