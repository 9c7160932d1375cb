// Keeps the last refusal of one process, and finds out which of them it has survived.
#pragma once

#include "tracer/read/replay.h"
#include "tracer/read/snapshot.h"

namespace hbmshim::analysis {

class RefusalWatch {
 public:
  explicit RefusalWatch(ProcessSummary& summary) : summary_(summary) {}

  // Of `refusal`, the number and the card are not yet set. Returns the number.
  std::uint64_t add(LastRefusal refusal, trace::Id thread, const DeviceState& device);
  // For each tensor, and each allocation that is not a segment.
  void served(trace::Id thread, std::uint64_t bytes) {
    if (summary_.last_survived != count_) note_work(thread, bytes);
  }
  // For each mark, and each range that begins.
  void marked() { served(0, 0); }
  void exited(const trace::Exit& exit);
  // Call before a usage's `live` changes.
  void preserve(std::size_t usage, const Amount& live) {
    if (count_ > 0) alive_.preserve(usage, live);
  }
  void finish(const Stacks& stacks);

 private:
  void note_work(trace::Id thread, std::uint64_t bytes);

  ProcessSummary& summary_;
  std::uint64_t count_ = 0;

  // Of the last.
  trace::Id thread_ = 0;
  DeviceState device_;
  Snapshot alive_;
  std::uint64_t blocks_since_ = 0;
  std::uint64_t own_bytes_since_ = 0;
};

}  // namespace hbmshim::analysis
