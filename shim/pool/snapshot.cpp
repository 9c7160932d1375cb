#include "shim/pool/snapshot.h"

namespace hbmshim::pool {
namespace {

// Far more than any card has, and small enough to add to.
constexpr std::uint64_t kUnlimited = std::uint64_t{1} << 62;

std::uint64_t unused(const MemorySnapshot& now, const Reach& reach) {
  return (reach.idle ? now.idle : 0) + (reach.holes ? now.holes : 0);
}

}  // namespace

std::uint64_t MemorySnapshot::on_card(const Reach& reach) const {
  // What the driver could evict is all that the pool does not hold, and so covers what neighbours do.
  const std::uint64_t elsewhere =
      std::max(reach.evictable ? evictable : 0,
               (reach.neighbours ? neighbours.on_card : 0) + (reach.swappable ? swappable.on_card : 0));
  return saturating_sub(free + elsewhere + unused(*this, reach), swapped + reach.card_margin);
}

// The driver hands out whole pages, so part of one is of no use.
std::uint64_t MemorySnapshot::under_limit(const Reach& reach) const {
  const std::uint64_t room = std::min(allowance.room, kUnlimited) / heap::kPage * heap::kPage;
  return saturating_sub(room + unused(*this, reach) + (reach.neighbours ? neighbours.in_group : 0) +
                            (reach.swappable ? swappable.in_group : 0),
                        round_up(allowance.overdraft, heap::kPage) + swapped + reach.limit_margin);
}

}  // namespace hbmshim::pool
