// Sizes whose logarithm is uniform, the same for one seed with every standard library.
#pragma once

#include <cmath>
#include <cstddef>
#include <random>

namespace support {

inline std::size_t log_uniform(std::mt19937_64& random, std::size_t low, std::size_t high) {
  const double unit = static_cast<double>(random() >> 11) * 0x1p-53;
  return static_cast<std::size_t>(low * std::pow(static_cast<double>(high) / low, unit));
}

}  // namespace support
