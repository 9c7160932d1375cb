// What a build with assertions checks on every lock.
#include "shim/base/lock_order.h"

#include <gtest/gtest.h>

#include <thread>

namespace hbmshim {
namespace {

class LockOrderDeathTest : public testing::Test {
 protected:
  Ranked<Rank::kMapping> outer_;
  Ranked<Rank::kTable> table_;
  Ranked<Rank::kHeap> spinning_;
};

TEST_F(LockOrderDeathTest, AnEarlierRankMayBeTakenOnlyOnceTheLaterIsLetGo) {
  {
    const std::lock_guard lock(table_);
    EXPECT_DEATH(outer_.lock(), "out of order");
  }
  const std::lock_guard first(outer_);
  const std::lock_guard second(table_);
}

TEST_F(LockOrderDeathTest, TwoOfOneRankAreNotHeldAtOnce) {
  Ranked<Rank::kTable> other;
  const std::unique_lock lock(table_, std::try_to_lock);
  EXPECT_DEATH(other.lock(), "out of order");
}

TEST_F(LockOrderDeathTest, ASecondOfOneRankMayBeTriedAndTheFirstStillCounts) {
  Ranked<Rank::kTable> other;
  const std::lock_guard lock(table_);
  EXPECT_TRUE(std::unique_lock(other, std::try_to_lock).owns_lock());
  EXPECT_DEATH(other.lock(), "out of order");
}

TEST_F(LockOrderDeathTest, OnlyAMutexMaySpanADriverCall) {
  const std::lock_guard first(outer_);
  assert_no_spin_lock();
  const std::lock_guard second(spinning_);
  EXPECT_DEATH(assert_no_spin_lock(), "spans a driver call");
}

TEST(LockOrder, CountsNeitherAnotherThreadsLockNorAFailedTry) {
  Ranked<Rank::kTable> table;
  const std::lock_guard lock(table);
  std::thread([&] {
    EXPECT_FALSE(table.try_lock());
    EXPECT_EQ(held_ranks, 0U);
  }).join();
}

}  // namespace
}  // namespace hbmshim
