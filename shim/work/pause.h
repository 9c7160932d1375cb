// Brings all of the process's GPU work to rest.
#pragma once

#include "shim/driver/gate.h"
#include "shim/work/contexts.h"

namespace hbmshim::work {

// While it lives, no context of the process has work, and none can get any. That goes for all devices, as any
// of them may reach another's memory.
//
// The caller holds Captures::exclude, since cuCtxRecordEvent destroys a capture.
class Pause {
 public:
  Pause(const Contexts& contexts, int device_count, Clock::time_point deadline);

  static bool is_supported();

  // False if it has given up, and the program runs on.
  explicit operator bool() const { return static_cast<bool>(closure_); }
  std::string why_not() const;
  // Whether that was the program's work, which may be over at another try.
  bool has_timed_out() const { return drained_ == CUDA_SUCCESS || drained_ == CUDA_ERROR_NOT_READY; }
  void stay_away(void (*wait)()) { closure_.stay_away(wait); }

 private:
  CUresult drained_ = CUDA_ERROR_NOT_READY;
  driver::Gate::Closure closure_;
};

}  // namespace hbmshim::work
