#include "tools/export/levels.h"

namespace hbmshim::exports {

const Level& Levels::allocated(const analysis::Replay& replay, const analysis::Block& block) {
  Level& level = advance(replay, replay.usage_of(block).device);
  level.live += block.requested;
  level.spilled += block.spilled;
  return level;
}

const Level& Levels::freed(const analysis::Replay& replay, const analysis::Block& block) {
  Level& level = advance(replay, replay.usage_of(block).device);
  level.live -= block.requested;
  level.spilled -= block.spilled;
  return level;
}

const Level& Levels::refused(const analysis::Replay& replay, std::int32_t device) {
  Level& level = advance(replay, device);
  ++level.refusals;
  return level;
}

const Level& Levels::tensors_changed(const analysis::Replay& replay, std::int32_t device) {
  Level& level = advance(replay, device);
  level.tensors = replay.devices().at(device).tensors;
  return level;
}

const Level& Levels::resized(const analysis::Replay& replay, std::int32_t device) {
  Level& level = advance(replay, device);
  if (const auto found = replay.devices().find(device); found != replay.devices().end()) {
    const analysis::DeviceState& state = found->second;
    level.pool = state.pool_on_card;
    level.held = state.pool_on_card + state.sample.fixed + state.sample.reserves + state.sample.overhead;
    level.limit = state.sample.limit;
  }
  return level;
}

Level& Levels::advance(const analysis::Replay& replay, std::int32_t device) {
  Level& level = devices_[device];
  ++level.event;
  level.time_ns = replay.time_ns();
  level.step = replay.summary().tensors.steps;
  return level;
}

}  // namespace hbmshim::exports
