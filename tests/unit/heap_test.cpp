// Where the heap puts blocks.

#include <gtest/gtest.h>

#include <set>

#include "tests/unit/paper_card.h"

namespace hbmshim::heap {
namespace {

constexpr std::uint64_t kH100 = 81'079 * kMiB;

std::vector<std::uint64_t> fill(PaperCard& card, const std::vector<std::uint64_t>& sizes) {
  std::vector<std::uint64_t> offsets;
  while (const auto offset = card.allocate(sizes[offsets.size() % sizes.size()])) offsets.push_back(*offset);
  return offsets;
}

TEST(Geometry, ChunksFollowTheCard) {
  EXPECT_EQ(Geometry::for_card(kH100, Geometry::Cut::kCoarse).chunk_bytes, 256 * kMiB);
  EXPECT_EQ(Geometry::for_card(kH100, Geometry::Cut::kCoarse, 64 * kGiB).chunk_bytes, 256 * kMiB);
  EXPECT_EQ(Geometry::for_card(kH100, Geometry::Cut::kCoarse, 32 * kGiB).chunk_bytes, 64 * kMiB);
  EXPECT_EQ(Geometry::for_card(kH100, Geometry::Cut::kFine).chunk_bytes, 32 * kMiB);
  EXPECT_EQ(Geometry::for_card(288 * kGiB, Geometry::Cut::kCoarse).chunk_bytes, 512 * kMiB);
  EXPECT_EQ(Geometry::for_card(288 * kGiB, Geometry::Cut::kFine).chunk_bytes, 32 * kMiB);
  EXPECT_EQ(Geometry::for_card(kGiB, Geometry::Cut::kFine).chunk_bytes, 2 * kMiB);
}

// On an H200 a pool gives back about 250 chunks while a process without the shim makes its context.
TEST(Geometry, HalfOfACardIsFewChunks) {
  for (const std::uint64_t gib : {16, 24, 40, 48, 79, 94, 139, 180, 250}) {
    const Geometry geometry = Geometry::for_card(gib * kGiB, Geometry::Cut::kCoarse);
    EXPECT_LE(geometry.card_bytes / 2 / geometry.chunk_bytes, 250U) << gib;
  }
}

TEST(Heap, FillsTheCardWithAnySizes) {
  const std::vector<std::vector<std::uint64_t>> patterns = {
      {130 * kMiB}, {100 * kMiB}, {20 * kMiB}, {256 * kMiB, 130 * kMiB}, {128 * kMiB, 66 * kMiB}};
  for (const auto& sizes : patterns) {
    for (const std::uint64_t mapped_ahead : {0, 1000}) {
      PaperCard card(kH100, Geometry::Cut::kCoarse);
      card.map_ahead(mapped_ahead);
      fill(card, sizes);
      EXPECT_GE(card.heap.usage().live, kH100 / 100 * 99) << sizes.front() << ", ahead " << mapped_ahead;
    }
  }
}

TEST(Heap, BlocksOfWholeChunksLeaveWholeChunksBehind) {
  PaperCard card(kH100, Geometry::Cut::kCoarse);
  card.allocate(1);  // so that the next free page is not on a chunk border
  const auto offsets = fill(card, {256 * kMiB});
  for (std::size_t i = 1; i < offsets.size(); i += 2) card.free(offsets[i]);
  EXPECT_EQ(card.heap.usage().idle, offsets.size() / 2 * 256 * kMiB);
  EXPECT_TRUE(card.allocate(kH100 / 100 * 49));
}

TEST(Heap, HolesServeOnlyBlocksThatFit) {
  PaperCard card(8 * kGiB, Geometry::Cut::kCoarse);
  const auto offsets = fill(card, {2 * kMiB});
  for (std::size_t i = 1; i < offsets.size(); i += 2) card.free(offsets[i]);
  EXPECT_FALSE(card.allocate(4 * kMiB));
  EXPECT_TRUE(card.allocate(kMiB));
  EXPECT_EQ(fill(card, {2 * kMiB}).size(), offsets.size() / 2 - 1);
}

TEST(Heap, SmallBlocksPinFewChunks) {
  PaperCard card(kH100, Geometry::Cut::kFine);
  card.map_ahead(2000);
  std::set<std::uint64_t> chunks;
  for (int i = 0; i < 64; ++i) {
    card.allocate(50 * kMiB);
    chunks.insert(card.allocate(kMiB).value() / card.chunk_bytes());
  }
  EXPECT_LE(chunks.size(), 4U);  // 64 MiB are two chunks, if aligned
}

TEST(Heap, GrowsBesideFreePagesAndMovesIdleChunksFirst) {
  PaperCard card(kH100, Geometry::Cut::kFine);
  const std::uint64_t first = card.allocate(64 * kMiB).value();
  EXPECT_EQ(card.allocate(20 * kMiB), 64 * kMiB);
  card.free(first);
  EXPECT_EQ(card.allocate(76 * kMiB), 84 * kMiB);
  EXPECT_EQ(card.remapped, 2U);
  EXPECT_EQ(card.mapped_bytes(), 96 * kMiB);
}

TEST(Heap, AGrowthThatCannotSucceedChangesNothing) {
  PaperCard card(kH100, Geometry::Cut::kFine);
  card.map_ahead(10);
  EXPECT_FALSE(Growth::begin(card.heap, 13 * card.chunk_bytes(), 2));
  EXPECT_EQ(card.heap.usage().idle, 10 * card.chunk_bytes());
  EXPECT_TRUE(card.heap.is_consistent());
}

TEST(Heap, RemembersThePeakBetweenTwoLooks) {
  PaperCard card(kH100, Geometry::Cut::kFine);
  card.free(card.allocate(40 * kMiB).value());
  EXPECT_EQ(card.heap.take_peak_busy(), 64 * kMiB);
  EXPECT_EQ(card.heap.take_peak_busy(), 0U);
}

}  // namespace
}  // namespace hbmshim::heap
