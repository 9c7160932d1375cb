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

// Threads inherit the mask, so call this once the driver and the pool have started theirs.
inline void pin_this_thread() {
  cpu_set_t cores;
  CHECK(sched_getaffinity(0, sizeof cores, &cores) == 0);
  int last = CPU_SETSIZE - 1;
  while (!CPU_ISSET(last, &cores)) --last;
  CPU_ZERO(&cores);
  CPU_SET(last, &cores);
  CHECK(sched_setaffinity(0, sizeof cores, &cores) == 0);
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
