// The state of one fill: what was granted, how to free it, and the most that the card held meanwhile.
#pragma once

#include <algorithm>
#include <functional>
#include <mutex>
#include <vector>

#include "support/card.h"

namespace fill {

// Safe to use from several threads.
class Tally {
 public:
  // `baseline` is what the card held before this process started.
  Tally(const support::Card& card, std::size_t baseline) : card_(card), baseline_(baseline) {}

  // Takes the status of every call that may need memory. False for the ordinary out-of-memory error; any
  // other error is fatal.
  bool passes(cudaError_t status) {
    sample();
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      return false;
    }
    CHECK(status);
    return true;
  }

  bool passes(CUresult status) {
    sample();
    if (status == CUDA_ERROR_OUT_OF_MEMORY) return false;
    CHECK(status);
    return true;
  }

  // `bytes` is the least that the driver takes for the block.
  void add(std::size_t bytes, std::function<void()> free) {
    const std::lock_guard lock(mutex_);
    granted_ += bytes;
    frees_.push_back(std::move(free));
  }

  // Managed memory is not on the card until it is touched, and counts as requested.
  void add_managed(std::size_t bytes, std::function<void()> free) {
    add(bytes, std::move(free));
    {
      const std::lock_guard lock(mutex_);
      managed_ += bytes;
    }
    sample();
  }

  // Returns what is held now.
  double sample() {
    const std::lock_guard lock(mutex_);
    const double held = static_cast<double>(card_.memory().used) - baseline_ + managed_;
    peak_ = std::max(peak_, held);
    return held;
  }

  std::size_t granted() const {
    const std::lock_guard lock(mutex_);
    return granted_;
  }

  double peak() const {
    const std::lock_guard lock(mutex_);
    return peak_;
  }

  // Only once the other threads have ended.
  void free_all() {
    CHECK(cudaDeviceSynchronize());
    for (; !frees_.empty(); frees_.pop_back()) frees_.back()();
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaDeviceGraphMemTrim(0));
  }

 private:
  const support::Card& card_;
  const std::size_t baseline_;
  mutable std::mutex mutex_;  // guards the rest, and is never held across a CUDA call
  std::size_t granted_ = 0;
  std::size_t managed_ = 0;
  double peak_ = 0;
  std::vector<std::function<void()>> frees_;
};

}  // namespace fill
