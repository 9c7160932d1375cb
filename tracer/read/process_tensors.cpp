// The part of the ProcessReplay that joins a process's tensors to its allocations.
#include "tracer/read/card_use.h"
#include "tracer/read/process_replay.h"

namespace hbmshim::analysis {

std::uint64_t& ProcessReplay::bytes_of_kind(std::uint32_t tensor_usage) {
  const TensorUsage& usage = summary_.tensors.usages[tensor_usage];
  return devices_[usage.device].tensors[usage.kind];
}

void ProcessReplay::allocate(const trace::Tensor& tensor) {
  device(tensor.device);
  const Block& block = tensors_.add(tensor, stack_of(tensor.origin), time_ns());
  bytes_of_kind(block.usage) += block.requested;
  if (tensors_.is_peak(block)) {
    tensor_peak_ = position(block.thread);
    at_tensor_peak_.take();
    devices_at_tensor_peak_ = devices_;
  }
  tensor_ranges_.rise_to(summary_.tensors.live_bytes);
  refusals_.note_tensor();
  refusal_watch_.served(block.thread, block.requested);
  for (Observer* observer : options_.observers) observer->tensor_allocated(*this, block);
}

void ProcessReplay::free(const trace::TensorFree& free) {
  const Block block = tensors_.remove(free);
  bytes_of_kind(block.usage) -= block.requested;
  for (Observer* observer : options_.observers) observer->tensor_freed(*this, block);
}

void ProcessReplay::relabel(const trace::Relabel& relabel) {
  const auto [block, usage_before] = tensors_.relabel(relabel);
  bytes_of_kind(usage_before) -= block.requested;
  bytes_of_kind(block.usage) += block.requested;
  for (Observer* observer : options_.observers) observer->relabelled(*this, block, usage_before);
}

void ProcessReplay::raise(const trace::Raised& raised) {
  const StackId stack = stack_of(raised.origin);
  refusal_watch_.add({Ranges::moment(position(raised.origin.thread)), stack, raised.device, raised.requested,
                      true, std::nullopt, raised.for_activation},
                     raised.origin.thread, device(raised.device));
  tensors_.note_refusal();
}

void ProcessReplay::note_cache(trace::Id native) {
  summary_.tensors.pytorch_is_watched |= native == 0;
  if (native == 0 || !caches_.insert(native).second) return;
  for (auto [entry, end] = usages_by_native_.equal_range(native); entry != end; ++entry)
    summary_.usages[entry->second].is_segment = true;
}

void ProcessReplay::finish_tensors() {
  tensors_.finish();
  TensorSummary& tensors = summary_.tensors;
  if (tensors.peak_bytes == 0) return;
  for (auto& [ordinal, state] : devices_at_tensor_peak_) state.tensors = {};
  for (const TensorUsage& usage : tensors.usages)
    devices_at_tensor_peak_[usage.device].tensors[usage.kind] += usage.at_peak.bytes;
  tensors.cards_at_peak =
      cards_in_use(devices_at_tensor_peak_, stacks_, at_tensor_peak_.of(summary_.usages), &Usage::live);
  tensors.peak = Ranges::moment(tensor_peak_);
  tensors.ranges = tensor_ranges_.summaries();
}

}  // namespace hbmshim::analysis
