// Waits for the live memory of neighbours that allow swap, and asks each when it is due.
#pragma once

#include <memory>
#include <span>

#include "shim/meeting/neighbours.h"
#include "shim/meeting/standing.h"

namespace hbmshim::meeting {

// A seat has room for one. Nothing here sleeps: the owner calls advance() until it has its memory.
class Waiter {
 public:
  // Null while the process has another on this card.
  static std::unique_ptr<Waiter> join(Neighbours& neighbours, Standing& standing, std::uint64_t bytes);
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;
  ~Waiter();

  struct Lack {
    std::uint64_t bytes = 0;      // without which it is sure to fail
    std::uint64_t to_ask = 0;     // what is likely to be enough
    bool is_of_limit = false;     // then only the group can help
    std::uint64_t elsewhere = 0;  // the most that others can be holding
  };
  // Returns whether there is a prospect. Without swap of its own, a process waits only for a holder that is
  // about to be idle.
  bool advance(const Lack& lack);
  // For one that has found room. Whether that is being made for somebody ahead.
  bool must_give_way();

  bool is_asking() const { return want_.question != 0; }
  bool is_stuck() const { return want_.is_stuck != 0; }
  // How often holders have given memory.
  int gifts() const { return gifts_; }
  // Whether a holder keeps failing to pause. Its kernels may be waiting for this very process.
  bool is_deadlocked() const;
  // The neighbour that it asks or waits for.
  const std::optional<Seat>& awaited() const { return awaited_; }

  void set_outcome(Standing::Outcome outcome) { outcome_ = outcome; }
  void served() {
    set_outcome(has_passed_ ? Standing::Outcome::kServedOutOfTurn : Standing::Outcome::kServed);
  }

 private:
  struct Refusals {
    int count = 0;
    bool cannot_pause = false;
    Clock::time_point rest_until;
  };

  Waiter(Neighbours& neighbours, Standing& standing, std::uint64_t bytes);

  std::vector<Seat> look();
  bool is_answered(std::span<const Seat> seats);
  std::vector<Seat> holders_among(std::vector<Seat> seats, const Lack& lack);
  const Seat* first_ahead(std::span<const Seat> seats) const;
  void ask(const Seat& holder);
  void withdraw();
  void publish();

  Neighbours& neighbours_;
  Standing& standing_;
  Seat self_;
  Want& want_ = self_.record.swap.want;
  Standing::Outcome outcome_ = Standing::Outcome::kFailed;

  std::optional<Seat> awaited_;
  Clock::time_point answer_due_;
  std::map<Id, Refusals> refusals_;
  int gifts_ = 0;
  std::optional<Clock::time_point> horizon_;  // for a process without swap
  // Another user's seat may say anything, so nobody is waited behind for good.
  Id behind_ = 0;
  Clock::time_point behind_until_;
  std::optional<Clock::time_point> giving_way_until_;
  bool has_passed_ = false;
};

}  // namespace hbmshim::meeting
