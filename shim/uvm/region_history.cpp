#include "shim/uvm/region_history.h"

#include <algorithm>
#include <bit>

#include "shim/base/units.h"

namespace hbmshim::uvm {
namespace {

int width_of(const RegionHistory::Region& region) { return static_cast<int>(std::bit_width(region.bytes)); }

// 0 if the region was alive then. A program touches new memory at once, but a free returns well after the
// last transfer: so any region that is about to begin is nearer than one that has ended.
std::uint64_t distance(const RegionHistory::Region& region, std::uint64_t time_ns) {
  if (time_ns < region.since_ns)
    return region.since_ns - time_ns <= RegionHistory::kSkewNs ? region.since_ns - time_ns
                                                               : RegionHistory::kForever;
  if (time_ns < region.until_ns) return 0;
  return time_ns - region.until_ns <= RegionHistory::kSkewNs
             ? RegionHistory::kSkewNs + 1 + (time_ns - region.until_ns)
             : RegionHistory::kForever;
}

}  // namespace

void RegionHistory::add(const Region& region) {
  live_[region.address] = &by_width_[width_of(region)][region.address].emplace_back(region);
}

void RegionHistory::end(std::uint64_t address, std::uint64_t time_ns) {
  const auto live = live_.find(address);
  if (live == live_.end()) return;
  ended_.push_back(live->second);
  live->second->until_ns = time_ns;
  live_.erase(live);
}

std::optional<RegionHistory::Region> RegionHistory::forget_one(std::uint64_t time_ns) {
  if (ended_.empty() || ended_.front()->until_ns >= time_ns) return std::nullopt;
  const Region region = *ended_.front();
  ended_.pop_front();
  Histories& histories = by_width_[width_of(region)];
  const auto history = histories.find(region.address);
  history->second.pop_front();
  if (history->second.empty()) histories.erase(history);
  return region;
}

std::vector<RegionHistory::Region> RegionHistory::live_in(std::uint64_t address, std::uint64_t end) const {
  std::vector<Region> regions;
  auto live = live_.upper_bound(address);
  if (live != live_.begin() && std::prev(live)->second->end() > address) --live;
  for (; live != live_.end() && live->first < end; ++live) regions.push_back(*live->second);
  return regions;
}

// By address, and no two overlap.
std::vector<const RegionHistory::Region*> RegionHistory::present(std::uint64_t address, std::uint64_t end,
                                                                 std::uint64_t time_ns) const {
  std::vector<const Region*> near;
  const auto consider = [&](const Region& region) {
    if (region.end() > address && distance(region, time_ns) != kForever) near.push_back(&region);
  };
  for (const auto& [width, histories] : by_width_) {
    const std::uint64_t lowest = width < 64 ? saturating_sub(address, std::uint64_t{1} << width) : 0;
    for (auto at = histories.lower_bound(lowest); at != histories.end() && at->first < end; ++at) {
      const auto next = std::ranges::upper_bound(at->second, time_ns, {}, &Region::since_ns);
      if (next != at->second.begin()) consider(*std::prev(next));
      if (next != at->second.end()) consider(*next);
    }
  }
  if (near.size() < 2) return near;

  const auto distance_of = [&](const Region* region) { return distance(*region, time_ns); };
  std::ranges::sort(near, {}, distance_of);
  if (distance_of(near.front()) > 0) return {near.front()};
  std::erase_if(near, [&](const Region* region) { return distance_of(region) > 0; });
  std::ranges::sort(near, {}, &Region::address);
  return near;
}

std::vector<RegionHistory::Piece> RegionHistory::cut(std::uint64_t address, std::uint64_t bytes,
                                                     std::uint64_t time_ns) const {
  const std::uint64_t end = address + bytes;
  std::vector<const Region*> regions = present(address, end, time_ns);
  if (regions.empty()) {
    regions = present(address / kBlock * kBlock, round_up(end, kBlock), time_ns);
    if (regions.empty()) return {};
    const auto gap = [&](const Region* region) {
      return saturating_sub(region->address, end) + saturating_sub(address, region->end());
    };
    return {{(*std::ranges::min_element(regions, {}, gap))->id, address, bytes}};
  }
  std::vector<Piece> pieces;
  for (std::size_t i = 0; i < regions.size(); ++i) {
    const std::uint64_t first = i == 0 ? address : regions[i]->address;
    pieces.push_back(
        {regions[i]->id, first, (i + 1 < regions.size() ? regions[i + 1]->address : end) - first});
  }
  return pieces;
}

}  // namespace hbmshim::uvm
