// Keeps the refusals of one process, with what was alive at each.
#pragma once

#include <optional>

#include "tracer/read/replay.h"
#include "tracer/read/snapshot.h"

namespace hbmshim::analysis {

// Summing what is alive takes time in proportion to the number of stacks, so it is done only for the first
// ProcessSummary::kDetailedRefusals and for the last, which is often the fatal one.
class Refusals {
 public:
  static constexpr std::size_t kMostHolders = 20;

  Refusals(const Stacks& stacks, ProcessSummary& summary) : stacks_(stacks), summary_(summary) {}

  // Of `refusal`, what was alive is not yet set.
  void add(RefusalSummary refusal, const DeviceState& device);
  // Call before a usage's `live` changes.
  void preserve(std::size_t usage, const Amount& live) {
    if (!latest_) return;
    alive_.preserve(usage, live);
    changed_ = true;
  }
  void note_tensor() { changed_ = true; }
  // Puts the latest into the summary.
  void settle();

 private:
  const Stacks& stacks_;
  ProcessSummary& summary_;
  std::optional<RefusalSummary> latest_;
  DeviceState device_;  // these three are of `latest_`
  Snapshot alive_;
  bool changed_ = false;
};

}  // namespace hbmshim::analysis
