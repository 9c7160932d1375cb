// What the trace is told of one device's pool and quota.
#pragma once

#include "shim/pool/backing.h"
#include "shim/pool/split_figures.h"
#include "shim/quota/device_quota.h"
#include "tracer/record/recorder.h"

namespace hbmshim::memory {

class DeviceTrace {
 public:
  // Without a recorder it does nothing.
  DeviceTrace(trace::Recorder* recorder, CUdevice device) : recorder_(recorder), device_(device) {}

  void pool_opened(pool::Backing& backing) const;
  void paused(const pool::SplitFigures& figures) const;
  void swapped(trace::Swap record) const;
  // Writes a trace::Sample if that has changed. The limit in it is as of the last note_limit, since reading
  // the ledger is too slow for each allocation.
  void sample(const quota::DeviceQuota& quota);
  trace::Sample latest() const;
  void note_limit(quota::DeviceQuota& quota);

 private:
  trace::Recorder* const recorder_;
  const CUdevice device_;
  std::atomic<std::uint64_t> limit_ = 0;
  mutable Ranked<Rank::kTable> mutex_;
  trace::Sample last_;
};

}  // namespace hbmshim::memory
