// Host-side timing of calls that are too short to time one by one.
#pragma once

#include <sched.h>

#include <chrono>
#include <string>

#include "support/check.h"
#include "support/protocol.h"

namespace support {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// The cores that the calling thread may run on when this is made.
class Cores {
 public:
  Cores() { CHECK(sched_getaffinity(0, sizeof all_, &all_) == 0); }

  // Counts from the first core, and starts over after the last.
  void pin_to(std::size_t index) const {
    index %= CPU_COUNT(&all_);
    int core = 0;
    while (!CPU_ISSET(core, &all_) || index-- > 0) ++core;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(core, &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
  }
  // The runner keeps to the first.
  void pin_to_last() const { pin_to(CPU_COUNT(&all_) - 1); }
  void unpin() const { CHECK(sched_setaffinity(0, sizeof all_, &all_) == 0); }

 private:
  cpu_set_t all_{};
};

// Threads inherit the mask, so call this once the driver and the pool have started theirs.
inline void pin_this_thread() {
  Cores().pin_to_last();
  // Whatever is timed first on a core that has been idle reads up to twice as slow.
  for (const Stopwatch watch; watch.seconds() < 0.15;) {
  }
}

template <typename Call>
double seconds_per_call(int calls, Call&& call) {
  const Stopwatch watch;
  for (int i = 0; i < calls; ++i) call();
  return watch.seconds() / calls;
}

// Reports the seconds a call takes, one sample a batch. Finding the batch size is the warm-up.
template <typename Call>
void report_batches(const std::string& name, Call&& call) {
  constexpr int kBatches = 11;
  constexpr double kBatchSeconds = 1e-3;
  seconds_per_call(3, call);
  int calls = 1;
  while (seconds_per_call(calls, call) * calls < kBatchSeconds) calls *= 2;
  for (int batch = 0; batch < kBatches; ++batch) report(name, seconds_per_call(calls, call));
}

}  // namespace support
