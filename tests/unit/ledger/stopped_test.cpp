// Processes that are stopped halfway: at random, and at the worst moments, whose locks the tests take
// themselves.
#include <sys/stat.h>

#include <random>

#include "shim/base/runtime_dir.h"
#include "shim/ledger/admission.h"
#include "tests/unit/ledger/ledger_test.h"

namespace hbmshim::ledger {
namespace {

using Stopped = LedgerTest;

TEST_F(Stopped, AtRandomMomentsHoldsUpNobody) {
  const Shared<std::atomic<int>> laps;
  Forked busy([&] {
    for (;; ++*laps) {
      auto ledger = join();
      ledger->try_raise(0, 30);
      const Descriptor kept_open(ledger->descriptor());
      ledger.reset();
      sweep(folder_.path());
    }
  });
  ASSERT_TRUE(eventually([&] { return *laps > 0; }));
  std::mt19937 random(2);
  for (int round = 0; round < 150; ++round) {
    usleep(random() % 500);
    busy.stop();
    const auto ledger = join();
    ASSERT_TRUE(ledger->try_raise(0, 70));
    busy.resume();
    // Whatever it was about to do, it must not remove the ledger that now has a member.
    ASSERT_TRUE(eventually([&, before = laps->load()] { return *laps > before; }));
    ASSERT_EQ(read_all_groups(folder_.path()).groups.size(), 1);
  }
  EXPECT_TRUE(busy.end());
}

TEST_F(Stopped, AClaimantKeepsItsClaimUntilItDies) {
  const auto ledger = join();
  std::string why_not;
  MemberSlot claimant =
      take_slot(folder_.path(), ledger_name("job"), {numbered_card(0, 100)}, why_not).value();
  claimant.charges[0].claim = 60;
  ASSERT_TRUE(claimant.write_charge(0));

  EXPECT_TRUE(ledger->try_raise(0, 40));
  EXPECT_FALSE(ledger->try_raise(0, 41));
  EXPECT_EQ(ledger->balance(0).others, 0);
  claimant.file.unlock_all();
  EXPECT_TRUE(ledger->try_raise(0, 100));
}

TEST_F(Stopped, AJoinerDoesNotReviveTheChargeInItsSlot) {
  const auto ledger = join();
  join()->set(0, 100);
  const Descriptor joiner = open_ledger();
  ASSERT_TRUE(LedgerFile(joiner.get()).lock(slot_lock(1)));
  EXPECT_TRUE(ledger->try_raise(0, 100));
  EXPECT_EQ(join()->report().cards.at(0).members.size(), 1);
}

TEST_F(Stopped, ASweeperNeitherBlocksJoinersNorKeepsTheOldLimit) {
  join()->set(0, 100);
  Descriptor sweeper = open_ledger();
  struct stat status {};
  ASSERT_EQ(fstat(sweeper.get(), &status), 0);
  ASSERT_TRUE(LedgerFile(sweeper.get()).lock_shared(kSweepLock));

  const auto ledger = join({numbered_card(0, 200)});
  EXPECT_TRUE(ledger->try_raise(0, 200));
  // The name that it would move the new ledger to must stay taken.
  sweep(folder_.path());
  EXPECT_EQ(files(), (std::set{ledger_name("job"), retired_name(status.st_ino)}));
  sweeper = {};
  sweep(folder_.path());
  EXPECT_EQ(files(), std::set{ledger_name("job")});
}

TEST_F(Stopped, ASweeperDoesNotCloseALedgerThatHasAMember) {
  const auto member = join();
  member->set(0, 70);
  const Descriptor sweeper = open_ledger();
  ASSERT_TRUE(LedgerFile(sweeper.get()).lock_shared(kSweepLock));
  EXPECT_EQ(join()->balance(0).others, 70);
}

}  // namespace
}  // namespace hbmshim::ledger
