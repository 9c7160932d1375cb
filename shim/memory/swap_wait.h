// One request's wait for neighbours to swap out.
#pragma once

#include "shim/meeting/waiter.h"
#include "shim/memory/reclaimer.h"

namespace hbmshim::memory {

class DeviceMemory;

class SwapWait {
 public:
  SwapWait(DeviceMemory& device, Supply& supply) : device_(device), supply_(supply) {}

  // Whether any neighbour has memory that it may swap out.
  static bool is_possible(DeviceMemory& device);

  enum class End : std::uint8_t { kTryAgain, kNoProspect, kInterrupted };
  End await(const Shortage& shortage, Margin margin);
  void served() {
    if (waiter_ != nullptr) waiter_->served();
  }

 private:
  meeting::Waiter::Lack lack_of(const Shortage& shortage, Margin margin) const;
  void explain(const Shortage& shortage);

  DeviceMemory& device_;
  Supply& supply_;
  std::unique_ptr<meeting::Waiter> waiter_;
  const Clock::time_point start_ = Clock::now();
  bool has_explained_ = false;
};

}  // namespace hbmshim::memory
