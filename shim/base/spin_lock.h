// A lock for sections of some tens of nanoseconds.
#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace hbmshim {

// Costs one atomic operation where std::mutex costs two; an allocation and its free lock three times.
// A waiter ends up sleeping, so a holder of lower priority gets to finish.
class SpinLock {
 public:
  void lock() {
    if (locked_.exchange(true, std::memory_order_acquire)) wait();
  }
  void unlock() { locked_.store(false, std::memory_order_release); }

 private:
  [[gnu::noinline]] void wait() {
    constexpr int kSpins = 200;
    constexpr int kYields = kSpins + 20;
    for (int turn = 0;
         locked_.load(std::memory_order_relaxed) || locked_.exchange(true, std::memory_order_acquire);) {
      if (turn == kYields) {
        std::this_thread::sleep_for(std::chrono::microseconds(20));
      } else if (++turn > kSpins) {
        std::this_thread::yield();
      }
    }
  }

  std::atomic<bool> locked_ = false;
};

}  // namespace hbmshim
