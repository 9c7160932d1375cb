// A lock for sections of some tens of nanoseconds.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

namespace hbmshim {

inline void relax_processor() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

// Costs one atomic operation where std::mutex costs two; an allocation and its free lock three times.
// A waiter ends up sleeping, so a holder of lower priority gets to finish.
class SpinLock {
 public:
  void lock() {
    if (locked_.exchange(true, std::memory_order_acquire)) wait();
  }
  void unlock() { locked_.store(false, std::memory_order_release); }

 private:
  // Moving the guarded data to another core takes several times as long as the section. So a waiter looks
  // ever more rarely, and lets the holder work on in its own cache.
  [[gnu::noinline]] void wait() {
    using namespace std::chrono_literals;
    using Steady = std::chrono::steady_clock;
    constexpr Steady::duration kShortestPause = 100ns;
    constexpr Steady::duration kLongestPause = 4us;
    constexpr Steady::duration kLongestSpin = 100us;

    const auto sleep_from = Steady::now() + kLongestSpin;
    Steady::duration pause = kShortestPause;
    do {
      if (const auto end = Steady::now() + pause; end < sleep_from) {
        while (Steady::now() < end) relax_processor();
      } else {
        std::this_thread::sleep_for(kLongestSpin);
      }
      pause = std::min(2 * pause, kLongestPause);
    } while (locked_.load(std::memory_order_relaxed) || locked_.exchange(true, std::memory_order_acquire));
  }

  std::atomic<bool> locked_ = false;
};

}  // namespace hbmshim
