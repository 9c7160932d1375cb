#include "shim/work/fence_timeline.h"

#include <mutex>

#include "shim/driver/scopes.h"

namespace hbmshim::runtime {
namespace {

// More than one, so that a run of frees drains the queue; few, so that no single free pays for a backlog.
constexpr std::size_t kQueriesPerRecord = 2;

}  // namespace

CUresult FenceTimeline::set(RecordEvent record, std::uint64_t& number) {
  HBMSHIM_TRY(shared_.wait([&] { return record_next(record); }));
  number = recorded_.load(std::memory_order_acquire);
  return CUDA_SUCCESS;
}

// No capture is open, so the capture mode does not matter.
CUresult FenceTimeline::record_next(RecordEvent record) {
  const std::lock_guard lock(lock_);
  advance_by(kQueriesPerRecord);
  CUevent event = nullptr;
  HBMSHIM_TRY(stock_.lend(record, event));
  pending_.push_back(event);
  recorded_.store(passed() + pending_.size(), std::memory_order_release);
  return CUDA_SUCCESS;
}

void FenceTimeline::advance() {
  if (passed() == recorded_) return;
  const driver::RelaxedCapture relaxed;
  const std::lock_guard lock(lock_);
  advance_by(pending_.size());
}

void FenceTimeline::advance_by(std::size_t most) {
  for (; most > 0 && !pending_.empty() && stock_.take_back_if_passed(pending_.front()); --most) {
    pending_.pop_front();
    passed_.store(passed() + 1, std::memory_order_release);
  }
}

void FenceTimeline::abandon() {
  const std::lock_guard lock(lock_);
  pending_.clear();
  stock_.abandon();
}

}  // namespace hbmshim::runtime
