// Byte sizes and rounding.
#pragma once

#include <cstdint>

namespace hbmshim {

inline constexpr std::uint64_t kMiB = std::uint64_t{1} << 20;
inline constexpr std::uint64_t kGiB = std::uint64_t{1} << 30;

constexpr std::uint64_t divide_up(std::uint64_t value, std::uint64_t step) {
  return value / step + (value % step != 0 ? 1 : 0);
}

constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t step) {
  return divide_up(value, step) * step;
}

// By how much `value` exceeds `limit`; 0 if it does not.
constexpr std::uint64_t saturating_sub(std::uint64_t value, std::uint64_t limit) {
  return value > limit ? value - limit : 0;
}

}  // namespace hbmshim
