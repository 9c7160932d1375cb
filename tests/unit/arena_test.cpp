#include "shim/heap/arena.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace hbmshim::heap {
namespace {

TEST(Arena, AgreesWithAModelAtTheFarEndOfItsAddresses) {
  constexpr std::uint64_t kBytes = kGiB;
  constexpr std::uint64_t kStart = kArenaAddresses - kBytes;
  std::mt19937_64 random(3);
  Arena arena(100);
  arena.add({grains_in(kStart), grains_in(kBytes)});
  std::map<std::uint64_t, std::uint64_t> live;
  std::vector<Range> away;
  for (int step = 0; step < 20'000; ++step) {
    arena.pack_tightly_from(step / 1000 % 2 * kBytes);
    const std::uint64_t choice = random() % 100;
    const auto some = live.lower_bound(kStart + random() % kBytes);
    if (choice < 50) {
      const std::uint64_t bytes = 1 + random() % (std::uint64_t{64} << random() % 20);
      const Span* span = arena.allocate(bytes, &arena);
      if (span == nullptr) continue;
      const auto block = live.emplace(span->start * kGrain, bytes).first;
      ASSERT_TRUE(block == live.begin() ||
                  std::prev(block)->first + std::prev(block)->second <= block->first);
      ASSERT_TRUE(std::next(block) == live.end() || block->first + bytes <= std::next(block)->first);
      ASSERT_EQ(span->id, 99 + arena.allocations());
    } else if (choice < 98 && some != live.end()) {
      ASSERT_EQ(arena.find(some->first + some->second - 1).value().offset, some->first);
      ASSERT_TRUE(some->second % kGrain == 0 || !arena.find(some->first + some->second));
      ASSERT_EQ(arena.free(some->first + 1), nullptr);
      ASSERT_EQ(arena.free(some->first)->bytes, some->second);
      if (choice % 8 == 0) away.push_back(arena.remove_freed());
      ASSERT_EQ(arena.free(some->first), nullptr);
      ASSERT_FALSE(arena.find(some->first));
      live.erase(some);
    } else if (choice == 99) {
      for (const Range range : std::exchange(away, arena.remove_free())) arena.add(range);
      ASSERT_TRUE(arena.is_consistent());
    }
  }
  for (const auto& [offset, bytes] : live) arena.free(offset);
  for (const Range range : away) arena.add(range);
  EXPECT_EQ(arena.live(), 0U);
  EXPECT_NE(arena.allocate(kBytes, nullptr), nullptr);
}

TEST(Arena, SparePagesAreThoseAtAnEdgeOrInALargeGap) {
  Arena arena(1);
  arena.add({0, 30 * kPageGrains});
  std::vector<std::uint64_t> offsets;
  for (const std::uint64_t bytes : {kPage, 3 * kPage, kPage, 8 * kPage, kPage + kGrain})
    offsets.push_back(arena.allocate(bytes, nullptr)->start * kGrain);
  arena.free(offsets[1]);
  arena.free(offsets[3]);
  std::map<std::uint32_t, std::uint32_t> spare;
  for (const Range pages : arena.remove_spare_pages(8 * kPageGrains))
    spare[pages.start / kPageGrains] = pages.size / kPageGrains;
  EXPECT_EQ(spare, (decltype(spare){{5, 8}, {15, 15}}));
  EXPECT_EQ(arena.free_bytes(), 4 * kPage - kGrain);
  EXPECT_TRUE(arena.is_consistent());
}

TEST(Arena, TightPackingLeavesFewPagesFilledInPart) {
  const auto pages_left = [](std::uint64_t tight_from) {
    Arena arena(1);
    arena.pack_tightly_from(tight_from);
    arena.add({0, 1000 * kPageGrains});
    std::vector<std::uint64_t> passing;
    for (int layer = 0; layer < 50; ++layer) {
      passing.push_back(arena.allocate(3 * kPage + kGrain, nullptr)->start * kGrain);
      arena.allocate(2 * kPage, nullptr);
    }
    for (const std::uint64_t offset : passing) arena.free(offset);
    arena.remove_spare_pages(kPageGrains);
    return (arena.live() + arena.free_bytes()) / kPage;
  };
  EXPECT_EQ(pages_left(0), 100U);
  EXPECT_EQ(pages_left(kGiB * 8), 150U);
}

TEST(Arena, TheHeapTakesALoanBackInParts) {
  Heap heap(Geometry::for_card(64 * kGiB, Geometry::Cut::kFine));
  heap.add_chunk(0);
  for (int loan = 0; loan < 2; ++loan) ASSERT_TRUE(heap.allocate(8 * kPage, &loan_owner));
  EXPECT_FALSE(heap.find(0));
  EXPECT_EQ(heap.usage().live + heap.usage().holes + heap.usage().allocations, 0U);
  heap.take_back_loan({6, 5});
  EXPECT_EQ(heap.usage().holes, 5 * kPage);
  heap.take_back_loan({0, 6});
  heap.take_back_loan({11, 5});
  EXPECT_EQ(heap.usage().idle, 16 * kPage);
  EXPECT_TRUE(heap.is_consistent());
}

}  // namespace
}  // namespace hbmshim::heap
