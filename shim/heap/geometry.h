// The sizes that a device's pool is built from.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "shim/base/units.h"

namespace hbmshim::heap {

// As with the driver: blocks up to kSmallLimit are rounded to kGrain, larger ones to kPage.
inline constexpr std::uint64_t kGrain = 512;
inline constexpr std::uint64_t kSmallLimit = kMiB;
inline constexpr std::uint64_t kPage = 2 * kMiB;

// The place of one chunk in the address reservation.
using Slot = std::uint32_t;

struct Geometry {
  std::uint64_t card_bytes = 0;
  std::uint64_t chunk_bytes = 0;  // a power of two, and at least a page
  Slot slots = 0;

  // Smaller chunks strand less memory in holes, and take longer to map and give back: the driver's cost is
  // mostly per chunk. Two to four thousand of them map a card in about a fifth of a second. Four times the
  // card in addresses leaves fresh ranges to remap into.
  static Geometry for_card(std::uint64_t card_bytes) {
    const std::uint64_t chunk_bytes = std::max(std::bit_floor(card_bytes / 2048), kPage);
    return {card_bytes, chunk_bytes, static_cast<Slot>(4 * divide_up(card_bytes, chunk_bytes))};
  }

  std::uint32_t chunk_pages() const { return static_cast<std::uint32_t>(chunk_bytes / kPage); }
  std::uint64_t address_bytes() const { return slots * chunk_bytes; }
};

constexpr std::uint64_t rounded_size(std::uint64_t bytes) {
  return bytes <= kSmallLimit ? round_up(bytes, kGrain) : round_up(bytes, kPage);
}

}  // namespace hbmshim::heap
