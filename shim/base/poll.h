// Waits with a deadline. Only those at the Gate, and those that Ctrl-C can end, have loops of their own.
#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>

#include "shim/base/function_ref.h"

namespace hbmshim {

using Clock = std::chrono::steady_clock;

void sleep_for(Clock::duration duration);

inline timespec to_timespec(Clock::duration duration) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(duration);
  return {seconds.count(), std::chrono::nanoseconds(duration - seconds).count()};
}

// Where a wait gets the time from. Unit tests put a fake in its place.
class Timer {
 public:
  virtual Clock::time_point now() const { return Clock::now(); }
  virtual void sleep(Clock::duration duration) const { sleep_for(duration); }

 protected:
  ~Timer() = default;
};

const Timer& real_timer();

// How long to wait, and how often to look. Each pause doubles, up to `longest_pause`.
struct Wait {
  static constexpr Clock::duration kForever = Clock::duration::max();

  Clock::duration timeout;
  Clock::duration pause;
  Clock::duration longest_pause = pause;

  Wait until(Clock::time_point deadline) const { return {deadline - Clock::now(), pause, longest_pause}; }
};

// Returns whether `done` came true. It is asked at once, and for the last time at the deadline. What the
// library waits for is in the driver or in another process, where nobody would wake a sleeper.
bool poll_until(const Wait& wait, FunctionRef<bool()> done, const Timer& timer = real_timer());
// The same, but the wait starts again whenever `level` has risen during it.
bool poll_while_rising(const Wait& wait, FunctionRef<bool()> done, FunctionRef<std::uint64_t()> level,
                       const Timer& timer = real_timer());

}  // namespace hbmshim
