#include "shim/meeting/waiter.h"

#include <algorithm>

#include "shim/base/scope_exit.h"
#include "shim/base/timeouts.h"
#include "shim/meeting/turns.h"

namespace hbmshim::meeting {
namespace {

constexpr int kMostRefusals = 3;

}  // namespace

std::unique_ptr<Waiter> Waiter::join(Neighbours& neighbours, Standing& standing, std::uint64_t bytes) {
  if (neighbours.has_waiter_.exchange(true)) return nullptr;
  ScopeExit undo([&] { neighbours.has_waiter_ = false; });
  std::unique_ptr<Waiter> waiter(new Waiter(neighbours, standing, bytes));
  undo.cancel();
  return waiter;
}

Waiter::Waiter(Neighbours& neighbours, Standing& standing, std::uint64_t bytes)
    : neighbours_(neighbours), standing_(standing), self_{.id = neighbours.id_} {
  want_ = {.bytes = std::max<std::uint64_t>(bytes, 1), .since = standing.begin_wait()};
  publish();
}

Waiter::~Waiter() {
  withdraw();
  standing_.end_wait(outcome_);
  want_ = {};
  publish();
  neighbours_.has_waiter_ = false;
}

void Waiter::publish() {
  self_.record.swap.tenure = standing_.tenure();
  neighbours_.publish([&](SeatRecord& record) {
    record.swap.tenure = self_.record.swap.tenure;
    record.swap.want = want_;
  });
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

bool Waiter::must_give_way() {
  const std::vector<Seat> seats = look();
  withdraw();
  want_.lacks = want_.is_stuck = 0;
  publish();
  const Seat* ahead = first_ahead(seats);
  has_passed_ = ahead != nullptr;
  if (ahead == nullptr || (ahead->record.swap.want.question == 0 && ahead->record.swap.want.lacks > 0))
    return false;
  awaited_ = *ahead;
  if (!giving_way_until_) giving_way_until_ = Clock::now() + timeouts::kGivingWay;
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
  // A holder that has given, and holds as much as before, would be asked for ever.
  if (answer == Answer::kGiven &&
      holder->record.swap.holding.swappable < awaited_->record.swap.holding.swappable) {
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
    return entry.second.cannot_pause && entry.second.count >= 2 * kMostRefusals;
  });
}

std::vector<Seat> Waiter::holders_among(std::vector<Seat> seats, const Lack& lack) {
  const Clock::time_point now = Clock::now();
  const bool is_patient = self_.record.swap.tenure.allows_swap != 0;
  // A process that is off the card has no other way, so it goes on asking those who have refused.
  const bool is_away = self_.record.swap.tenure.residence != Residence::kOnCard;
  std::erase_if(seats, [&](const Seat& seat) {
    const auto refused = refusals_.find(seat.id);
    const bool has_refused = refused != refusals_.end() && refused->second.count >= kMostRefusals &&
                             !(is_patient && refused->second.cannot_pause) &&
                             (!is_away || now < refused->second.rest_until);
    return has_refused || !due_at(seat, self_) || (lack.is_of_limit && !neighbours_.is_in_group(seat));
  });
  if (!is_patient && !is_away) {
    if (!horizon_) {
      horizon_ = now;
      for (const Seat& seat : seats) {
        const Clock::time_point due = due_at(seat, self_).value_or(now);
        if (due < now + timeouts::kLongestWaitForIdle)
          horizon_ = std::max(*horizon_, due + timeouts::kShortestStay);
      }
    }
    std::erase_if(seats, [&](const Seat& seat) {
      return due_at(seat, self_) > std::max(*horizon_, now) && !will_make_way(seat, self_, now);
    });
  }
  std::ranges::sort(seats, [&](const Seat& one, const Seat& other) { return leaves_first(one, other, now); });
  return seats;
}

bool Waiter::advance(const Lack& lack) {
  const std::vector<Seat> seats = look();
  giving_way_until_.reset();
  if (is_asking() && !is_answered(seats)) return true;
  const bool was_asking = is_asking();
  withdraw();
  // The caller's figures are from before the answer. The seat still shows the question, so others give way.
  if (was_asking) return true;

  const Clock::time_point now = Clock::now();
  const std::vector<Seat> holders = holders_among(seats, lack);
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
  const std::uint64_t least = std::max<std::uint64_t>(lack.bytes, 1);
  const bool has_prospect = std::min(at_best, lack.elsewhere) >= least;
  want_.lacks = std::max(lack.to_ask, least);
  want_.is_stuck = has_prospect && by_turns >= least ? 0 : 1;

  const Seat* ahead = self_.record.swap.tenure.allows_swap != 0 ? first_ahead(seats) : nullptr;
  if (ahead != nullptr && std::exchange(behind_, ahead->id) != ahead->id)
    behind_until_ = now + 2 * self_.record.swap.tenure.turn + timeouts::kGivingWay;
  has_passed_ = ahead != nullptr;
  const bool waits_behind = ahead != nullptr && now < behind_until_;

  awaited_.reset();
  if (!holders.empty()) awaited_ = holders.front();
  if (has_prospect && !waits_behind && first_due != nullptr && at_once >= least) {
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
  want_.question = random_id() + 1;
  const std::uint64_t bytes = std::min(want_.lacks, holder.record.swap.holding.swappable);
  answer_due_ =
      Clock::now() + timeouts::kSwapAnswer + bytes / timeouts::kSlowestCopy * std::chrono::seconds(1);
  publish();
  neighbours_.roster_.set({Mark::kAddresses, holder.id, self_.id}, true);
  ring(holder.id);
}

void Waiter::withdraw() {
  if (std::exchange(want_.question, 0) != 0)
    neighbours_.roster_.set({Mark::kAddresses, static_cast<Id>(want_.holder), self_.id}, false);
}

}  // namespace hbmshim::meeting
