// Numbered events on all the work of one context, which pass in order.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>

#include "shim/base/spin_lock.h"
#include "shim/work/event_stock.h"
#include "shim/work/shared_wait.h"

namespace hbmshim::runtime {

// Never waits for the GPU. The context must stay alive during each call.
class FenceTimeline {
 public:
  // Gives the number of an event that was recorded during this call, here or by a thread that was doing the
  // same. The context must be current, and the caller holds a Captures::Exclusion.
  CUresult set(RecordEvent record, std::uint64_t& number);

  // Asks the driver which have passed.
  void advance();
  // The last that is known to have passed. Numbers start at 1.
  std::uint64_t passed() const { return passed_.load(std::memory_order_acquire); }

  bool is_failing() const { return stock_.is_failing(); }
  void abandon();

 private:
  CUresult record_next(RecordEvent record);
  void advance_by(std::size_t most);

  SharedWait shared_;

  alignas(kApart) std::atomic<std::uint64_t> recorded_ = 0;
  std::atomic<std::uint64_t> passed_ = 0;

  alignas(kApart) SpinLock lock_;
  std::deque<CUevent> pending_;
  EventStock stock_;
};

}  // namespace hbmshim::runtime
