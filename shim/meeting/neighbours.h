// A process among the others on one card: what it sees of them, offers to them and answers them.
//
// A process marks in the Roster that it has something to give. One that is short of memory marks a request,
// and rings those. Each decides for itself, gives what it can, and then marks its answer.
#pragma once

#include <atomic>
#include <map>

#include "shim/base/runtime_dir.h"
#include "shim/meeting/seat.h"

namespace hbmshim::meeting {

// What a process can be asked for. Holes cost their holder a pause, so they are asked for last.
enum class Offer : std::uint8_t { kIdleChunks, kHoles };

// Memory that others would give back.
struct Spare {
  std::uint64_t on_card = 0;
  std::uint64_t in_group = 0;  // the part that counts against this process's limit
};

class Waiter;

// Thread-safe. Nothing here waits for another process.
class Neighbours {
 public:
  struct Self {
    std::string uuid;
    std::uint64_t card_bytes = 0;
    std::string group;                // empty: none
    std::optional<uid_t> group_user;  // nothing if all users share the group
  };
  // Never fails: without the meeting place there are no neighbours, and a warning says why.
  Neighbours(const std::string& runtime_dir, const Self& self);

  void publish(FunctionRef<void(SeatRecord&)> change);
  // A sign of life, due every timeouts::kLookout. It also mends what a cleaner has removed.
  void keep_seat();

  bool are_there() const { return roster_.has_any(Mark::kPresent, card_); }
  std::vector<Seat> seats() const { return seats_with(Mark::kPresent); }
  // Of those that answer. With kPossible also what may turn out to be pinned or in use.
  enum class Count : std::uint8_t { kSure, kPossible };
  Spare spare(Count count) const;

  // Those that answer, with no priority above `max_priority` unless they are root's.
  std::vector<Seat> rivals(int max_priority) const;
  // What they would swap out for a process with this tenure.
  Spare swappable(const Tenure& tenure, bool can_move, int max_priority) const;
  bool is_in_group(const Seat& seat) const {
    return topics_.size() > 1 && seat.record.group_topic == topics_.back();
  }
  // Takes the Waiter off the seat, whose thread may be held from now on.
  void dismiss_waiter();
  // As the others see it.
  Seat own_seat();
  // Whether there may be an Order, or a Waiter's question, for this process.
  bool is_addressed() const { return roster_.has_any(Mark::kAddresses, id_); }
  const Roster& roster() const { return roster_; }

  void offer(Offer offer, bool offers);
  bool offers_any() const { return offers_ != 0; }
  // Those that this process has not answered, on the card and in its group. For one thread only.
  Roster::List open_requests(Offer offer);
  void answer(Offer offer, Id request);
  // Only a hint: any thread may call it.
  bool may_be_asked() const;

 private:
  friend class Request;
  friend class Waiter;

  static Mark offer_mark(Offer offer) {
    return offer == Offer::kHoles ? Mark::kOffersHoles : Mark::kOffersIdle;
  }
  static Mark request_mark(Offer offer) {
    return offer == Offer::kHoles ? Mark::kAsksHoles : Mark::kAsksIdle;
  }

  int attach();
  std::optional<Seat> seat_of(Id id) const { return read_seat(roster_.path(), uuid_, id); }
  std::vector<Seat> seats_with(Mark mark) const { return read_seats(roster_, mark, uuid_); }

  const std::string uuid_;
  const Id id_ = own_id();
  const Topic card_;
  std::vector<Topic> topics_;  // the card, and then the group if there is one
  Roster roster_;
  const LastingFolder place_;
  std::atomic<unsigned> offers_ = 0;  // a bit for each Offer
  std::map<Id, Offer> answered_;

  std::mutex mutex_;  // for the rest
  SeatFile seat_;
  SeatRecord record_;
  const Waiter* waiter_ = nullptr;  // the one that record_ tells of
  std::map<Id, int> timeouts_;      // by holder: the requests in a row that it has not answered
};

}  // namespace hbmshim::meeting
