// Makes all memory of some devices ready to move.
#pragma once

#include "shim/memory/physicals.h"
#include "shim/pool/pool.h"
#include "shim/work/pause.h"

namespace hbmshim::memory {

class DeviceMemory;

// While it lives the GPU has no work, the Gate is closed, and no other thread maps or unmaps anything of the
// devices. No lock may be held that comes after Rank::kRegion.
class Standstill {
 public:
  // If the process is away already, it only keeps other threads from mapping.
  Standstill(std::span<DeviceMemory* const> devices, Clock::duration timeout);
  Standstill(const Standstill&) = delete;
  Standstill& operator=(const Standstill&) = delete;
  ~Standstill();

  // Empty unless it has failed, and the program runs on.
  const std::string& obstacle() const { return obstacle_; }
  // Whether that was the program's work, which may be over at another try.
  bool may_pass() const { return may_pass_; }

  // A pool that has been opened since is not among them.
  std::vector<pool::Pool*> pools_of(const DeviceMemory& device) const;
  // See Gate::Closure.
  void stay_away(void (*wait)());

 private:
  std::string stop(std::span<DeviceMemory* const> devices, Clock::time_point deadline);

  std::optional<Turnstile<>::Pass> no_capture_;
  std::vector<std::pair<pool::Pool*, pool::Pool::MappingLock>> pools_;
  Physicals* physicals_ = nullptr;
  std::optional<work::Pause> pause_;
  bool may_pass_ = true;
  std::string obstacle_;
};

}  // namespace hbmshim::memory
