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

  const std::vector<Usage> then = alive_.of(summary_.usages);
  SiteSums sums(stacks_);
  for (const Usage& usage : then) {
    if (usage.device != refusal.device) continue;
    sums.add(usage, usage.live);
    refusal.alive += usage.live;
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
