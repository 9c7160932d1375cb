#include "tracer/read/card_use.h"

#include <algorithm>
#include <map>
#include <string_view>

#include "shim/base/units.h"

namespace hbmshim::analysis {

CardUse card_use(std::int32_t device, const DeviceState& state, const Stacks& stacks,
                 const std::vector<Usage>& usages, Amount Usage::*alive) {
  CardUse card{.device = device,
               .overhead = state.sample.overhead,
               .estimated = state.sample.estimated,
               .limit = state.sample.limit};
  std::map<std::string_view, std::uint64_t> libraries;
  std::uint64_t in_pool = 0;
  std::uint64_t in_reserves = 0;
  std::uint64_t in_fixed = 0;
  for (const Usage& usage : usages) {
    const Amount& amount = usage.*alive;
    if (usage.device != device || amount.blocks == 0) continue;
    if (usage.route == trace::Route::kManaged) {
      card.managed += amount.bytes;
      continue;
    }
    const std::uint64_t on_card = amount.taken - amount.spilled;
    const std::uint64_t used = std::min(amount.bytes, on_card);
    if (used > 0) libraries[stacks.stacks[usage.stack].library] += used;
    card.rounding += on_card - used;
    card.spilled += amount.spilled;
    in_pool += amount.pooled;
    const bool is_reserved =
        usage.route == trace::Route::kStreamOrdered || usage.route == trace::Route::kGraph;
    (is_reserved ? in_reserves : in_fixed) += on_card - amount.pooled;
  }

  // A sample can be older than the blocks, and then they are the better figure.
  card.rounding += saturating_sub(state.sample.fixed, in_fixed);
  card.unused_pool = saturating_sub(state.pool_on_card, in_pool);
  card.unused_reserves = saturating_sub(state.sample.reserves, in_reserves);
  card.total = card.rounding + card.unused_pool + card.unused_reserves + card.overhead;
  for (const auto& [name, bytes] : libraries) {
    card.libraries.push_back({std::string(name), bytes});
    card.total += bytes;
  }
  std::ranges::stable_sort(card.libraries, std::greater(), &Share::bytes);
  return card;
}

}  // namespace hbmshim::analysis
