#include "shim/memory/standstill.h"

#include "shim/base/background.h"
#include "shim/base/scope_exit.h"
#include "shim/memory/device_memory.h"

namespace hbmshim::memory {

Standstill::Standstill(std::span<DeviceMemory* const> devices, Clock::duration timeout) {
  ScopeExit undo([&] {
    if (physicals_ != nullptr) physicals_->turnstile().open();
  });
  obstacle_ = stop(devices, Clock::now() + timeout);
  undo.cancel();
}

Standstill::~Standstill() {
  if (physicals_ != nullptr) physicals_->turnstile().open();
}

std::string Standstill::stop(std::span<DeviceMemory* const> devices, Clock::time_point deadline) {
  const DeviceMemory::Shared& shared = devices.front()->shared();
  const bool is_away = driver::Gate::is_away();
  const auto lasting = [&](std::string obstacle) {
    may_pass_ = false;
    return obstacle;
  };
  if (!is_away) {
    if (std::string obstacle = devices.front()->mover().standing_obstacle(); !obstacle.empty())
      return lasting(obstacle);
    // Before the mapping mutexes, which a thread may need in order to end its capture.
    no_capture_.emplace(shared.captures.turnstile());
    if (!*no_capture_ && shared.captures.is_begun_by_this_thread())
      return lasting("this thread has a stream capture open");
    if (!no_capture_->wait(timeouts::kAtGate.until(deadline))) return "a stream capture is open";
  }

  constexpr const char* kBusyMapping = "another thread did not finish mapping memory in time";
  for (const DeviceMemory* device : devices) {
    for (pool::Pool* pool : {device->pool(), device->spill_pool()}) {
      if (pool == nullptr) continue;
      // Only tried, so that two of one rank can be held.
      auto& lock = pools_.emplace_back(pool, pool::Pool::MappingLock()).second;
      if (!poll_until(timeouts::kAtGate.until(deadline),
                      [&] { return (lock = pool->try_pause_mapping()).owns_lock(); }))
        return kBusyMapping;
    }
  }
  (physicals_ = &shared.physicals)->turnstile().close();
  if (!physicals_->turnstile().drain(timeouts::kAtGate.until(deadline))) return kBusyMapping;
  if (is_away) return "";

  if (process_is_exiting()) return lasting("the process is exiting");
  if (!pause_.emplace(shared.contexts, devices.front()->card().device_count, deadline))
    return pause_->has_timed_out() ? pause_->why_not() : lasting(pause_->why_not());
  // Only now, since the program may have begun such work while the GPU was drained.
  return lasting(devices.front()->mover().look_for_unseen_work());
}

std::vector<pool::Pool*> Standstill::pools_of(const DeviceMemory& device) const {
  std::vector<pool::Pool*> found;
  for (const auto& [pool, lock] : pools_) {
    if (pool == device.pool() || pool == device.spill_pool()) found.push_back(pool);
  }
  return found;
}

void Standstill::stay_away(void (*wait)()) {
  if (pause_) pause_->stay_away(wait);
  pause_.reset();
  no_capture_.reset();  // the Gate holds cuStreamBeginCapture from now on
}

}  // namespace hbmshim::memory
