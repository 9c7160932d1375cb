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
    return std::next(blocks.begin(), static_cast<long>(random() % blocks.size()));
  }

  void allocate() {
    const auto bytes =
        static_cast<std::uint64_t>(std::exp2(std::uniform_real_distribution(0.0, 31.0)(random)));
    const std::uint64_t size = random() % 8 == 0 ? round_up(bytes, card.chunk_bytes()) : bytes;
    void* owner = &owners.at(random() % owners.size());
    const bool refuse = random() % 10 == 0;
    const std::uint64_t obtainable = card.heap.usage().idle + card.creatable() * card.chunk_bytes();
    const auto offset = card.allocate(size, owner, refuse ? random() % 4 : ~0U);
    if (!offset) {
      ASSERT_TRUE(refuse || size > obtainable)
          << "refused " << size << " with " << obtainable << " obtainable";
      return;
    }

    ASSERT_EQ(*offset % (size > kSmallLimit ? kPage : kGrain), 0U);
    const auto above = blocks.lower_bound(*offset);
    ASSERT_TRUE(above == blocks.end() || *offset + rounded_size(size) <= above->first);
    ASSERT_TRUE(above == blocks.begin() ||
                std::prev(above)->first + rounded_size(std::prev(above)->second.bytes) <= *offset);
    ASSERT_TRUE(ids.insert(card.heap.find(*offset).value().id).second);
    const std::vector<int> chunks = card.chunks_behind(*offset, rounded_size(size));
    ASSERT_EQ(std::count(chunks.begin(), chunks.end(), 0), 0);
    blocks[*offset] = {size, owner, chunks, {}};
  }

  // Takes a block one step further on its way out, or now and then one step back.
  void free() {
    const auto block = any_block();
    auto& [offset, expected] = *block;
    ASSERT_FALSE(expected.bytes > kGrain && card.heap.retire(offset + kGrain)) << "an interior free";
    ASSERT_FALSE(card.heap.retire(offset + 1));
    if (!expected.retired) {
      expected.retired = card.heap.retire(offset);
      ASSERT_TRUE(expected.retired);
      ASSERT_FALSE(card.heap.retire(offset)) << "a double free";
    } else if (random() % 10 == 0) {
      card.heap.revive(*std::exchange(expected.retired, std::nullopt));
    } else {
      card.heap.release(*expected.retired);
      gone.push_back(*expected.retired);
      blocks.erase(block);
    }
  }

  void query() {
    const auto& [start, near] = *any_block();
    const std::uint64_t offset = start + random() % (2 * near.bytes + 1);
    const auto& [expected_start, expected] = *std::prev(blocks.upper_bound(offset));
    const auto found = card.heap.find(offset);
    ASSERT_EQ(found.has_value(), !expected.retired && offset - expected_start < expected.bytes);
    if (!found) return;
    ASSERT_EQ(found->offset, expected_start);
    ASSERT_EQ(found->bytes, expected.bytes);
    ASSERT_EQ(found->owner, expected.owner);
  }

  void end_an_owner() {
    void* owner = &owners.at(random() % owners.size());
    card.heap.release_all_of(owner);
    std::erase_if(blocks, [&](const auto& entry) { return entry.second.owner == owner; });
  }

  void check_everything() {
    std::uint64_t live = 0;
    for (const auto& [offset, expected] : blocks) {
      if (!expected.retired) live += rounded_size(expected.bytes);
      ASSERT_EQ(card.chunks_behind(offset, rounded_size(expected.bytes)), expected.chunks)
          << "its memory moved";
    }
    ASSERT_EQ(card.heap.usage().live, live);
    ASSERT_EQ(card.heap.usage().mapped, card.mapped_bytes());
    ASSERT_TRUE(card.heap.is_consistent());
  }

  void play_one_step() {
    const auto roll = random() % 1000;
    if (blocks.empty() || roll < 300) return allocate();
    if (roll < 750) return free();
    if (roll < 940) return query();
    if (roll < 960) return card.map_ahead(random() % 64);
    if (roll < 980) return static_cast<void>(card.give_back(random() % 64));
    if (roll < 990 && !gone.empty())
      return card.heap.release(gone[random() % gone.size()]);  // changes nothing
    if (roll < 999) return card.heap.trim();
    end_an_owner();
  }

  std::mt19937_64 random{GetParam()};
  PaperCard card{16 * kGiB, GetParam() % 2 == 0 ? Geometry::Cut::kFine : Geometry::Cut::kCoarse};
  Blocks blocks;
  std::vector<Block> gone;
  std::set<std::uint64_t> ids;
  std::array<char, 3> owners{};
};

TEST_P(HeapModel, Agrees) {
  for (int step = 0; step < 12'000; ++step) {
    ASSERT_NO_FATAL_FAILURE(play_one_step()) << "step " << step;
    if (step % 200 != 0) continue;
    ASSERT_NO_FATAL_FAILURE(check_everything()) << "step " << step;
  }
  EXPECT_GT(card.remapped, 0U);

  for (char& owner : owners) card.heap.release_all_of(&owner);
  card.heap.trim();
  card.give_back(card.heap.geometry().slots);
  EXPECT_EQ(card.heap.usage().live, 0U);
  EXPECT_EQ(card.mapped_bytes(), 0U);
}

INSTANTIATE_TEST_SUITE_P(Seeds, HeapModel, testing::Range(1U, 5U));

}  // namespace
}  // namespace hbmshim::heap
