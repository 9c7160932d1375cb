#include "shim/config/limit.h"

#include <algorithm>
#include <utility>

#include "shim/config/text.h"
#include "shim/config/values.h"

namespace hbmshim::config {
namespace {

bool is_uuid(std::string_view text) {
  constexpr std::string_view kShape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
  const auto fits = [](char letter, char place) {
    return std::string_view(place == '-' ? "-" : "0123456789abcdef").find(to_lower(letter)) !=
           std::string_view::npos;
  };
  return std::equal(text.begin(), text.end(), kShape.begin(), kShape.end(), fits);
}

std::optional<Limit::Entry> parse_entry(std::string_view text) {
  Limit::Entry entry;
  if (const std::size_t equals = text.find('='); equals != std::string_view::npos) {
    const std::string_view device = trimmed(text.substr(0, equals));
    entry.ordinal = parse_ordinal(device);
    if (!entry.ordinal) {
      if (!is_uuid(bare_uuid(device))) return std::nullopt;
      for (const char letter : bare_uuid(device)) entry.uuid += to_lower(letter);
    }
    text = trimmed(text.substr(equals + 1));
  }
  entry.bytes = parse_size(text).value_or(0);
  entry.percent = parse_percent(text).value_or(0);
  // Some tools read 0 as no limit, and others as no memory.
  if (entry.bytes == 0 && entry.percent == 0) return std::nullopt;
  return entry;
}

std::uint64_t bytes_of(const Limit::Entry& entry, std::uint64_t card_bytes) {
  if (entry.bytes != 0) return entry.bytes;
  const auto share = static_cast<std::uint64_t>(static_cast<long double>(card_bytes) * entry.percent / 100);
  return std::max<std::uint64_t>(share, 1);
}

}  // namespace

std::optional<std::uint64_t> Limit::bytes_for(int ordinal, std::string_view uuid,
                                              std::uint64_t card_bytes) const {
  std::optional<std::uint64_t> named;
  std::optional<std::uint64_t> for_the_rest;
  for (const Entry& entry : entries) {
    const std::uint64_t bytes = bytes_of(entry, card_bytes);
    if (!entry.ordinal && entry.uuid.empty()) {
      for_the_rest = bytes;
    } else if (entry.ordinal ? *entry.ordinal == ordinal : equals_any_case(entry.uuid, bare_uuid(uuid))) {
      named = std::min(bytes, named.value_or(bytes));
    }
  }
  return named ? named : for_the_rest;
}

std::optional<Limit> parse_limit(std::string_view text) {
  Limit limit;
  if (equals_any_case(trimmed(text), "none")) return limit;
  for (const std::string_view item : split_at(',', text)) {
    std::optional<Limit::Entry> entry = parse_entry(item);
    if (!entry) return std::nullopt;
    for (const Limit::Entry& earlier : limit.entries) {
      if (earlier.ordinal == entry->ordinal && earlier.uuid == entry->uuid) return std::nullopt;
    }
    limit.entries.push_back(std::move(*entry));
  }
  return limit;
}

std::string_view bare_uuid(std::string_view text) noexcept {
  if (!consume(text, "GPU-")) consume(text, "MIG-");
  return text;
}

}  // namespace hbmshim::config
