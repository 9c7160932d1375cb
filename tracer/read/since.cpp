#include "tracer/read/since.h"

#include <algorithm>

#include "tracer/format/thinned.h"
#include "tracer/holdings/libraries.h"

namespace hbmshim::analysis {
namespace {

// TensorRT is not among them, since what it keeps is the user's model.
bool keeps_handles(std::string_view library) {
  const Words names = {"cuBLAS", "cuDNN", "cuFFT", "cuRAND", "cuSOLVER", "cuSPARSE", "cuTENSOR", "NCCL"};
  return std::ranges::count(names, library) > 0;
}

}  // namespace

void SinceObserver::began(Replay&) {
  processes_.emplace_back();
  restart(mark_ == kStart);
}

void SinceObserver::restart(bool has_mark) {
  processes_.back() = {.has_mark = has_mark};
  blocks_ = tensors_ = {};
  events_ = 0;
}

void SinceObserver::add(Lives& lives, const Block& block) {
  if (!processes_.back().has_mark) return;
  if (lives.all.empty()) lives.first_id = block.id;
  lives.all.push_back({.bytes = block.requested, .born = events_++, .usage = block.usage});
}

void SinceObserver::end(Lives& lives, const Block& block) {
  if (Life* life = lives.find(block)) life->ended = events_++;
}

void SinceObserver::relabelled(Replay&, const Block& tensor, std::uint32_t) {
  if (Life* life = tensors_.find(tensor)) life->usage = tensor.usage;
}

void SinceObserver::other(Replay&, const trace::RawRecord& record) {
  if (record.tag == trace::Thinned::kTag) processes_.back().lacks_events = true;
  if (record.tag != trace::Mark::kTag) return;
  const auto mark = decode<trace::Mark>(record);
  if (mark.kind == trace::MarkKind::kInstant && mark.name == mark_ && mark_ != kStart) restart(true);
}

void SinceObserver::choose_what_counts(const Replay& replay) {
  const auto leave_out_if_kept = [&](Life& life) {
    life.counts = life.ended != kNever;
    if (!life.counts) processes_.back().kept_by_libraries += life.bytes;
  };
  for (Life& life : blocks_.all) {
    const Usage& usage = replay.summary().usages[life.usage];
    life.counts = !usage.on_host() && !usage.is_segment;
    if (life.counts && keeps_handles(replay.stacks().stacks[usage.stack].library)) leave_out_if_kept(life);
  }
  for (Life& life : tensors_.all) {
    if (replay.summary().tensors.usages[life.usage].kind == trace::TensorKind::kWorkspace)
      leave_out_if_kept(life);
  }
}

std::uint64_t SinceObserver::find_peak() {
  std::vector<std::uint64_t> changes(events_);
  for (const Lives* lives : {&blocks_, &tensors_}) {
    for (const Life& life : lives->all) {
      if (!life.counts) continue;
      changes[life.born] = life.bytes;
      if (life.ended != kNever) changes[life.ended] = 0 - life.bytes;
    }
  }
  std::uint64_t& peak_bytes = processes_.back().peak_bytes;
  std::uint64_t peak = kNever;
  std::uint64_t live_bytes = 0;
  for (std::uint64_t event = 0; event < events_; ++event) {
    if ((live_bytes += changes[event]) <= peak_bytes) continue;
    peak_bytes = live_bytes;
    peak = event;
  }
  return peak;
}

void SinceObserver::ended(Replay& replay) {
  choose_what_counts(replay);
  const std::uint64_t peak = find_peak();
  Since& since = processes_.back();
  const auto sum_up = [&](const Lives& lives, auto usages) {
    for (auto& usage : usages) usage.at_peak = {};
    for (const Life& life : lives.all) {
      if (!life.counts || life.born > peak || life.ended <= peak) continue;
      usages[life.usage].at_peak += {1, life.bytes, life.bytes};
      if (life.born == peak) since.reached_by = usages[life.usage].stack;
    }
    return usages;
  };
  since.usages = sum_up(blocks_, replay.summary().usages);
  since.tensors.usages = sum_up(tensors_, replay.summary().tensors.usages);
}

}  // namespace hbmshim::analysis
