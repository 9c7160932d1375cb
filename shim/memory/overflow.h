// Moves live memory between the card and the host's spill space, as the room on the card changes.
#pragma once

#include "shim/memory/standstill.h"
#include "shim/pool/split_figures.h"

namespace hbmshim::memory {

// The keeper's. What lies on the host comes back when there is room. With HBMSHIM_SPILL, what a lowered limit
// has no room for goes there.
class Overflow {
 public:
  explicit Overflow(DeviceMemory& device) : device_(device) {}

  // Returns whether there is more to do.
  bool balance();

 private:
  struct Goal {
    pool::Place to;
    std::uint64_t bytes;  // at least for the host, and at most for the card
  };
  std::optional<Goal> find_goal();
  bool has_any_for(const Goal& goal) const;
  // Returns whether the time ran out.
  bool move(const Standstill& standstill, Goal goal, pool::SplitFigures& figures);

  DeviceMemory& device_;
  std::uint64_t limit_ = 0;
  Clock::time_point rest_until_;
};

}  // namespace hbmshim::memory
