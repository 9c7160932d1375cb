// One context's events, each used again once it has passed.
#pragma once

#include <atomic>
#include <vector>

#include "shim/base/function_ref.h"
#include "shim/driver/cuda.h"

namespace hbmshim::runtime {

using RecordEvent = FunctionRef<CUresult(CUevent)>;

// The caller locks, for all but is_failing, and is in a driver::RelaxedCapture if a capture may be open.
class EventStock {
 public:
  // Has `record` record an event, which is then lent out. The context must be current.
  CUresult lend(RecordEvent record, CUevent& event);
  bool take_back_if_passed(CUevent event);

  // The last query gave an error: the context has faulted, and no event will pass.
  bool is_failing() const { return failing_.load(std::memory_order_relaxed); }

  // The context has ended, and its events with it.
  void abandon() { spare_ = std::vector<CUevent>(); }

 private:
  std::vector<CUevent> spare_;
  std::atomic<bool> failing_ = false;
};

}  // namespace hbmshim::runtime
