#include "tracer/read/tensor_replay.h"

#include "shim/base/units.h"

namespace hbmshim::analysis {

std::uint32_t TensorReplay::usage_index(StackId stack, std::int32_t device, trace::TensorKind kind) {
  if (static_cast<std::size_t>(kind) >= trace::kTensorKindCount)
    kind = trace::TensorKind::kOther;  // a newer one
  const std::uint64_t key = std::uint64_t{stack} << 32 | static_cast<std::uint64_t>(kind) << 16 |
                            static_cast<std::uint16_t>(device);
  return usage_indexes_.find_or(key, [&] {
    summary_.usages.push_back({stack, device, kind});
    has_changed_.push_back(false);
    return static_cast<std::uint32_t>(summary_.usages.size() - 1);
  });
}

TensorUsage& TensorReplay::changing_usage(std::uint32_t index) {
  TensorUsage& usage = summary_.usages[index];
  at_peak_.preserve(index, usage.live);
  at_refusal_.preserve(index, usage.live);
  if (!has_changed_[index]) changed_.push_back(index);
  has_changed_[index] = true;
  return usage;
}

void TensorReplay::enter(const Block& tensor) {
  TensorUsage& usage = changing_usage(tensor.usage);
  usage.live += tensor.amount();
  summary_.live_bytes += tensor.requested;
  if (usage.kind == trace::TensorKind::kActivations) activations_ += tensor.amount();
  if (activations_.bytes > most_activations_.bytes) most_activations_ = activations_;
}

void TensorReplay::leave(const Block& tensor) {
  TensorUsage& usage = changing_usage(tensor.usage);
  usage.live -= tensor.amount();
  summary_.live_bytes -= tensor.requested;
  if (usage.kind == trace::TensorKind::kActivations) activations_ -= tensor.amount();
}

const Block& TensorReplay::add(const trace::Tensor& tensor, StackId stack, std::uint64_t time_ns) {
  if (tensor.bytes > INT64_MAX - summary_.live_bytes)
    throw trace::TraceError("the sizes add up to more than 8 EiB");
  const Block& block = live_.add({.id = numbering_.next(),
                                  .time_ns = time_ns,
                                  .requested = tensor.bytes,
                                  .taken = tensor.bytes,
                                  .usage = usage_index(stack, tensor.device, tensor.kind),
                                  .thread = tensor.origin.thread});
  enter(block);
  summary_.count = numbering_.recorded();
  if (summary_.live_bytes > summary_.peak_bytes) {
    summary_.peak_bytes = summary_.live_bytes;
    at_peak_.take();
    peak_id_ = block.id;
  }
  return block;
}

Block TensorReplay::remove(const trace::TensorFree& free) {
  const std::optional<Block> tensor = live_.remove(numbering_.by_age(free.age));
  if (!tensor) throw trace::TraceError("a tensor is freed that is not alive");
  leave(*tensor);
  return *tensor;
}

// The peak is told with hindsight. A refusal is not, so that it reads as it does in the log.
std::pair<Block, std::uint32_t> TensorReplay::relabel(const trace::Relabel& relabel) {
  Block* tensor = live_.find(numbering_.by_age(relabel.age));
  if (tensor == nullptr) throw trace::TraceError("a tensor changes its kind that is not alive");
  const std::uint32_t before = tensor->usage;
  leave(*tensor);
  tensor->usage = usage_index(summary_.usages[before].stack, summary_.usages[before].device, relabel.kind);
  enter(*tensor);
  if (tensor->id <= peak_id_) at_peak_.move(before, tensor->usage, tensor->amount());
  return {*tensor, before};
}

void TensorReplay::end_step() {
  if (is_in_step_)
    summary_.activations.push_back({saturating_sub(most_activations_.blocks, activations_at_start_.blocks),
                                    most_activations_.bytes - activations_at_start_.bytes});
  most_activations_ = activations_at_start_ = activations_;
}

void TensorReplay::begin_step() {
  end_step();
  is_in_step_ = true;
  const std::uint64_t step = ++summary_.steps;
  for (const std::uint32_t index : changed_) {
    has_changed_[index] = false;
    const Amount& live = summary_.usages[index].live;
    TensorUsage::Growth& growth = summary_.usages[index].growth;
    if (live.blocks < growth.at_last.blocks) growth.rises = 0;
    if (live.blocks > growth.at_last.blocks) {
      if (growth.rises++ == 0) growth = {.at_first = live, .first_step = step, .rises = 1};
      growth.last_step = step;
    }
    growth.at_last = live;
  }
  changed_.clear();
}

void TensorReplay::skip(const trace::Skipped& skipped) {
  numbering_.skip(skipped.tensors);
  summary_.count = numbering_.recorded();
  summary_.steps += skipped.steps;
}

void TensorReplay::forget_trends() {
  summary_.activations.clear();
  is_in_step_ = false;
  for (TensorUsage& usage : summary_.usages) usage.growth = {};
}

void TensorReplay::finish() {
  end_step();
  for (std::size_t index = 0; index < summary_.usages.size(); ++index) {
    TensorUsage& usage = summary_.usages[index];
    usage.at_peak = at_peak_.of(index, usage.live);
    usage.at_refusal = at_refusal_.of(index, usage.live);
  }
}

}  // namespace hbmshim::analysis
