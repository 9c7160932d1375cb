// Decides whether a pool's live memory may move, and pauses the program while it does.
#pragma once

#include "shim/base/log.h"
#include "shim/driver/card.h"
#include "shim/memory/device_trace.h"
#include "shim/memory/reclaimer.h"
#include "shim/pool/splitter.h"
#include "shim/work/contexts.h"

namespace hbmshim::memory {

// One for each device. Thread-safe; no lock may be held that comes after Rank::kRegion.
class Mover {
 public:
  struct Parts {
    const driver::Card& card;
    bool is_enabled;  // HBMSHIM_MOVE
    const work::Contexts& contexts;
    work::Captures& captures;
    quota::DeviceQuota& quota;
    const DeviceTrace& trace;
  };
  explicit Mover(const Parts& parts) : parts_(parts) {}

  struct Yield {
    std::uint64_t freed = 0;
    std::uint64_t moved = 0;
    std::string obstacle;  // why the rest was left; empty if there was no more
  };
  // A step of this size keeps the keeper from its other work for well under timeouts::kNeighbours.
  static constexpr std::uint64_t kLargestStep = 2 * kGiB;
  // Gives the driver `bytes` of the pool's holes, or as much as can be had. Calls that follow each other
  // closely give in doubling steps, for Urgency::kWanted up to kLargestStep.
  Yield take_back_holes(pool::Pool& pool, std::uint64_t bytes, Urgency urgency);
  // Splits the extents at `offsets` in turn, until `bytes` are freed.
  Yield move(pool::Pool& pool, std::span<const std::uint64_t> offsets, std::uint64_t bytes, Urgency urgency);
  // Logs an obstacle, unless that has just been done.
  void explain(const pool::Pool& pool, const Yield& yield);

  // Until this ends, Urgency::kWanted gets nothing.
  Clock::time_point rests_until() const { return rest_until_; }
  bool is_resting() const { return Clock::now() < rests_until(); }
  // As far as is known without trying.
  bool can_move() const;

  // Whether the process has work that the Gate does not see, as of the last look.
  bool is_unmovable() const { return is_unmovable_.load(std::memory_order_relaxed); }
  // Returns what is in the way of a move, if anything.
  std::string look_for_unseen_work();

  // What is in the way of every move, as far as is known without a pause.
  std::string standing_obstacle();

  // Tells the log, the ledger and the trace of a pause.
  void report(const pool::SplitFigures& figures);
  pool::SplitFigures totals() const;

 private:
  std::string pause_and_split(pool::Pool& pool, std::span<const std::uint64_t>& offsets, std::uint64_t bytes,
                              Urgency urgency, Clock::duration timeout, pool::SplitFigures& figures);
  std::string timed_out(Clock::duration timeout, std::string obstacle);

  const Parts parts_;
  std::atomic<bool> is_unmovable_ = false;
  std::atomic<Clock::time_point> impatient_until_{};
  std::atomic<Clock::time_point> rest_until_{};
  std::atomic<Clock::time_point> streak_until_{};
  std::atomic<std::uint64_t> streak_bytes_ = 0;
  log::Sparingly explanation_;

  mutable Ranked<Rank::kTable> mutex_;
  pool::SplitFigures totals_;
};

}  // namespace hbmshim::memory
