#include "tracer/read/ranking.h"

#include <algorithm>
#include <map>
#include <string_view>

namespace hbmshim::analysis {
namespace {

std::uint64_t weight_of(const Amount& amount, Order order) {
  return order == Order::kBytes ? amount.bytes : order == Order::kBlocks ? amount.blocks : amount.spilled;
}

template <typename Ranked>
void sort_by(Order order, std::vector<Ranked>& ranked) {
  std::ranges::stable_sort(ranked, std::greater(),
                           [&](const Ranked& one) { return weight_of(one.amount, order); });
}

}  // namespace

void SiteSums::add(const Usage& usage, const Amount& amount) {
  if (amount.blocks == 0 || (order_ == Order::kSpilled && amount.spilled == 0)) return;
  Sum& sum = sums_[stacks_.stacks[usage.stack].site];
  sum.stacks[usage.stack] += amount;
  if (std::ranges::count(sum.routes, usage.route) == 0) sum.routes.push_back(usage.route);
}

std::vector<RankedSite> SiteSums::ranked() const {
  std::vector<RankedSite> sites;
  sites.reserve(sums_.size());
  for (const auto& [id, sum] : sums_) {
    RankedSite& site = sites.emplace_back(RankedSite{.site = id, .routes = sum.routes});
    for (const auto& [stack, amount] : sum.stacks) {
      site.amount += amount;
      site.stacks.push_back({stack, amount});
    }
    std::ranges::sort(site.routes);
    sort_by(order_, site.stacks);
  }
  sort_by(order_, sites);
  return sites;
}

std::vector<RankedSite> rank_sites(const Stacks& stacks, std::span<const ProcessSummary> processes,
                                   Amount Usage::*measure, Memory memory, Order order) {
  SiteSums sums(stacks, order);
  for (const ProcessSummary& process : processes) {
    for (const Usage& usage : process.usages) {
      if (memory == Memory::kOutsideCaches && usage.is_segment) continue;
      if (usage.on_host() == (memory == Memory::kHost)) sums.add(usage, usage.*measure);
    }
  }
  return sums.ranked();
}

std::vector<Share> rank_libraries(const Stacks& stacks, std::span<const ProcessSummary> processes,
                                  Amount Usage::*measure) {
  std::map<std::string_view, std::uint64_t> sums;
  for (const ProcessSummary& process : processes) {
    for (const Usage& usage : process.usages) {
      const std::uint64_t bytes = (usage.*measure).bytes;
      if (!usage.on_host() && bytes > 0) sums[stacks.stacks[usage.stack].library] += bytes;
    }
  }
  std::vector<Share> shares;
  shares.reserve(sums.size());
  for (const auto& [name, bytes] : sums) shares.push_back({std::string(name), bytes});
  std::ranges::stable_sort(shares, std::greater(), &Share::bytes);
  return shares;
}

Totals totals_of(std::span<const ProcessSummary> processes, Memory memory) {
  Totals all;
  for (const ProcessSummary& process : processes) {
    const Totals& one = memory == Memory::kHost ? process.host : process.device;
    all.allocations += one.allocations;
    all.frees += one.frees;
    all.allocated_bytes += one.allocated_bytes;
    all.peak_bytes = std::max(all.peak_bytes, one.peak_bytes);
    all.leaked_bytes += one.leaked_bytes;
    all.reclaimed_bytes += one.reclaimed_bytes;
  }
  return all;
}

}  // namespace hbmshim::analysis
