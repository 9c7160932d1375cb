#include "shim/base/poll.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "shim/base/inside_hook.h"

namespace hbmshim {

void sleep_for(Clock::duration duration) {
  const Uncancellable inside;
  std::this_thread::sleep_for(duration);
}

const Timer& real_timer() {
  struct RealTimer final : Timer {};
  static constinit const RealTimer kTimer{};
  return kTimer;
}

bool poll_until(const Wait& wait, FunctionRef<bool()> done, const Timer& timer) {
  const Clock::time_point start = timer.now();
  for (Clock::duration pause = wait.pause; !done(); pause = std::min(2 * pause, wait.longest_pause)) {
    const Clock::duration left = wait.timeout - (timer.now() - start);
    if (left <= Clock::duration::zero()) return false;
    timer.sleep(std::min(pause, left));
  }
  return true;
}

bool poll_while_rising(const Wait& wait, FunctionRef<bool()> done, FunctionRef<std::uint64_t()> level,
                       const Timer& timer) {
  for (std::uint64_t before = level(); !poll_until(wait, done, timer);) {
    if (const std::uint64_t now = level(); now <= std::exchange(before, now)) return false;
  }
  return true;
}

}  // namespace hbmshim
