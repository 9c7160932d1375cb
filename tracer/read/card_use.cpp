#include "tracer/read/card_use.h"

namespace hbmshim::analysis {

CardUse card_use(std::int32_t device, const DeviceState& state, const Stacks& stacks,
                 const std::vector<Usage>& usages, Amount Usage::*alive) {
  std::vector<Held> held;
  for (const Usage& usage : usages) {
    if (usage.device == device && (usage.*alive).blocks > 0)
      held.push_back({stacks.stacks[usage.stack].library, usage.route, usage.is_segment, usage.*alive});
  }
  trace::Sample sample = state.sample;
  sample.device = device;
  return card_use(sample, state.pool_on_card, held, state.tensors);
}

std::vector<CardUse> cards_in_use(const std::map<std::int32_t, DeviceState>& states, const Stacks& stacks,
                                  const std::vector<Usage>& usages, Amount Usage::*alive) {
  std::vector<CardUse> in_use;
  for (const auto& [ordinal, state] : states) {
    CardUse card = card_use(ordinal, state, stacks, usages, alive);
    if (card.total > 0 || card.managed > 0 || card.spilled > 0) in_use.push_back(std::move(card));
  }
  return in_use;
}

}  // namespace hbmshim::analysis
