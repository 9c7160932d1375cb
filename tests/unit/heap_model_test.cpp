// Plays seeded random calls against the heap and against a sorted map of blocks.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <set>

#include "tests/unit/paper_card.h"

namespace hbmshim::heap {
namespace {

class HeapModel : public testing::TestWithParam<unsigned> {
 protected:
  struct Expected {
    std::uint64_t bytes;
    void* owner;
    std::vector<int> chunks;
    std::optional<Block> retired;
  };
  using Blocks = std::map<std::uint64_t, Expected>;

  Blocks::iterator any_block() {
    return std::next(blocks_.begin(), static_cast<long>(random_() % blocks_.size()));
  }

  void allocate() {
    const auto bytes =
        static_cast<std::uint64_t>(std::exp2(std::uniform_real_distribution(0.0, 31.0)(random_)));
    const std::uint64_t size = random_() % 8 == 0 ? round_up(bytes, card_.chunk_bytes()) : bytes;
    void* owner = &owners_.at(random_() % owners_.size());
    const bool refuse = random_() % 10 == 0;
    const std::uint64_t obtainable = card_.heap.usage().idle + card_.creatable() * card_.chunk_bytes();
    const auto offset = card_.allocate(size, owner, refuse ? random_() % 4 : ~0U);
    if (!offset) {
      ASSERT_TRUE(refuse || size > obtainable)
          << "refused " << size << " with " << obtainable << " obtainable";
      return;
    }

    ASSERT_EQ(*offset % (size > kSmallLimit ? kPage : kGrain), 0U);
    const auto above = blocks_.lower_bound(*offset);
    ASSERT_TRUE(above == blocks_.end() || *offset + rounded_size(size) <= above->first);
    ASSERT_TRUE(above == blocks_.begin() ||
                std::prev(above)->first + rounded_size(std::prev(above)->second.bytes) <= *offset);
    ASSERT_TRUE(ids_.insert(card_.heap.find(*offset).value().id).second);
    const std::vector<int> chunks = card_.chunks_behind(*offset, rounded_size(size));
    ASSERT_EQ(std::count(chunks.begin(), chunks.end(), 0), 0);
    blocks_[*offset] = {size, owner, chunks, {}};
  }

  // Takes a block one step further on its way out, or now and then one step back.
  void free() {
    const auto block = any_block();
    auto& [offset, expected] = *block;
    ASSERT_FALSE(expected.bytes > kGrain && card_.heap.retire(offset + kGrain)) << "an interior free";
    ASSERT_FALSE(card_.heap.retire(offset + 1));
    if (!expected.retired) {
      expected.retired = card_.heap.retire(offset);
      ASSERT_TRUE(expected.retired);
      ASSERT_FALSE(card_.heap.retire(offset)) << "a double free";
    } else if (random_() % 10 == 0) {
      card_.heap.revive(*std::exchange(expected.retired, std::nullopt));
    } else {
      card_.heap.release(*expected.retired);
      gone_.push_back(*expected.retired);
      blocks_.erase(block);
    }
  }

  void query() {
    const auto& [start, near] = *any_block();
    const std::uint64_t offset = start + random_() % (2 * near.bytes + 1);
    const auto& [expected_start, expected] = *std::prev(blocks_.upper_bound(offset));
    const auto found = card_.heap.find(offset);
    ASSERT_EQ(found.has_value(), !expected.retired && offset - expected_start < expected.bytes);
    if (!found) return;
    ASSERT_EQ(found->offset, expected_start);
    ASSERT_EQ(found->bytes, expected.bytes);
    ASSERT_EQ(found->owner, expected.owner);
  }

  void end_an_owner() {
    void* owner = &owners_.at(random_() % owners_.size());
    card_.heap.release_all_of(owner);
    std::erase_if(blocks_, [&](const auto& entry) { return entry.second.owner == owner; });
  }

  void check_everything() {
    std::uint64_t live = 0;
    for (const auto& [offset, expected] : blocks_) {
      if (!expected.retired) live += rounded_size(expected.bytes);
      ASSERT_EQ(card_.chunks_behind(offset, rounded_size(expected.bytes)), expected.chunks)
          << "its memory moved";
    }
    ASSERT_EQ(card_.heap.usage().live, live);
    ASSERT_EQ(card_.heap.usage().mapped, card_.mapped_bytes());
    ASSERT_TRUE(card_.heap.is_consistent());
  }

  void play_one_step() {
    const auto roll = random_() % 1000;
    if (blocks_.empty() || roll < 300) return allocate();
    if (roll < 750) return free();
    if (roll < 940) return query();
    if (roll < 960) return card_.map_ahead(random_() % 64);
    if (roll < 980) return static_cast<void>(card_.give_back(random_() % 64));
    if (roll < 990 && !gone_.empty())
      return card_.heap.release(gone_[random_() % gone_.size()]);  // changes nothing
    if (roll < 999) return card_.heap.trim();
    end_an_owner();
  }

  std::mt19937_64 random_{GetParam()};
  PaperCard card_{16 * kGiB, GetParam() % 2 == 0 ? Geometry::Cut::kFine : Geometry::Cut::kCoarse};
  Blocks blocks_;
  std::vector<Block> gone_;
  std::set<std::uint64_t> ids_;
  std::array<char, 3> owners_{};
};

TEST_P(HeapModel, Agrees) {
  for (int step = 0; step < 12'000; ++step) {
    ASSERT_NO_FATAL_FAILURE(play_one_step()) << "step " << step;
    if (step % 200 != 0) continue;
    ASSERT_NO_FATAL_FAILURE(check_everything()) << "step " << step;
  }
  EXPECT_GT(card_.remapped, 0U);

  for (char& owner : owners_) card_.heap.release_all_of(&owner);
  card_.heap.trim();
  card_.give_back(card_.heap.geometry().slots);
  EXPECT_EQ(card_.heap.usage().live, 0U);
  EXPECT_EQ(card_.mapped_bytes(), 0U);
}

INSTANTIATE_TEST_SUITE_P(Seeds, HeapModel, testing::Range(1U, 5U));

}  // namespace
}  // namespace hbmshim::heap
