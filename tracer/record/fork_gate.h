// Keeps a fork from happening while a thread walks the loader's list of modules. glibc does not release that
// list's lock in the child, which would then hang in its next dlopen.
#pragma once

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace hbmshim::trace {

// Both sides wait a bounded time only, since either may hold a lock that the other needs.
class ForkGate {
 public:
  // Once.
  static void install() {
    pthread_atfork(
        [] {
          ++forks_;
          wait_until_zero(inside_);
        },
        [] { --forks_; }, [] { forks_ = inside_ = 0; });
  }

  ForkGate() {
    ++inside_;  // before the check: a fork either sees this thread, or this thread sees the fork
    if (forks_ == 0) [[likely]]
      return;
    for (const auto deadline = std::chrono::steady_clock::now() + kTimeout;
         forks_ > 0 && std::chrono::steady_clock::now() < deadline; ++inside_) {
      --inside_;
      wait_until_zero(forks_);
    }
  }
  ForkGate(const ForkGate&) = delete;
  ForkGate& operator=(const ForkGate&) = delete;
  ~ForkGate() { --inside_; }

 private:
  static constexpr auto kTimeout = std::chrono::seconds(1);

  static void wait_until_zero(const std::atomic<int>& count) {
    const auto deadline = std::chrono::steady_clock::now() + kTimeout;
    while (count > 0 && std::chrono::steady_clock::now() < deadline)
      std::this_thread::sleep_for(std::chrono::microseconds(20));
  }

  static inline constinit std::atomic<int> forks_ = 0;
  static inline constinit std::atomic<int> inside_ = 0;
};

}  // namespace hbmshim::trace
