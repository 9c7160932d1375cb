// One request's wait for neighbours to swap out.
#pragma once

#include "shim/meeting/waiter.h"
#include "shim/memory/reclaimer.h"

namespace hbmshim::memory {

class DeviceMemory;

class SwapWait {
 public:
  SwapWait(DeviceMemory& device, Supply& supply) : device_(device), supply_(supply) {}

  // Whether any neighbour allows swap.
  static bool is_possible(DeviceMemory& device);

  enum class End : std::uint8_t { kTryAgain, kNoProspect, kInterrupted };
  End await(const Shortage& shortage, Margin margin);
  void served();

 private:
  meeting::Waiter::Lack lack_of(const Shortage& shortage, Margin margin) const;
  bool is_hopeless(const meeting::Waiter::Lack& lack, Margin margin, bool has_prospect);
  void explain(const Shortage& shortage);

  DeviceMemory& device_;
  Supply& supply_;
  std::optional<meeting::Waiter> waiter_;
  std::optional<Clock::time_point> hopeless_since_;
  const Clock::time_point start_ = Clock::now();
  bool has_explained_ = false;
};

}  // namespace hbmshim::memory
