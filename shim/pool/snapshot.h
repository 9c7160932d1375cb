// A device's memory at one moment, and the formula for how much of it a request can have.
#pragma once

#include <cstdint>

#include "shim/heap/heap.h"
#include "shim/meeting/neighbours.h"
#include "shim/quota/account.h"

namespace hbmshim::pool {

// What counts besides the memory that is free, and what is to be left alone.
struct Reach {
  bool idle = false;
  bool holes = false;
  bool neighbours = false;  // what they would give back
  bool swappable = false;   // what they would swap out
  bool evictable = false;
  std::uint64_t card_margin = 0;
  std::uint64_t limit_margin = 0;
};

inline constexpr Reach kUnusedReach{.idle = true, .holes = true, .neighbours = true};
inline constexpr Reach kFullReach{
    .idle = true, .holes = true, .neighbours = true, .swappable = true, .evictable = true};

struct MemorySnapshot {
  std::uint64_t mapped = 0;  // by the pool
  std::uint64_t idle = 0;
  std::uint64_t free = 0;  // on the card, by cuMemGetInfo
  quota::Allowance allowance;
  std::uint64_t holes = 0;  // with the blocks of deferred frees
  // The most that the driver could free by itself: it evicts managed pages, and trims its own pools.
  std::uint64_t evictable = 0;
  meeting::Spare neighbours;  // only where the caller has asked for it
  meeting::Spare swappable;   // the same
  std::uint64_t swapped = 0;  // the process's own, for which the room is not free

  static MemorySnapshot of(const heap::Usage& pool, std::uint64_t free, const quota::Allowance& allowance) {
    return {pool.mapped, pool.idle, free, allowance,
            saturating_sub(pool.mapped - pool.idle, pool.live + pool.scraps + pool.cached)};
  }

  std::uint64_t on_card(const Reach& reach) const;
  std::uint64_t under_limit(const Reach& reach) const;
  std::uint64_t obtainable(const Reach& reach) const { return std::min(on_card(reach), under_limit(reach)); }
};

// What blocks leave unused of a card, or of a limit, when they could spill instead. It is for what cannot
// spill: modules, kernel stacks, graphs, libraries' own handles.
constexpr Reach spill_margin(std::uint64_t card_bytes, std::uint64_t limit) {
  const std::uint64_t margin = std::min(std::min(card_bytes, limit) / 16, 512 * kMiB);
  return {.card_margin = margin, .limit_margin = margin};
}

}  // namespace hbmshim::pool
