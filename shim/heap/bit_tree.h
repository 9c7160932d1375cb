// A set of integers that finds the greatest member up to a value in constant time.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

namespace hbmshim::heap {

// A bitmap with summaries: a bit of each level says whether a word of the level below has any bit set.
class BitTree {
 public:
  // Makes room for the values below `limit`. The only call that allocates.
  void cover(std::uint64_t limit) {
    for (auto& level : levels_) {
      limit = limit / kWordBits + 1;
      if (level.size() < limit) level.resize(limit);
    }
  }

  void insert(std::uint32_t value) {
    for (auto& level : levels_) {
      std::uint64_t& word = level[value / kWordBits];
      const bool summarised = word != 0;
      word |= bit(value);
      if (summarised) return;
      value /= kWordBits;
    }
  }

  void erase(std::uint32_t value) {
    for (auto& level : levels_) {
      std::uint64_t& word = level[value / kWordBits];
      word &= ~bit(value);
      if (word != 0) return;
      value /= kWordBits;
    }
  }

  // The greatest member that is at most `value`, which must be covered.
  std::optional<std::uint32_t> floor(std::uint32_t value) const {
    std::size_t level = 0;
    std::uint64_t candidates = 0;
    while ((candidates = levels_[level][value / kWordBits] & (2 * bit(value) - 1)) == 0) {
      if (value < kWordBits) return std::nullopt;
      value = value / kWordBits - 1;
      ++level;
    }
    value = value / kWordBits * kWordBits + highest(candidates);
    while (level-- > 0) value = value * kWordBits + highest(levels_[level][value]);
    return value;
  }

 private:
  static constexpr std::uint32_t kWordBits = 64;

  static std::uint64_t bit(std::uint32_t value) { return std::uint64_t{1} << (value % kWordBits); }
  static std::uint32_t highest(std::uint64_t word) { return kWordBits - 1 - std::countl_zero(word); }

  std::array<std::vector<std::uint64_t>, 6> levels_;  // 64^6 covers 32 bits
};

}  // namespace hbmshim::heap
