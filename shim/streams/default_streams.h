// The order that CUDA keeps between streams without being asked: that of the legacy stream and the blocking
// ones, and that of cuCtxWaitEvent.
#pragma once

#include <initializer_list>

#include "shim/driver/cuda.h"
#include "shim/driver/submissions.h"

namespace hbmshim::streams {

// The driver's cuMemFreeAsync is an operation in its stream. On the legacy stream it follows the work of all
// blocking streams, and on one of those the legacy stream's. These clocks tell when that order matters.
class DefaultStreams {
 public:
  DefaultStreams() = delete;

  // Submissions::peek() after the last submission of its kind, or 0.
  using Clock = std::atomic<driver::Submissions::Stamp>;

  static const Clock& legacy_work() { return legacy_work_; }
  // Once there is a blocking stream, work in any stream but the legacy one counts.
  static const Clock& blocking_work() { return blocking_work_; }
  // All that a non-blocking stream follows. The other two clocks count these too.
  static const Clock& context_waits() { return context_waits_; }

  static bool has_blocking() { return has_blocking_.load(std::memory_order_relaxed); }
  static void note_blocking() { has_blocking_ = true; }

  // After the call. `stream` is never 0.
  static void note_work(CUstream stream) {
    if (stream == CU_STREAM_LEGACY) return advance(legacy_work_);
    if (stream == CU_STREAM_PER_THREAD && !has_blocking()) note_blocking();
    if (has_blocking()) advance(blocking_work_);
  }
  static void note_context_wait() {
    for (Clock* clock : {&legacy_work_, &blocking_work_, &context_waits_}) advance(*clock);
  }

 private:
  static void advance(Clock& clock) {
    const auto now = driver::Submissions::peek();
    for (auto known = clock.load(std::memory_order_relaxed); known < now;) {
      if (clock.compare_exchange_weak(known, now)) return;
    }
  }

  alignas(kApart) static inline constinit Clock legacy_work_ = 0;
  alignas(kApart) static inline constinit Clock blocking_work_ = 0;
  alignas(kApart) static inline constinit std::atomic<bool> has_blocking_ = false;
  static inline constinit Clock context_waits_ = 0;
};

}  // namespace hbmshim::streams
