#include "shim/memory/device_trace.h"

namespace hbmshim::memory {

void DeviceTrace::pool_opened(pool::Backing& backing) const {
  if (recorder_ == nullptr) return;
  recorder_->write(trace::PoolOpened{device_, backing.base(), backing.geometry().chunk_bytes});
  const auto chunk = [this](heap::Slot slot, bool is_mapped, bool moves) {
    using enum trace::ChunkChange;
    recorder_->write(trace::Chunk{
        device_, slot, is_mapped ? (moves ? kMovedIn : kCreated) : (moves ? kMovedOut : kGivenBack)});
  };
  const auto pages_gone = [this](const pool::Run& run) {
    recorder_->write(trace::PagesGone{device_, run.offset, run.bytes});
  };
  backing.watch({chunk, pages_gone});
}

void DeviceTrace::paused(const pool::SplitFigures& figures) const {
  if (recorder_ == nullptr) return;
  recorder_->write(trace::Pause{device_, static_cast<std::uint64_t>(figures.pause.count()), figures.splits,
                                figures.moved, figures.freed});
}

void DeviceTrace::swapped(trace::Swap record) const {
  record.device = device_;
  if (recorder_ != nullptr) recorder_->write(record);
}

void DeviceTrace::sample(const quota::DeviceQuota& quota) {
  if (recorder_ == nullptr) return;
  const std::lock_guard lock(mutex_);
  const auto held = quota.breakdown();
  if (!held) return;
  const trace::Sample now{.device = device_,
                          .fixed = held->fixed,
                          .reserves = held->driver_pools,
                          .overhead = held->overhead,
                          .estimated = quota.is_estimated(),
                          .limit = limit_};
  if (std::exchange(last_, now) != now) recorder_->write(now);
}

trace::Sample DeviceTrace::latest() const {
  const std::lock_guard lock(mutex_);
  trace::Sample sample = last_;
  sample.device = device_;
  return sample;
}

void DeviceTrace::note_limit(quota::DeviceQuota& quota) {
  if (recorder_ == nullptr) return;
  const std::uint64_t limit = quota.allowance().limit;
  limit_ = limit != ledger::kNoLimit ? limit : 0;
}

}  // namespace hbmshim::memory
