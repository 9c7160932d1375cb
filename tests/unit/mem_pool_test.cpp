#include "shim/streams/mem_pool.h"

#include <gtest/gtest.h>

#include <thread>

namespace hbmshim::streams {
namespace {

// One after the other, which to the pool looks like a crowd.
void take_turns(int turns, const auto& work) {
  for (int turn = 0; turn < turns; ++turn) std::jthread(work).join();
}

TEST(MemPool, InACrowdWhatIsUsedStaysExactAndThePeakIsSoonAgain) {
  MemPool pool;
  pool.open(nullptr, 0);
  take_turns(200, [&] { pool.add(1000); });
  EXPECT_EQ(pool.figures().used, 200'000);
  take_turns(200, [&] { pool.remove(1000); });
  EXPECT_EQ(pool.figures().taken, 0);
  pool.add(kGiB);
  pool.remove(kGiB);
  EXPECT_EQ(pool.figures().used_high, std::int64_t{kGiB});

  pool.review_crowding();
  pool.review_crowding();
  pool.reset_peak(CU_MEMPOOL_ATTR_USED_MEM_HIGH);
  pool.add(7);
  pool.remove(7);
  EXPECT_EQ(pool.figures().used_high, 7);
}

TEST(MemPool, AMaximumSizeHoldsInACrowd) {
  MemPool pool;
  pool.open(nullptr, 100 * kMiB);
  int added = 0;
  take_turns(200, [&] { added += pool.add(kMiB) ? 1 : 0; });
  EXPECT_EQ(added, 128);
}

}  // namespace
}  // namespace hbmshim::streams
