// Which deferred frees a request waits for, and for how long.
#pragma once

#include "shim/memory/device_memory.h"

namespace hbmshim::memory {

// The driver refuses a request at once while a cuMemFreeAsync is pending, so a kernel may be waiting for that
// refusal. Hence only frees that could be enough count, and those in a stream only until a deadline. An
// ordered cuMemFree has none, as the driver's would have waited as well. Lasts for one request.
class FreeWait {
 public:
  FreeWait(DeviceMemory& device, Supply& supply, const Request& request)
      : device_(device), supply_(supply), request_(request) {}

  // Supply::count_deferred_frees and Supply::deferred_frees_left.
  std::size_t count();
  std::size_t left();
  // Whether frees in a stream have outlasted the deadline.
  bool has_timed_out() const;

 private:
  struct Kinds {
    bool blocks = true;
    bool fences = true;  // of StreamCaches
  };

  Kinds those_that_can_help() const;
  bool blocks_can_help(pool::MemorySnapshot now) const;
  work::WaitingBlocks waiting(const Kinds& kinds) const;

  DeviceMemory& device_;
  Supply& supply_;
  const Request& request_;
  work::Moment counted_at_{};
  std::optional<Kinds> awaited_;  // chosen when the wait begins, after the remedies before it have made room
  std::optional<Clock::time_point> deadline_;
};

}  // namespace hbmshim::memory
