#include "shim/streams/fence_map.h"

#include <gtest/gtest.h>

#include <random>

namespace hbmshim::streams {
namespace {

using heap::kPageGrains;

TEST(FenceMap, CountsAPageOnceBetweenTwoFences) {
  FenceMap map(8 * heap::kPage);
  map.note_fence();
  EXPECT_EQ(map.note_free({kPageGrains - 1, 2}), 2 * heap::kPage);
  EXPECT_EQ(map.note_free({kPageGrains, 2 * kPageGrains}), heap::kPage);
  map.note_fence();
  EXPECT_EQ(map.note_free({0, 1}), heap::kPage);
}

TEST(FenceMap, RunsCoverTheRangeAndCountTheFencesSinceEachPagesLastFree) {
  constexpr std::uint32_t kPages = 16;
  std::mt19937 random(1);
  const auto any_range = [&] {
    const auto start = static_cast<std::uint32_t>(random() % (kPages * kPageGrains));
    return heap::Range{start, static_cast<std::uint32_t>(1 + random() % (kPages * kPageGrains - start))};
  };
  FenceMap map(kPages * heap::kPage);
  std::vector<std::size_t> fences(kPages);
  for (int step = 0; step < 2000; ++step) {
    if (random() % 2 == 0) {
      map.note_fence();
      for (std::size_t& count : fences) ++count;
    } else {
      const heap::Range freed = any_range();
      map.note_free(freed);
      for (auto page = freed.start / kPageGrains; page <= (freed.end() - 1) / kPageGrains; ++page)
        fences[page] = 0;
    }

    const heap::Range asked = any_range();
    std::uint32_t next = asked.start;
    for (const auto& [range, since] : map.runs_of({asked})) {
      ASSERT_EQ(std::exchange(next, range.end()), range.start);
      for (auto page = range.start / kPageGrains; page <= (range.end() - 1) / kPageGrains; ++page)
        ASSERT_EQ(since, fences[page]);
    }
    ASSERT_EQ(next, asked.end());
  }
}

}  // namespace
}  // namespace hbmshim::streams
