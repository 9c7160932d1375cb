// Replays the records of one process into its summary.
#pragma once

#include <cstdint>
#include <map>
#include <unordered_set>

#include "shim/base/flat_index.h"
#include "tracer/read/analyse.h"
#include "tracer/read/definitions.h"
#include "tracer/read/last_refusal.h"
#include "tracer/read/live_blocks.h"
#include "tracer/read/mapped_runs.h"
#include "tracer/read/ranges.h"
#include "tracer/read/refusals.h"
#include "tracer/read/snapshot.h"
#include "tracer/read/tensor_replay.h"

namespace hbmshim::analysis {

class ProcessReplay final : public Replay {
 public:
  static constexpr std::int32_t kMostDevices = 1024;

  ProcessReplay(ProcessSummary& summary, std::size_t index, StackTable& table, const Options& options);

  // Throws TraceError for a record that cannot be true.
  void play(const trace::RawRecord& record);
  void finish();

  [[nodiscard]] std::uint64_t time_ns() const override { return summary_.duration_ns; }
  [[nodiscard]] std::size_t process_index() const override { return index_; }
  [[nodiscard]] const ProcessSummary& summary() const override { return summary_; }
  [[nodiscard]] const Stacks& stacks() const override { return stacks_; }
  [[nodiscard]] std::uint64_t live_bytes() const override { return on_devices_.live_bytes; }
  [[nodiscard]] const std::map<std::int32_t, DeviceState>& devices() const override { return devices_; }
  void for_each_block(const std::function<void(const Block&)>& visit) const override {
    blocks_.for_each(visit);
  }
  StackId stack_of(const trace::Origin& origin) override;

 private:
  // Device memory, or pinned host memory.
  struct Side {
    Totals& totals;
    std::uint64_t live_bytes = 0;
    std::uint64_t taken_bytes = 0;  // ever
    Snapshot at_peak;
  };

  bool is_pooled(const trace::Allocation& allocation);
  void allocate(const trace::Allocation& allocation);
  void free(const trace::Free& free);
  void refuse(const trace::Refusal& refusal);
  void change(const trace::Chunk& chunk);
  void change(const trace::PagesGone& pages);
  void note(const trace::RawRecord& record);
  void add(const trace::DroppedBlocks& dropped);
  void note_thinned(const trace::Thinned& thinned);

  void allocate(const trace::Tensor& tensor);
  void free(const trace::TensorFree& free);
  void relabel(const trace::Relabel& relabel);
  void raise(const trace::Raised& raised);
  void note_cache(trace::Id native);
  std::uint64_t& bytes_of_kind(std::uint32_t tensor_usage);
  void finish_tensors();

  DeviceState& device(std::int32_t ordinal);
  [[nodiscard]] Ranges::Position position(trace::Id thread) const {
    return ranges_.position(thread, time_ns(), summary_.tensors.steps);
  }
  std::uint32_t usage_index(const trace::Origin& origin, trace::Route route, std::int32_t device);
  static void check_room(const Side& side, const Amount& amount);
  // For changing its `live`.
  Usage& changing_usage(std::uint32_t index);
  Side& side_of(const Usage& usage) { return usage.on_host() ? on_host_ : on_devices_; }
  void leave_peak();

  ProcessSummary& summary_;
  std::size_t index_;
  const Stacks& stacks_;
  const Options& options_;
  Definitions definitions_;
  LiveBlocks blocks_;
  Numbering numbering_;
  FlatIndex usage_indexes_;
  std::map<std::int32_t, DeviceState> devices_;
  std::map<std::int32_t, MappedRuns> pools_;  // not in DeviceState, which is often copied
  Side on_devices_{summary_.device};
  Side on_host_{summary_.host};
  Ranges ranges_;
  Refusals refusals_{stacks_, summary_};
  RefusalWatch refusal_watch_{summary_};

  TensorReplay tensors_{summary_.tensors};
  Ranges tensor_ranges_;
  std::unordered_set<trace::Id> caches_;  // native stacks
  std::unordered_multimap<trace::Id, std::uint32_t> usages_by_native_;
  Ranges::Position tensor_peak_;
  Snapshot at_tensor_peak_;
  std::map<std::int32_t, DeviceState> devices_at_tensor_peak_;

  // The peak lasts until the next free, so that it includes the samples that follow its allocation.
  bool at_peak_ = true;
  Ranges::Position peak_;
  std::map<std::int32_t, DeviceState> devices_at_peak_;
};

}  // namespace hbmshim::analysis
