// How much a process holds on each device, event by event.
#pragma once

#include <cstdint>
#include <map>

#include "tracer/read/replay.h"

namespace hbmshim::exports {

// One device, or pinned host memory, just after an event.
struct Level {
  std::uint64_t event = 0;  // from 1, among the events of this device
  std::uint64_t time_ns = 0;
  std::uint64_t live = 0;  // as requested
  std::uint64_t pool = 0;  // its chunks on the card
  std::uint64_t held = 0;  // nvidia-smi's figure
  std::uint64_t limit = 0;
  std::uint64_t spilled = 0;
  analysis::ByKind tensors;    // by what was known of them then
  std::uint64_t step = 0;      // of training
  std::uint32_t refusals = 0;  // so far
  bool pinned = false;         // sampling keeps it
};

// For one process. Each call follows the Observer's call of the same name.
class Levels {
 public:
  const Level& allocated(const analysis::Replay& replay, const analysis::Block& block);
  const Level& freed(const analysis::Replay& replay, const analysis::Block& block);
  const Level& refused(const analysis::Replay& replay, std::int32_t device);
  // After a tensor has come, gone or changed its kind.
  const Level& tensors_changed(const analysis::Replay& replay, std::int32_t device);
  // After a Raised, a Chunk, a PagesGone, a Pause or a Sample.
  const Level& resized(const analysis::Replay& replay, std::int32_t device);

 private:
  Level& advance(const analysis::Replay& replay, std::int32_t device);

  std::map<std::int32_t, Level> devices_;
};

inline std::int32_t device_of_tensor(const analysis::Replay& replay, const analysis::Block& tensor) {
  return replay.summary().tensors.usages[tensor.usage].device;
}

}  // namespace hbmshim::exports
