// Finds room on the card before the driver maps a graph's allocations.
#pragma once

#include "shim/memory/device_memory.h"

namespace hbmshim::memory {

// A cuGraphLaunch or cuGraphUpload that runs out of memory keeps all that it has taken. Neither the next call
// nor cuDeviceGraphMemTrim gets that back, so failing and trying again would lose the card step by step.
class GraphDemand {
 public:
  // Finds what the graph is likely to need, and waits up to `wait` for what it needs for certain.
  GraphDemand(DeviceMemory& device, const driver::GraphNeed& need, Clock::duration wait);

  DeviceMemory& device() const { return device_; }
  const driver::GraphNeed& need() const { return need_; }

  // Whether even the least that it needs was not found. The call then gets one try, as without the shim.
  bool is_hopeless() const { return is_hopeless_; }
  // Whether a call that has failed can be expected to succeed now.
  bool has_room_for_all() const { return has_free(need_.total); }
  // After the call has succeeded.
  void note_mapped(CUgraphExec executable) const;

 private:
  bool has_free(std::uint64_t bytes) const;
  bool find(std::uint64_t bytes, Need need) const;

  DeviceMemory& device_;
  driver::GraphNeed need_;
  bool is_hopeless_ = false;
};

}  // namespace hbmshim::memory
