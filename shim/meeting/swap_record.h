// What a seat says about swap.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string>

#include "shim/base/poll.h"

namespace hbmshim::meeting {

// NOLINTBEGIN(performance-enum-size): a SeatRecord must have no padding
// Unless it is on the card, the process's GPU calls are held back. One of them ends kSwapped.
enum class Residence : std::uint64_t { kOnCard, kSwapped, kSuspended };

// How a holder has answered a Waiter.
enum class Answer : std::uint64_t { kGiven, kNotDue, kCannotPause, kCannotMove };

// The steps of an Order. Each of the first three begins once all its processes have done the one before.
enum class Step : std::uint64_t { kNone, kHold, kCopy, kLeave, kResume };
// NOLINTEND(performance-enum-size)

// The process's claim to stay. It is the same on all its cards.
struct Tenure {
  Residence residence = Residence::kOnCard;
  std::int64_t priority = 0;
  std::uint64_t allows_swap = 0;
  Clock::time_point idle_at;
  Clock::time_point stays_until;
  Clock::time_point turn_from;
  Clock::duration turn{};

  bool operator==(const Tenure&) const = default;
};

// Its memory on this card, in bytes.
struct Holding {
  std::uint64_t listens = 0;  // it has a thread that takes orders and questions
  std::uint64_t movable = 0;
  std::uint64_t swappable = 0;  // the part of that for which HBMSHIM_SWAP has room
  std::uint64_t pinned = 0;
  std::uint64_t swapped = 0;

  bool operator==(const Holding&) const = default;
};

// While it waits for others' memory on this card.
struct Want {
  std::uint64_t bytes = 0;  // 0: it does not
  std::uint64_t lacks = 0;
  Clock::time_point since;
  std::uint64_t takes_turns = 0;  // it can give back what it takes
  std::uint64_t is_stuck = 0;     // no turn will give it enough, so nobody waits behind it
  std::uint64_t holder = 0;       // the Id of the one that it asks, or else waits for
  std::uint64_t question = 0;     // 0: it asks nothing

  bool operator==(const Want&) const = default;
};

struct Answered {
  std::uint64_t question = 0;
  Answer answer = Answer::kGiven;

  bool operator==(const Answered&) const = default;
};

// To the last Order.
struct Reply {
  std::uint64_t order = 0;
  Step done = Step::kNone;
  std::uint64_t has_failed = 0;
  std::uint64_t may_pass = 0;  // the obstacle is the program's work, so another try may succeed

  bool operator==(const Reply&) const = default;
};

// On this card, since the process started.
struct SwapTotals {
  std::uint64_t departures = 0;
  std::uint64_t returns = 0;
  std::uint64_t copied_out = 0;
  std::uint64_t not_copied = 0;  // left the card unchanged, or all zero
  std::uint64_t copied_in = 0;
  std::uint64_t moving_ns = 0;  // spent leaving and returning
  std::uint64_t held_ns = 0;    // for which GPU calls have waited, up to the last return

  bool operator==(const SwapTotals&) const = default;
};

struct SwapRecord {
  Tenure tenure;
  Holding holding;
  Want want;
  std::array<Answered, 4> answers{};  // the latest first
  Reply reply;
  SwapTotals totals;
  // Of the move that is under way, in bytes.
  std::uint64_t moved = 0;
  std::uint64_t to_move = 0;
  std::array<char, 192> obstacle_text{};  // why the last attempt to leave or return has failed

  bool operator==(const SwapRecord&) const = default;

  std::string obstacle() const {
    return {obstacle_text.data(), strnlen(obstacle_text.data(), obstacle_text.size())};
  }
  void set_obstacle(const std::string& text) {
    obstacle_text = {};
    text.copy(obstacle_text.data(), obstacle_text.size());
  }
};

}  // namespace hbmshim::meeting
