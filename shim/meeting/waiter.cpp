#include "shim/meeting/waiter.h"

#include <algorithm>

#include "shim/base/timeouts.h"
#include "shim/meeting/turns.h"

namespace hbmshim::meeting {
namespace {

constexpr int kMostRefusals = 3;
constexpr int kLongestLine = 64;

}  // namespace

Waiter::Waiter(Neighbours& neighbours, Standing& standing, std::uint64_t bytes)
    : neighbours_(neighbours), standing_(standing), self_{.id = neighbours.id_} {
  want_ = {.bytes = std::max<std::uint64_t>(bytes, 1), .since = standing.begin_wait()};
  neighbours.publish([&](SeatRecord& /*record*/) {
    if (neighbours.waiter_ == nullptr) neighbours.waiter_ = this;
  });
  publish();
}

Waiter::~Waiter() {
  withdraw();
  standing_.end_wait(is_seated() || outcome_ != Standing::Outcome::kFailed ? outcome_
                                                                           : Standing::Outcome::kPostponed);
  want_ = {};
  publish();
  neighbours_.publish([&](SeatRecord& /*record*/) {
    if (neighbours_.waiter_ == this) neighbours_.waiter_ = nullptr;
  });
}

bool Waiter::is_seated() const {
  const std::lock_guard lock(neighbours_.mutex_);
  return neighbours_.waiter_ == this;
}

void Waiter::publish() {
  self_.record.swap.tenure = standing_.tenure();
  want_.is_stuck = want_.bytes > 0 && (is_stuck_ || is_stuck_elsewhere_) ? 1 : 0;
  neighbours_.publish([&](SeatRecord& record) {
    record.swap.tenure = self_.record.swap.tenure;
    if (neighbours_.waiter_ == this) record.swap.want = want_;
  });
}

void Waiter::set_stuck_elsewhere(bool is_stuck) {
  is_stuck_elsewhere_ = is_stuck;
  publish();
}

bool Waiter::note_room(std::uint64_t room) {
  if (room <= most_room_) return false;
  most_room_ = room;
  last_progress_ = Clock::now();
  return true;
}

std::vector<Seat> Waiter::look() {
  self_.record.swap.tenure = standing_.tenure();
  return neighbours_.rivals(standing_.max_priority());
}

const Seat* Waiter::first_ahead(std::span<const Seat> seats) const {
  const Seat* first = &self_;
  for (const Seat& seat : seats) {
    const Want& want = seat.record.swap.want;
    if (want.bytes > 0 && want.is_stuck == 0 && is_ahead(seat, *first)) first = &seat;
  }
  return first != &self_ ? first : nullptr;
}

bool Waiter::must_give_way(std::uint64_t room) {
  using enum Standing::Outcome;
  const std::vector<Seat> seats = look();
  withdraw();
  want_.lacks = 0;
  is_stuck_ = false;
  publish();
  const Seat* ahead = first_ahead(seats);
  if_served_ = ahead != nullptr ? kServedOutOfTurn : kServed;
  if (ahead == nullptr || (ahead->record.swap.want.question == 0 && ahead->record.swap.want.lacks > 0))
    return false;
  awaited_ = *ahead;
  if (note_room(room) || !giving_way_until_) giving_way_until_ = Clock::now() + timeouts::kGivingWay;
  if_served_ = kServedInSpite;
  return Clock::now() < *giving_way_until_;
}

bool Waiter::is_answered(std::span<const Seat> seats) {
  const auto holder = std::ranges::find(seats, want_.holder, &Seat::id);
  if (holder == seats.end()) return true;
  const auto& answers = holder->record.swap.answers;
  const auto* answered = std::ranges::find(answers, want_.question, &Answered::question);
  if (answered == answers.end() && Clock::now() < answer_due_) return false;

  const Answer answer = answered != answers.end() ? answered->answer : Answer::kCannotMove;
  Refusals& refusals = refusals_[holder->id];
  if (answer == Answer::kGiven) {
    ++gifts_;
  } else if (answer == Answer::kNotDue) {
    refusals.rest_until = Clock::now() + timeouts::kKeeperRound;
  } else {
    refusals.cannot_pause = answer == Answer::kCannotPause;
    refusals.count = refusals.cannot_pause ? refusals.count + 1 : kMostRefusals;
    refusals.rest_until = Clock::now() + refusals.count * timeouts::kPauseIfWanted;
  }
  return true;
}

bool Waiter::is_deadlocked() const {
  return std::ranges::any_of(refusals_, [](const auto& entry) {
    return entry.second.cannot_pause && entry.second.count >= kMostRefusals;
  });
}

// For how long it waits without any progress.
Clock::duration Waiter::timeout(std::span<const Seat> seats) const {
  if (want_.takes_turns == 0) return timeouts::kLongestWaitForIdle;
  Clock::duration turn = self_.record.swap.tenure.turn;
  for (const Seat& seat : seats)
    turn = std::max(turn, std::min(seat.record.swap.tenure.turn, timeouts::kLongestForeignTurn));
  return timeouts::kGivingWay + 2 * turn;
}

std::vector<Seat> Waiter::holders_among(std::vector<Seat> seats, const Lack& lack,
                                        Clock::time_point deadline) {
  const Clock::time_point now = Clock::now();
  // A process that is off the card has no other way, so it waits for anybody, and asks again.
  const bool is_away = self_.record.swap.tenure.residence != Residence::kOnCard;
  std::erase_if(seats, [&](const Seat& seat) {
    const auto refused = refusals_.find(seat.id);
    const bool has_refused = refused != refusals_.end() && refused->second.count >= kMostRefusals &&
                             (!is_away || now < refused->second.rest_until);
    return has_refused || !due_at(seat, self_) || (lack.is_of_limit && !neighbours_.is_in_group(seat));
  });
  if (!idle_horizon_) {
    idle_horizon_ = now;
    for (const Seat& seat : seats) {
      const Clock::time_point idle_at = seat.record.swap.tenure.idle_at;
      if (idle_at < now + timeouts::kLongestWaitForIdle)
        idle_horizon_ = std::max(*idle_horizon_, idle_at + timeouts::kShortestStay);
    }
  }
  std::erase_if(seats, [&](const Seat& seat) {
    const Clock::time_point due = due_at(seat, self_).value_or(now);
    const bool is_in_time = due <= *idle_horizon_ ||
                            (will_make_way(seat, self_, now) && (due <= deadline || due == kAfterItsTurn));
    return !is_away && (now > deadline || !is_in_time);
  });
  std::ranges::sort(seats, [&](const Seat& one, const Seat& other) { return leaves_first(one, other, now); });
  return seats;
}

bool Waiter::advance(const Lack& lack) {
  const std::vector<Seat> seats = look();
  giving_way_until_.reset();
  note_room(lack.at_hand);
  if (is_asking()) {
    // The caller's figures are from before the answer. Until the next call the seat still shows the question,
    // so that others give way.
    if (is_answered(seats)) withdraw();
    return true;
  }

  const Clock::time_point now = Clock::now();
  want_.takes_turns = lack.takes_turns ? 1 : 0;
  const Seat* ahead = lack.takes_turns ? first_ahead(seats) : nullptr;
  if (const Id first = ahead != nullptr ? ahead->id : 0;
      std::exchange(behind_, first) != first && ++changes_ahead_ < kLongestLine)
    last_progress_ = now;
  const Clock::time_point deadline = last_progress_ + timeout(seats);
  const bool waits_behind = ahead != nullptr && now < deadline;
  if_served_ = ahead != nullptr ? Standing::Outcome::kServedOutOfTurn : Standing::Outcome::kServed;

  const std::vector<Seat> holders = holders_among(seats, lack, deadline);
  std::uint64_t at_best = 0;
  std::uint64_t by_turns = 0;
  std::uint64_t at_once = 0;
  const Seat* first_due = nullptr;
  for (const Seat& holder : holders) {
    const std::uint64_t bytes = holder.record.swap.holding.swappable;
    at_best += bytes;
    by_turns += will_make_way(holder, self_, now) ? bytes : 0;
    if (due_at(holder, self_) > now ||
        (refusals_.contains(holder.id) && now < refusals_[holder.id].rest_until))
      continue;
    at_once += bytes;
    if (first_due == nullptr) first_due = &holder;
  }
  // One that is taking its memory right now does not show it yet.
  const bool is_being_served = waits_behind && ahead->record.swap.want.takes_turns != 0;
  const std::uint64_t least = std::max<std::uint64_t>(lack.bytes, 1);
  const bool has_prospect = lack.elsewhere >= least && (at_best >= least || is_being_served);
  want_.lacks = std::max(lack.to_ask, least);
  is_stuck_ = !has_prospect || (by_turns < least && !is_being_served);

  awaited_.reset();
  if (has_prospect) awaited_ = holders.empty() ? *ahead : holders.front();
  if (has_prospect && !waits_behind && !is_stuck_elsewhere_ && first_due != nullptr && at_once >= least) {
    ask(*first_due);
  } else {
    want_.holder = awaited_ ? awaited_->id : 0;
    publish();
  }
  return has_prospect;
}

void Waiter::ask(const Seat& holder) {
  awaited_ = holder;
  want_.holder = holder.id;
  want_.question = random_id() | 1;
  const std::uint64_t bytes = std::min({want_.lacks, holder.record.swap.holding.swappable, kLargestAnswer});
  answer_due_ =
      Clock::now() + timeouts::kSwapAnswer + bytes / timeouts::kSlowestCopy * std::chrono::seconds(1);
  publish();
  neighbours_.roster_.set({Mark::kAddresses, holder.id, static_cast<Id>(want_.question)}, true);
  ring(holder.id);
}

void Waiter::withdraw() {
  if (const auto question = static_cast<Id>(std::exchange(want_.question, 0)); question != 0)
    neighbours_.roster_.set({Mark::kAddresses, static_cast<Id>(want_.holder), question}, false);
}

}  // namespace hbmshim::meeting
