#include "tracer/holdings/card_use.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "shim/base/units.h"

namespace hbmshim::analysis {

std::uint64_t ByKind::sum() const { return std::reduce(bytes.begin(), bytes.end()); }

std::uint64_t CardUse::free_in_cache() const { return saturating_sub(segments, tensors.sum()); }

std::uint64_t CardUse::segments_elsewhere() const {
  std::uint64_t elsewhere = segments;
  for (const Share& library : libraries) elsewhere -= library.segments;
  return elsewhere;
}

CardUse card_use(const trace::Sample& sample, std::uint64_t pool_on_card, std::span<const Held> held,
                 const ByKind& tensors) {
  CardUse card{.device = sample.device,
               .overhead = sample.overhead,
               .estimated = sample.estimated,
               .limit = sample.limit,
               .tensors = tensors};
  std::map<std::string_view, Share> libraries;
  std::uint64_t in_pool = 0;
  std::uint64_t in_reserves = 0;
  std::uint64_t in_fixed = 0;
  for (const auto& [library, route, is_segment, amount] : held) {
    card.segments += is_segment ? amount.bytes : 0;
    card.segments_grow |= is_segment && route == trace::Route::kVmm;
    if (route == trace::Route::kManaged) {
      card.managed += amount.bytes;
      continue;
    }
    const std::uint64_t on_card = amount.taken - amount.spilled;
    const std::uint64_t used = std::min(amount.bytes, on_card);
    if (used > 0) libraries[library].bytes += used;
    if (used > 0 && is_segment) libraries[library].segments += used;
    card.rounding += on_card - used;
    card.spilled += amount.spilled;
    in_pool += amount.pooled;
    const bool is_reserved = route == trace::Route::kStreamOrdered || route == trace::Route::kGraph;
    (is_reserved ? in_reserves : in_fixed) += on_card - amount.pooled;
  }
  // A sample can be older than the blocks, and then they are the better figure.
  card.rounding += saturating_sub(sample.fixed, in_fixed);
  card.unused_pool = saturating_sub(pool_on_card, in_pool);
  card.unused_reserves = saturating_sub(sample.reserves, in_reserves);

  card.total = card.rounding + card.unused_pool + card.unused_reserves + card.overhead;
  for (const auto& [name, share] : libraries) {
    card.libraries.push_back({std::string(name), share.bytes, share.segments});
    card.total += share.bytes;
  }
  std::ranges::stable_sort(card.libraries, std::greater(), &Share::bytes);
  return card;
}

}  // namespace hbmshim::analysis
