// Waits for the live memory of neighbours that allow swap, and asks each when it is due.
#pragma once

#include <span>

#include "shim/meeting/neighbours.h"
#include "shim/meeting/standing.h"

namespace hbmshim::meeting {

// Nothing here sleeps: the owner calls advance() until it has its memory. Another user's seat may say
// anything, so a process that is on the card waits only for as long as memory comes, or turns go round.
class Waiter {
 public:
  Waiter(Neighbours& neighbours, Standing& standing, std::uint64_t bytes);
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;
  ~Waiter();

  // False while the seat has another, and once it has been dismissed. It can do nothing then.
  bool is_seated() const;

  // Holders are asked for this much at a time, so that a false one shows soon.
  static constexpr std::uint64_t kLargestAnswer = std::uint64_t{16} << 30;
  struct Lack {
    std::uint64_t bytes = 0;      // without which it is sure to fail
    std::uint64_t to_ask = 0;     // what is likely to be enough
    bool is_of_limit = false;     // then only the group can help
    std::uint64_t elsewhere = 0;  // the most that others can be holding
    std::uint64_t at_hand = 0;
    bool takes_turns = false;
  };
  // Returns whether there is a prospect.
  bool advance(const Lack& lack);
  // For one that has found `room`. Whether that is being made for somebody ahead.
  bool must_give_way(std::uint64_t room);
  // While the process is stuck on another card, it asks nobody here, and nobody waits behind it.
  void set_stuck_elsewhere(bool is_stuck);

  bool is_asking() const { return want_.question != 0; }
  bool is_stuck() const { return is_stuck_; }
  // How often holders have given memory.
  int gifts() const { return gifts_; }
  // Whether a holder keeps failing to pause. Its kernels may be waiting for this very process.
  bool is_deadlocked() const;
  // The neighbour that it asks or waits for.
  const std::optional<Seat>& awaited() const { return awaited_; }

  void served() { outcome_ = if_served_; }

 private:
  struct Refusals {
    int count = 0;
    bool cannot_pause = false;
    Clock::time_point rest_until;
  };

  std::vector<Seat> look();
  bool is_answered(std::span<const Seat> seats);
  std::vector<Seat> holders_among(std::vector<Seat> seats, const Lack& lack, Clock::time_point deadline);
  const Seat* first_ahead(std::span<const Seat> seats) const;
  Clock::duration timeout(std::span<const Seat> seats) const;
  bool note_room(std::uint64_t room);
  void ask(const Seat& holder);
  void withdraw();
  void publish();

  Neighbours& neighbours_;
  Standing& standing_;
  Seat self_;
  Want& want_ = self_.record.swap.want;
  Standing::Outcome outcome_ = Standing::Outcome::kFailed;
  Standing::Outcome if_served_ = Standing::Outcome::kServed;
  bool is_stuck_ = false;
  bool is_stuck_elsewhere_ = false;

  std::optional<Seat> awaited_;
  Clock::time_point answer_due_;
  std::map<Id, Refusals> refusals_;
  int gifts_ = 0;

  std::optional<Clock::time_point> idle_horizon_;
  std::uint64_t most_room_ = 0;
  Clock::time_point last_progress_ = Clock::now();
  Id behind_ = 0;
  int changes_ahead_ = 0;
  std::optional<Clock::time_point> giving_way_until_;
};

}  // namespace hbmshim::meeting
