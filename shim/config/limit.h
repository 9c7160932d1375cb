// A GPU memory limit as the user wrote it, for all devices or for each by itself.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hbmshim::config {

struct Limit {
  struct Entry {
    std::optional<int> ordinal;  // neither this nor `uuid`: every device that no other entry names
    std::string uuid;            // 8-4-4-4-12 lower-case hexadecimal digits
    std::uint64_t bytes = 0;
    double percent = 0;  // of the card, if `bytes` is 0

    bool operator==(const Entry&) const = default;
  };
  std::vector<Entry> entries;
  // HAMi numbers the cards of the container, whichever of them CUDA_VISIBLE_DEVICES shows.
  bool counts_hidden_cards = false;

  bool empty() const { return entries.empty(); }
  // Nothing if the device has no limit; the smaller one if it is named both by ordinal and by UUID. `ordinal`
  // is -1 for a card that CUDA does not show. `uuid` may start with GPU- or MIG-.
  std::optional<std::uint64_t> bytes_for(int ordinal, std::string_view uuid, std::uint64_t card_bytes) const;

  bool operator==(const Limit&) const = default;
};

// Nothing if the text cannot be read. Only `none` gives an empty limit.
std::optional<Limit> parse_limit(std::string_view text);

// A UUID, or the start of one, without the GPU- or MIG- before it.
std::string_view bare_uuid(std::string_view text) noexcept;

}  // namespace hbmshim::config
