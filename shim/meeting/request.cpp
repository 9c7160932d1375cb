#include "shim/meeting/request.h"

#include <algorithm>

#include "shim/base/timeouts.h"
#include "text/size.h"

namespace hbmshim::meeting {

Request::Request(Neighbours& neighbours, To to, Offer offer)
    : neighbours_(neighbours),
      offer_(offer),
      entry_{Neighbours::request_mark(offer), to == To::kGroup ? neighbours.topics_.back() : neighbours.card_,
             random_id()} {}

Request::~Request() {
  neighbours_.roster_.set(entry_, false);
  const std::lock_guard lock(neighbours_.mutex_);
  for (const Id holder : rung_) neighbours_.timeouts_.erase(holder);
}

// The request is marked only once there is somebody to hear it.
std::vector<Id> Request::pending_holders() {
  Roster& roster = neighbours_.roster_;
  auto [holders, is_jammed] = roster.list(Neighbours::offer_mark(offer_), entry_.topic);
  // Where a lock hides the offers, the seats still tell who has something.
  for (const Seat& seat : is_jammed ? read_all_seats(roster.path()) : std::vector<Seat>()) {
    const Unused& unused = seat.record.unused;
    if (seat.uuid == neighbours_.uuid_ && seat.id != neighbours_.id_ &&
        (entry_.topic == neighbours_.card_ || entry_.topic == seat.record.group_topic) &&
        (offer_ == Offer::kHoles ? unused.movable_holes : unused.idle) > 0)
      holders.push_back(seat.id);
  }
  std::erase_if(holders, [&](Id holder) { return roster.has({Mark::kAnswered, holder, entry_.id}); });
  for (const Id holder : holders) {
    if (!rung_.insert(holder).second) continue;
    roster.set(entry_, true);
    ring(holder);
  }
  return holders;
}

bool Request::is_answered() {
  const std::vector<Id> holders = pending_holders();
  const auto is_hopeless = [&](Id holder) {
    constexpr int kMostTimeouts = 2;
    std::unique_lock lock(neighbours_.mutex_);
    const int timeouts = neighbours_.timeouts_.contains(holder) ? neighbours_.timeouts_.at(holder) : 0;
    lock.unlock();
    if (timeouts == 0 || timeouts >= kMostTimeouts) return timeouts > 0;
    const std::optional<Seat> seat = neighbours_.seat_of(holder);
    return !seat || seat->is_silent;
  };
  return holders.empty() ||
         (Clock::now() - start_ > timeouts::kUnresponsive && std::ranges::all_of(holders, is_hopeless));
}

std::string Request::give_up() {
  constexpr std::size_t kMostNamed = 5;
  constexpr std::size_t kMostRemembered = 4096;
  const std::vector<Id> holders = pending_holders();
  std::string names;
  for (std::size_t i = 0; i < std::min(holders.size(), kMostNamed); ++i) {
    const std::optional<Seat> seat = neighbours_.seat_of(holders[i]);
    if (i > 0) names += "; ";
    names += seat ? seat->describe() + ", with " +
                        size_text(seat->record.unused.idle + seat->record.unused.holes) + " unused"
                  : "a process that has no seat in the runtime folder";
  }
  if (holders.size() > kMostNamed) names += "; and " + std::to_string(holders.size() - kMostNamed) + " more";

  for (const Id holder : holders) {
    const std::optional<Seat> seat = neighbours_.seat_of(holder);
    const std::lock_guard lock(neighbours_.mutex_);
    if (neighbours_.timeouts_.size() > kMostRemembered) neighbours_.timeouts_.clear();
    // A stopped holder gets its full time again as soon as it goes on.
    int& timeouts = neighbours_.timeouts_[holder];
    timeouts = seat && seat->is_silent ? 1 : timeouts + 1;
    rung_.erase(holder);
  }
  return names;
}

}  // namespace hbmshim::meeting
