// This process's own Tenure, and its place among the waiters.
#pragma once

#include <atomic>
#include <mutex>

#include "shim/config/settings.h"
#include "shim/meeting/swap_record.h"

namespace hbmshim::meeting {

// One for the process, so that it has the same place on every card. Thread-safe.
class Standing {
 public:
  explicit Standing(const config::Settings& settings) : settings_(settings) {}

  Tenure tenure() const;
  int max_priority() const { return settings_.max_priority; }
  Residence residence() const { return residence_; }
  void set_residence(Residence residence);
  // Over all cards, as of the last move.
  std::uint64_t swapped() const { return swapped_; }
  void set_swapped(std::uint64_t bytes) { swapped_ = bytes; }
  // It takes no lock.
  void note_gpu_call() { last_call_ = Clock::now(); }

  // Returns since when the process counts as waiting. A place lasts through the turn that it has won, so that
  // a job which is still allocating is not put behind the one that it has just displaced.
  Clock::time_point begin_wait();
  enum class Outcome : std::uint8_t {
    kServed,
    kServedOutOfTurn,  // from room that those ahead could not use; it starts no turn
    kServedInSpite,    // of one ahead that has not used the room. It stays for a whole turn
    kFailed,
    kPostponed,  // until the process is back on the card
  };
  void end_wait(Outcome outcome);

 private:
  const config::Settings& settings_;
  std::atomic<Residence> residence_ = Residence::kOnCard;
  std::atomic<std::uint64_t> swapped_ = 0;
  std::atomic<Clock::time_point> last_call_ = Clock::now();

  mutable std::mutex mutex_;
  int waits_ = 0;
  bool has_place_ = false;
  bool was_served_ = false;
  Clock::time_point since_;
  Clock::time_point turn_from_;
  Clock::time_point stays_until_;
};

}  // namespace hbmshim::meeting
