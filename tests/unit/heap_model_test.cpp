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
    std::vector<int> contents;
    std::optional<Block> retired;
  };
  using Blocks = std::map<std::uint64_t, Expected>;
  using Pages = std::vector<std::uint32_t>;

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
      // A piece keeps a whole slot from getting a chunk, so splits can use up the addresses.
      const bool lacks_addresses = holes_taken_ > 0 && size > card_.widest_gap() * card_.chunk_bytes();
      ASSERT_TRUE(refuse || size > obtainable || lacks_addresses)
          << "refused " << size << " with " << obtainable << " obtainable";
      return;
    }

    ASSERT_EQ(*offset % (size > kSmallLimit ? kPage : kGrain), 0U);
    const auto above = blocks_.lower_bound(*offset);
    ASSERT_TRUE(above == blocks_.end() || *offset + rounded_size(size) <= above->first);
    ASSERT_TRUE(above == blocks_.begin() ||
                std::prev(above)->first + rounded_size(std::prev(above)->second.bytes) <= *offset);
    ASSERT_TRUE(ids_.insert(card_.heap.find(*offset).value().id).second);
    const std::vector<int> contents = card_.contents(*offset, rounded_size(size));
    ASSERT_EQ(std::count(contents.begin(), contents.end(), 0), 0);
    blocks_[*offset] = {size, owner, contents, {}};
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

  // Mapped, and without a live or a retired block.
  bool is_unused(std::uint32_t page) const {
    if (!card_.extent_around(page)) return false;
    const auto above = blocks_.lower_bound((page + 1) * kPage);
    return above == blocks_.begin() ||
           std::prev(above)->first + std::prev(above)->second.bytes <= page * kPage;
  }

  Pages unused_in(Range range) const {
    Pages unused = pages_in({range});
    std::erase_if(unused, [&](std::uint32_t page) { return !is_unused(page); });
    return unused;
  }

  static Pages pages_in(const std::vector<Range>& ranges) {
    Pages pages;
    for (const Range range : ranges) {
      for (std::uint32_t page = range.start; page < range.end(); ++page) pages.push_back(page);
    }
    return pages;
  }

  // As with Splitter::plan, blocks come and go before the plan's extents are split.
  void plan_splits() {
    card_.heap.trim();
    Pages expected;
    plan_.clear();
    for (const Range extent : card_.extents()) {
      const Pages unused = unused_in(extent);
      if (unused.empty() || unused.size() * kPage == card_.chunk_bytes()) continue;
      expected.insert(expected.end(), unused.begin(), unused.end());
      plan_.push_back(extent.start);
    }
    Pages holes = pages_in(card_.heap.holes());
    std::ranges::sort(holes);
    ASSERT_EQ(holes, expected);
    ASSERT_EQ(card_.heap.usage().holes, expected.size() * kPage);
    std::ranges::shuffle(plan_, random_);
  }

  void split() {
    if (plan_.empty()) return plan_splits();
    const auto extent = card_.extent_around(plan_.back());
    plan_.pop_back();
    if (!extent) return;
    // Without a trim, the heap keeps pages that wait for small blocks.
    const bool trims = random_() % 2 == 0;
    if (trims) card_.heap.trim();
    const Pages unused = unused_in(*extent);
    const bool works = random_() % 5 != 0;
    const Pages taken = pages_in(card_.split(*extent, works));
    ASSERT_TRUE(trims ? taken == unused : std::ranges::includes(unused, taken));
    for (const std::uint32_t page : taken) ASSERT_EQ(card_.heap.is_free({page, 1}), !works);
    holes_taken_ += works ? taken.size() : 0;
  }

  void sweep_pieces() {
    std::vector<Range> left = card_.pieces();
    const bool works = random_() % 5 != 0;
    pieces_swept_ +=
        std::erase_if(left, [&](Range piece) { return works && unused_in(piece).size() == piece.size; });
    card_.sweep_pieces(works);
    ASSERT_EQ(pages_in(card_.pieces()), pages_in(left));
  }

  void check_unused_memory() {
    std::uint64_t in_large = 0;
    std::uint64_t in_small = 0;
    std::set<std::uint64_t> slabs;
    for (const auto& [offset, expected] : blocks_) {
      (expected.bytes > kSmallLimit ? in_large : in_small) += rounded_size(expected.bytes);
      if (expected.bytes <= kSmallLimit) slabs.insert(offset / kPage);
    }
    const Usage usage = card_.heap.usage();
    ASSERT_EQ(usage.scraps, slabs.size() * kPage - in_small);
    ASSERT_EQ(usage.holes + usage.idle, card_.mapped_bytes() - in_large - slabs.size() * kPage);
  }

  void check_everything() {
    std::uint64_t live = 0;
    for (const auto& [offset, expected] : blocks_) {
      if (!expected.retired) live += rounded_size(expected.bytes);
      ASSERT_EQ(card_.contents(offset, rounded_size(expected.bytes)), expected.contents) << "it is damaged";
    }
    ASSERT_EQ(card_.heap.usage().live, live);
    ASSERT_EQ(card_.heap.usage().mapped, card_.mapped_bytes());
    ASSERT_TRUE(card_.heap.is_consistent());
    check_unused_memory();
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

  void play_one_step_with_splits() {
    const auto roll = random_() % 100;
    if (roll < 4) return split();
    if (roll < 5) return sweep_pieces();
    play_one_step();
  }

  void play(int steps, FunctionRef<void()> one_step) {
    for (int step = 0; step < steps; ++step) {
      ASSERT_NO_FATAL_FAILURE(one_step()) << "step " << step;
      if (step % 200 != 0) continue;
      ASSERT_NO_FATAL_FAILURE(check_everything()) << "step " << step;
    }
    EXPECT_GT(card_.remapped, 0U);

    for (char& owner : owners_) card_.heap.release_all_of(&owner);
    card_.sweep_pieces(true);
    card_.give_back(card_.heap.geometry().slots);
    EXPECT_EQ(card_.heap.usage().live, 0U);
    EXPECT_EQ(card_.mapped_bytes(), 0U);
    EXPECT_EQ(card_.heap.next_slot(0, true), card_.heap.geometry().slots);
  }

  std::mt19937_64 random_{GetParam()};
  PaperCard card_{16 * kGiB, GetParam() % 2 == 0 ? Geometry::Cut::kFine : Geometry::Cut::kCoarse};
  Blocks blocks_;
  std::vector<Block> gone_;
  std::set<std::uint64_t> ids_;
  std::array<char, 3> owners_{};
  Pages plan_;  // the first page of each extent
  std::size_t holes_taken_ = 0;
  std::size_t pieces_swept_ = 0;
};

TEST_P(HeapModel, Agrees) {
  play(12'000, [&] { play_one_step(); });
}

TEST_P(HeapModel, AgreesWhileChunksAreSplit) {
  play(8'000, [&] { play_one_step_with_splits(); });
  EXPECT_GT(holes_taken_, 100U);
  EXPECT_GT(pieces_swept_, 10U);
}

INSTANTIATE_TEST_SUITE_P(Seeds, HeapModel, testing::Range(1U, 5U));

}  // namespace
}  // namespace hbmshim::heap
