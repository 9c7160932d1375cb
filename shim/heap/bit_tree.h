// A set of integers that finds the greatest member up to a value in constant time.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace hbmshim::heap {

// A bitmap with summaries: a bit of each level says whether a word of the level below has any bit set. The
// two lowest levels are kept in leaves, which exist only where there are members: an Arena's values span a
// card.
class BitTree {
 public:
  // Makes room for `count` more members below `limit`. The only call that allocates.
  void reserve(std::uint32_t count, std::uint32_t limit) {
    if (leaf_at_.size() <= limit / kLeafValues) {
      std::size_t words = limit / kLeafValues + 1;
      for (auto& level : levels_) level.resize(std::max(level.size(), words = words / kWordBits + 1));
      leaf_at_.resize(limit / kLeafValues + 1);
    }
    while (!has_room(count)) {
      leaves_.push_back({.summary = spare_});
      spare_ = static_cast<std::uint32_t>(leaves_.size() - 1);
      ++spare_count_;
    }
  }
  bool has_room(std::uint32_t count) const {
    return count <= spare_count_ || leaves_.size() > leaf_at_.size();
  }

  void insert(std::uint32_t value) {
    std::uint32_t& place = leaf_at_[value / kLeafValues];
    if (place == kNoLeaf) {
      place = spare_;
      spare_ = static_cast<std::uint32_t>(std::exchange(leaves_[place].summary, 0));
      --spare_count_;
      insert_above(value / kLeafValues);
    }
    Leaf& leaf = leaves_[place];
    leaf.words[value / kWordBits % kWordBits] |= bit(value);
    leaf.summary |= bit(value / kWordBits);
  }

  void erase(std::uint32_t value) {
    std::uint32_t& place = leaf_at_[value / kLeafValues];
    Leaf& leaf = leaves_[place];
    if ((leaf.words[value / kWordBits % kWordBits] &= ~bit(value)) != 0 || place == kNoLeaf) return;
    if ((leaf.summary &= ~bit(value / kWordBits)) != 0) return;
    leaf.summary = std::exchange(spare_, std::exchange(place, kNoLeaf));
    ++spare_count_;
    erase_above(value / kLeafValues);
  }

  // The greatest member that is at most `value`, which must be below a limit that was reserved.
  std::optional<std::uint32_t> floor(std::uint32_t value) const {
    std::uint32_t place = value / kLeafValues;
    const Leaf* leaf = &leaves_[leaf_at_[place]];
    const std::uint64_t in_word = leaf->words[value / kWordBits % kWordBits] & up_to(value);
    if (in_word != 0) return value / kWordBits * kWordBits + highest(in_word);
    std::uint64_t words = leaf->summary & (bit(value / kWordBits) - 1);
    if (words == 0) {
      const auto lower = place > 0 ? floor_above(place - 1) : std::nullopt;
      if (!lower) return std::nullopt;
      place = *lower;
      leaf = &leaves_[leaf_at_[place]];
      words = leaf->summary;
    }
    return place * kLeafValues + highest(words) * kWordBits + highest(leaf->words[highest(words)]);
  }

 private:
  static constexpr std::uint32_t kWordBits = 64;
  static constexpr std::uint32_t kLeafValues = kWordBits * kWordBits;
  static constexpr std::uint32_t kNoLeaf = 0;  // one that stays empty

  struct Leaf {
    std::uint64_t summary = 0;  // in a spare leaf, the next spare one
    std::array<std::uint64_t, kWordBits> words{};
  };

  static std::uint64_t bit(std::uint32_t value) { return std::uint64_t{1} << (value % kWordBits); }
  static std::uint64_t up_to(std::uint32_t value) { return 2 * bit(value) - 1; }
  static std::uint32_t highest(std::uint64_t word) { return kWordBits - 1 - std::countl_zero(word); }

  // These three work on the places that have a leaf.
  void insert_above(std::uint32_t place) {
    for (auto& level : levels_) {
      std::uint64_t& word = level[place / kWordBits];
      if (std::exchange(word, word | bit(place)) != 0) return;
      place /= kWordBits;
    }
  }

  void erase_above(std::uint32_t place) {
    for (auto& level : levels_) {
      if ((level[place / kWordBits] &= ~bit(place)) != 0) return;
      place /= kWordBits;
    }
  }

  std::optional<std::uint32_t> floor_above(std::uint32_t place) const {
    std::size_t level = 0;
    std::uint64_t candidates = 0;
    while ((candidates = levels_[level][place / kWordBits] & up_to(place)) == 0) {
      if (place < kWordBits) return std::nullopt;
      place = place / kWordBits - 1;
      ++level;
    }
    place = place / kWordBits * kWordBits + highest(candidates);
    while (level-- > 0) place = place * kWordBits + highest(levels_[level][place]);
    return place;
  }

  std::vector<std::uint32_t> leaf_at_;
  std::vector<Leaf> leaves_{1};
  std::uint32_t spare_ = kNoLeaf;
  std::uint32_t spare_count_ = 0;
  std::array<std::vector<std::uint64_t>, 4> levels_;  // 64^6 covers 32 bits
};

}  // namespace hbmshim::heap
