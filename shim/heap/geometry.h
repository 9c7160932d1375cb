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

  // Small chunks strand less memory in holes. But while another process makes its context, a pool that must
  // clear the card for it gets only some 250 turns in the driver.
  enum class Cut : std::uint8_t { kFine, kCoarse };

  // A limit counts as a smaller card, within reason, as it may be raised. Four times its size in addresses
  // leaves fresh ranges to remap into, and there are always enough for the whole card.
  static Geometry for_card(std::uint64_t card_bytes, Cut cut, std::uint64_t limit = ~std::uint64_t{0}) {
    const std::uint64_t usable = std::clamp(limit, card_bytes / 8, card_bytes);
    const bool leaves_half = usable <= card_bytes / 2;  // and so is in less of a hurry
    const std::uint64_t least_chunks = cut == Cut::kFine ? 2048 : leaves_half ? 512 : 256;
    const std::uint64_t chunk_bytes =
        std::clamp(std::bit_floor(usable / least_chunks), kPage, cut == Cut::kFine ? 32 * kMiB : 512 * kMiB);
    return {
        card_bytes, chunk_bytes,
        static_cast<Slot>(std::max(4 * divide_up(usable, chunk_bytes), divide_up(card_bytes, chunk_bytes)))};
  }

  // With no more addresses than that, and at least one chunk's.
  Geometry within(std::uint64_t addresses) const {
    return {card_bytes, chunk_bytes,
            static_cast<Slot>(std::clamp<std::uint64_t>(addresses / chunk_bytes, 1, slots))};
  }

  std::uint32_t chunk_pages() const { return static_cast<std::uint32_t>(chunk_bytes / kPage); }
  std::uint64_t address_bytes() const { return slots * chunk_bytes; }
};

constexpr std::uint64_t rounded_size(std::uint64_t bytes) {
  return bytes <= kSmallLimit ? round_up(bytes, kGrain) : round_up(bytes, kPage);
}

}  // namespace hbmshim::heap
