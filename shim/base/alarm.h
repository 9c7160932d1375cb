// Lets one thread sleep until another has news for it.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>

#include "shim/base/poll.h"

namespace hbmshim {

class Alarm {
 public:
  // Takes no lock, so any hook may call it.
  void ring() {
    if (state_.exchange(kRung) == kAsleep) syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1);
  }

  // Returns at once if it has rung since the last sleep.
  void sleep(Clock::duration longest) {
    const timespec timeout = to_timespec(longest);
    if (int awake = kAwake; state_.compare_exchange_strong(awake, kAsleep))
      syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, kAsleep, &timeout);
    state_ = kAwake;
  }

 private:
  enum State : int { kAwake, kAsleep, kRung };

  std::atomic<int> state_ = kAwake;
};

}  // namespace hbmshim
