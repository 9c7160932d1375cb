// Lets threads that need the same of a context share one call of the driver, whose lock they would queue at.
#pragma once

#include <atomic>
#include <cstdint>
#include <thread>

#include "shim/base/scope_exit.h"
#include "shim/base/shard.h"
#include "shim/base/spin_lock.h"
#include "shim/driver/cuda.h"

namespace hbmshim::work {

class SharedWait {
 public:
  // Returns once a `call` that began after this one did has succeeded, on any thread, or else with the result
  // of its own. The caller's earlier work must be visible to other threads: a pass from Captures::exclude
  // sees to that.
  template <typename Call>
  CUresult wait(const Call& call) {
    const std::uint64_t arrival = state_;
    const std::uint64_t enough = (arrival + 3) & ~std::uint64_t{1};
    for (int turn = 1; turn <= kMostTurns; ++turn) {
      std::uint64_t state = state_;
      if (state >= enough) return last_failure_ > arrival ? call() : CUDA_SUCCESS;
      if (state % 2 == 0 && state_.compare_exchange_strong(state, state + 1)) {
        CUresult result = CUDA_ERROR_UNKNOWN;  // if the call throws
        const ScopeExit finish([&] {
          if (result != CUDA_SUCCESS) last_failure_ = state + 2;
          state_.store(state + 2, std::memory_order_release);
        });
        result = call();
        return result;
      }
      turn % kTurnsBetweenYields == 0 ? std::this_thread::yield() : relax_processor();
    }
    return call();  // the GPU is busy, and the driver knows how the program wants to wait for it
  }

 private:
  static constexpr int kMostTurns = 2048;  // some tens of microseconds
  static constexpr int kTurnsBetweenYields = 128;

  // Goes up at the start and at the end of each shared call, so it is odd during one.
  alignas(kApart) std::atomic<std::uint64_t> state_ = 0;
  alignas(kApart) std::atomic<std::uint64_t> last_failure_ = 0;  // the state at its end
};

}  // namespace hbmshim::work
