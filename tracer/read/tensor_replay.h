// Follows the tensors of one process into its TensorSummary.
#pragma once

#include "shim/base/flat_index.h"
#include "tracer/format/thinned.h"
#include "tracer/read/live_blocks.h"
#include "tracer/read/numbering.h"
#include "tracer/read/snapshot.h"

namespace hbmshim::analysis {

// Whatever throws TraceError does so before a figure has changed.
class TensorReplay {
 public:
  explicit TensorReplay(TensorSummary& summary) : summary_(summary) {}

  // It has set a new peak if is_peak says so of it.
  const Block& add(const trace::Tensor& tensor, StackId stack, std::uint64_t time_ns);
  [[nodiscard]] bool is_peak(const Block& tensor) const { return tensor.id == peak_id_; }
  Block remove(const trace::TensorFree& free);
  // Gives the tensor, and the usage that it had.
  std::pair<Block, std::uint32_t> relabel(const trace::Relabel& relabel);
  void begin_step();
  void skip(const trace::Skipped& skipped);
  // The steps so far lack tensors, and so say nothing of a trend.
  void forget_trends();
  void note_refusal() { at_refusal_.take(); }
  void finish();

 private:
  std::uint32_t usage_index(StackId stack, std::int32_t device, trace::TensorKind kind);
  void enter(const Block& tensor);
  void leave(const Block& tensor);
  TensorUsage& changing_usage(std::uint32_t index);
  void end_step();

  TensorSummary& summary_;
  LiveBlocks live_;
  Numbering numbering_;
  FlatIndex usage_indexes_;
  Snapshot at_peak_;
  Snapshot at_refusal_;
  std::uint64_t peak_id_ = 0;

  // Of the step under way.
  std::vector<std::uint32_t> changed_;
  std::vector<bool> has_changed_;
  Amount activations_;
  Amount activations_at_start_;
  Amount most_activations_;
  bool is_in_step_ = false;
};

}  // namespace hbmshim::analysis
