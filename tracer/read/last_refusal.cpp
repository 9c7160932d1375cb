#include "tracer/read/last_refusal.h"

#include "shim/base/units.h"
#include "tracer/read/card_use.h"

namespace hbmshim::analysis {
namespace {

// A job that is dying still allocates a little: its other threads fetch a batch, and its handlers make a flag
// to tell the other ranks.
constexpr std::uint64_t kBlocksOfOthers = 64;
constexpr std::uint64_t kBytesAfterError = kMiB;

}  // namespace

std::uint64_t RefusalWatch::add(LastRefusal refusal, trace::Id thread, const DeviceState& device) {
  const std::optional<LastRefusal>& last = summary_.last_refusal;
  if (refusal.is_raised && last && !last->is_raised && thread == thread_ && own_bytes_since_ == 0)
    refusal.by_limit = last->by_limit;
  summary_.raised_count += refusal.is_raised ? 1 : 0;
  refusal.number = ++count_;
  summary_.last_refusal = std::move(refusal);
  thread_ = thread;
  device_ = device;
  alive_.take();
  blocks_since_ = own_bytes_since_ = 0;
  return count_;
}

void RefusalWatch::note_work(trace::Id thread, std::uint64_t bytes) {
  if (thread == thread_) own_bytes_since_ += bytes;
  const bool is_raised = summary_.last_refusal && summary_.last_refusal->is_raised;
  if (++blocks_since_ >= kBlocksOfOthers || own_bytes_since_ >= (is_raised ? kBytesAfterError : 1))
    summary_.last_survived = count_;
}

// A script that catches PyTorch's error may end well, but it has still ended for that error.
void RefusalWatch::exited(const trace::Exit& exit) {
  if (exit.status == 0 && summary_.last_refusal && !summary_.last_refusal->is_raised)
    summary_.last_survived = count_;
}

void RefusalWatch::finish(const Stacks& stacks) {
  if (!summary_.last_refusal || summary_.last_refusal->device == trace::kHost) return;
  summary_.last_refusal->card =
      card_use(summary_.last_refusal->device, device_, stacks, alive_.of(summary_.usages), &Usage::live);
}

}  // namespace hbmshim::analysis
