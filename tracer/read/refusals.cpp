#include "tracer/read/refusals.h"

#include <tuple>

#include "tracer/read/card_use.h"
#include "tracer/read/ranking.h"

namespace hbmshim::analysis {

void Refusals::add(RefusalSummary refusal, const DeviceState& device) {
  ++summary_.refusal_count;
  const auto call = [](const RefusalSummary& one) {
    return std::tie(one.stack, one.route, one.device, one.requested, one.by_limit);
  };
  if (latest_ && !changed_ && call(*latest_) == call(refusal)) {
    ++latest_->times;
    latest_->number = refusal.number;
    return;
  }
  if (summary_.refusals.size() < ProcessSummary::kDetailedRefusals) settle();
  latest_ = std::move(refusal);
  device_ = device;
  alive_.take();
  changed_ = false;
}

void Refusals::settle() {
  if (!latest_) return;
  RefusalSummary& refusal = summary_.refusals.emplace_back(std::move(*latest_));
  latest_.reset();

  std::vector<Usage> then;
  SiteSums sums(stacks_);
  for (std::size_t index = 0; index < summary_.usages.size(); ++index) {
    const Usage& usage = summary_.usages[index];
    const Amount alive = alive_.of(index, usage.live);
    if (usage.device != refusal.device || alive.blocks == 0) continue;
    then.emplace_back(usage).live = alive;
    sums.add(usage, alive);
    refusal.alive += alive;
  }
  for (const RankedSite& site : sums.ranked()) {
    if (refusal.holders.size() == kMostHolders) break;
    refusal.holders.push_back({site.stacks.front().stack, site.amount});
  }
  if (refusal.device != trace::kHost) {
    refusal.card = card_use(refusal.device, device_, stacks_, then, &Usage::live);
  }
}

}  // namespace hbmshim::analysis
