// The CardUse of a moment of a replay.
#pragma once

#include <cstdint>
#include <vector>

#include "tracer/read/replay.h"

namespace hbmshim::analysis {

// `alive` says what each usage held when the device was in that state.
CardUse card_use(std::int32_t device, const DeviceState& state, const Stacks& stacks,
                 const std::vector<Usage>& usages, Amount Usage::*alive);

// The same for each device that holds anything.
std::vector<CardUse> cards_in_use(const std::map<std::int32_t, DeviceState>& states, const Stacks& stacks,
                                  const std::vector<Usage>& usages, Amount Usage::*alive);

}  // namespace hbmshim::analysis
