// Reads the kinds of value that settings have. Each function takes trimmed text in any letter case, and
// returns nothing for text that is not exactly one such value.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

namespace hbmshim::config {

// Bytes. 8G, 8GB, 8Gi, "8 GiB" and 7.5G are powers of 1024; a bare number is bytes and must be whole.
std::optional<std::uint64_t> parse_size(std::string_view text) noexcept;

// From 0% to 100%.
std::optional<double> parse_percent(std::string_view text) noexcept;

// 500ms, 30s, 2m, 1.5h; a bare number is seconds. Rounded up, and short enough to add to any clock's time.
std::optional<std::chrono::milliseconds> parse_duration(std::string_view text) noexcept;

// The number of a device: decimal digits and nothing else.
std::optional<int> parse_ordinal(std::string_view text) noexcept;

// 1, on, true or yes; 0, off, false or no.
std::optional<bool> parse_switch(std::string_view text) noexcept;

// In the place of a path: 0, off, false, no or none.
bool means_off(std::string_view text) noexcept;

}  // namespace hbmshim::config
