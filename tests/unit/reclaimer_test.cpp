// The list of remedies for a request that is short of memory, without a driver and on a fake clock.
#include "shim/memory/reclaimer.h"

#include <gtest/gtest.h>

#include "shim/base/timeouts.h"
#include "tests/unit/fake_supply.h"

namespace hbmshim::memory {
namespace {

using namespace std::chrono_literals;
using Steps = FakeSupply::Steps;
using Splits = FakeSupply::Splits;

class Remedies : public testing::Test {
 protected:
  static constexpr Clock::duration kNever = FakeSupply::kNever;
  static constexpr std::uint64_t kMargin = 512 * kMiB;

  // A request that has failed once.
  Status run() { return run({.bytes = kGiB}); }
  Status run(Need need) {
    need.failure = supply_.failure;
    return run_after_miss(need);
  }
  Status run_after_miss(const Need& need) {
    supply_.steps.clear();
    return reclaimer_.run(supply_, need);
  }

  static Status over_limit(std::uint64_t bytes = kGiB) { return Status({Shortage::Of::kLimit, 0, bytes}); }

  FakeTimer timer_;
  FakeSupply supply_{timer_};
  Reclaimer reclaimer_{timer_};
};

constexpr Need kSpillable{.bytes = kGiB, .spillable = 4 * kGiB};

TEST_F(Remedies, ComeInOrderAndThenTheRequestIsRefused) {
  supply_.frees_done_at = {1s};
  EXPECT_TRUE(run().is_short());
  EXPECT_EQ(supply_.steps, (Steps{"refresh", "give back", "trim", "ask card", "wait for frees", "give back",
                                  "split", "ask card for holes"}));
}

TEST_F(Remedies, NeighboursAreSwappedOutLastAndAsOftenAsItTakes) {
  supply_.swaps = 2;
  EXPECT_TRUE(run().is_short());
  EXPECT_EQ(std::ranges::count(supply_.steps, "await swap"), 2);
  EXPECT_EQ(*std::prev(std::ranges::find(supply_.steps, "await swap")), "ask card for holes");
  EXPECT_FALSE(supply_.is_awaiting_swap);

  supply_.swaps = 2;
  EXPECT_TRUE(run({.bytes = kGiB, .may_swap = false}).is_short());
  supply_.cure = "await swap";
  EXPECT_EQ(run(kSpillable), CUDA_SUCCESS);
  EXPECT_EQ(supply_.swaps, 1);
  EXPECT_FALSE(supply_.took("spill"));
}

TEST_F(Remedies, WithSpillComeOnceWithTheMarginAndOnceWithout) {
  supply_.backlog_until = kNever;
  supply_.frees_done_at = {1s};
  EXPECT_TRUE(run_after_miss(kSpillable).is_short());
  EXPECT_EQ(supply_.steps, (Steps{"take mapped",
                                  "note stall",
                                  "take mapped",
                                  "refresh",
                                  "give back",
                                  "trim",
                                  "take mapped spill",
                                  "ask card",
                                  "wait for frees",
                                  "split",
                                  "ask card for holes",
                                  "spill",  //
                                  "refresh",
                                  "give back",
                                  "trim",
                                  "ask card",
                                  "wait for frees",
                                  "give back",
                                  "spill",
                                  "split",
                                  "ask card for holes"}));
}

TEST_F(Remedies, EndAtTheFirstThatHelps) {
  for (const char* cure : {"take mapped", "refresh", "give back", "trim", "take mapped spill", "ask card",
                           "split", "ask card for holes", "spill"}) {
    FakeSupply supply(timer_);
    supply.cure = cure;
    supply.backlog_until = supply.answers_take = supply.holes_take = kNever;
    EXPECT_EQ(Reclaimer(timer_).run(supply, kSpillable), CUDA_SUCCESS) << cure;
    EXPECT_EQ(supply.steps.back(), cure);
    EXPECT_FALSE(supply.is_asking) << cure;
  }
}

TEST_F(Remedies, AMissThatTheCardHasRoomForCostsOneAttempt) {
  supply_.room_at = 0s;
  EXPECT_EQ(run_after_miss(kSpillable), CUDA_SUCCESS);
  EXPECT_EQ(supply_.attempts, 1);
  EXPECT_EQ(supply_.steps, Steps{"take mapped"});
}

TEST_F(Remedies, EndAtAnErrorThatIsNotAboutMemory) {
  supply_.failure = CUDA_ERROR_ILLEGAL_ADDRESS;
  EXPECT_EQ(run_after_miss(kSpillable), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(supply_.steps, Steps{"take mapped"});
}

TEST_F(Remedies, ARefusalSaysWhatWasShort) {
  supply_.failure = over_limit(3 * kMiB);
  const Status status = run_after_miss({.bytes = kMiB});
  EXPECT_TRUE(status.is_over_limit());
  EXPECT_EQ(status.shortage.bytes, 3 * kMiB);
}

TEST_F(Remedies, AMissWaitsForTheBacklogUntilItIsGoneOrItsDeadline) {
  supply_.room_at = 0s;
  supply_.backlog_until = 1ms;
  EXPECT_EQ(run_after_miss({.bytes = kGiB}), CUDA_SUCCESS);
  EXPECT_EQ(timer_.elapsed(), 1ms);
  EXPECT_FALSE(supply_.took("note stall"));

  supply_.backlog_until = kNever;
  EXPECT_EQ(run_after_miss({.bytes = kGiB}), CUDA_SUCCESS);
  EXPECT_EQ(timer_.elapsed(), 1ms + timeouts::kBacklog.timeout);
  EXPECT_TRUE(supply_.took("note stall"));
}

TEST_F(Remedies, ARequestOfTheDriversIgnoresTheBacklog) {
  supply_.backlog_until = kNever;
  run();
  EXPECT_FALSE(supply_.took("take mapped"));
}

TEST_F(Remedies, IdleChunksGoInDoublingSteps) {
  supply_.idle = 2 * kGiB;
  run({});
  EXPECT_EQ(supply_.given, (std::vector<std::uint64_t>{256 * kMiB, 512 * kMiB, kGiB, 256 * kMiB}));
  EXPECT_EQ(supply_.attempts, 4 + 1);  // the last follows the split
}

TEST_F(Remedies, AProbeThatCannotFitKeepsThePoolAndSplitsNobodysChunks) {
  supply_.memory = {.idle = 2 * kGiB, .free = kGiB, .holes = kGiB};
  supply_.frees_done_at = {1s};
  run({.bytes = 4 * kGiB + 1});
  EXPECT_EQ(supply_.steps, (Steps{"refresh", "trim", "ask card", "wait for frees"}));
  supply_.frees_done_at = {2s};
  run({.bytes = 4 * kGiB});
  EXPECT_EQ(supply_.steps,
            (Steps{"refresh", "trim", "ask card", "wait for frees", "split", "ask card for holes"}));
  run({.bytes = 3 * kGiB});
  EXPECT_TRUE(supply_.took("give back"));
}

TEST_F(Remedies, ARequestOfUnknownSizeIsHopelessIfTheLimitSaysSo) {
  supply_.failure = over_limit(supply_.card_bytes + 1);
  EXPECT_TRUE(run({}).is_over_limit());
  EXPECT_EQ(supply_.steps, Steps{});
}

TEST_F(Remedies, TheWaitForDeferredFreesCanBeBounded) {
  supply_.frees_done_at = {kNever};
  EXPECT_TRUE(run({.for_gpu = timeouts::kGpuBeforeGraph}).is_short());
  EXPECT_EQ(timer_.elapsed(), timeouts::kGpuBeforeGraph.timeout);
}

TEST_F(Remedies, AHopelessRequestWaitsForNothing) {
  supply_.frees_done_at = {kNever};
  supply_.answers_take = kNever;
  EXPECT_TRUE(run({.bytes = supply_.card_bytes + 1, .wait = 1min}).is_short());
  EXPECT_EQ(supply_.steps, Steps{});
  EXPECT_TRUE(run({.bytes = supply_.card_bytes + kGiB + 1, .spillable = kGiB, .wait = 1min}).is_short());
  EXPECT_EQ(supply_.steps, Steps{"spill"});  // which says why it cannot
  EXPECT_EQ(timer_.elapsed(), 0s);
}

TEST_F(Remedies, ABlockLargerThanTheCardGetsItsRoomThereAndSpillsWithoutAWait) {
  supply_.cure = "spill";
  EXPECT_EQ(run({.bytes = supply_.card_bytes + kGiB, .spillable = kGiB, .wait = 1min}), CUDA_SUCCESS);
  EXPECT_TRUE(supply_.took("ask card"));
  EXPECT_EQ(timer_.elapsed(), 0s);
}

TEST_F(Remedies, AgainstALimitTheCardIsAskedOnlyOnceTheGroupHasMadeRoom) {
  supply_.failure = over_limit();
  supply_.answers_take = 10ms;
  run();
  EXPECT_TRUE(supply_.took("ask group") && !supply_.took("ask card"));
  supply_.group_makes_room = true;
  run();
  EXPECT_TRUE(supply_.took("ask group") && supply_.took("ask card"));
}

TEST_F(Remedies, NeighboursHaveUntilTheyAnswerOrTheDeadline) {
  supply_.answers_take = 50ms;
  EXPECT_TRUE(run().is_short());
  EXPECT_EQ(timer_.elapsed(), 50ms);
  supply_.answers_take = kNever;
  EXPECT_TRUE(run().is_short());
  EXPECT_EQ(timer_.elapsed(), 50ms + timeouts::kNeighbours.timeout);
  EXPECT_FALSE(supply_.is_asking);
}

TEST_F(Remedies, AStoppedNeighbourIsNotWaitedForOnceAnotherHasMadeRoom) {
  supply_.answers_take = kNever;
  supply_.room_at = 20ms;
  EXPECT_EQ(run(), CUDA_SUCCESS);
  EXPECT_EQ(timer_.elapsed(), 20ms);
}

class RestFromAsking : public Remedies {
 protected:
  static constexpr Clock::duration kAsking = 100ms;

  void SetUp() override {
    supply_.answers_take = kAsking;
    supply_.cure = "spill";
    ASSERT_TRUE(asks(kSpillable));
  }

  bool asks(const Need& need) {
    run(need);
    return supply_.took("ask card");
  }
};

TEST_F(RestFromAsking, IsInProportionToTheTimeThatWasLost) {
  timer_.sleep(timeouts::kRestFromAsking * kAsking - 1ms);
  EXPECT_FALSE(asks(kSpillable));
  timer_.sleep(1ms);
  EXPECT_TRUE(asks(kSpillable));
}

TEST_F(RestFromAsking, IsNotForARequestThatCannotSpillOrIsToWait) {
  EXPECT_TRUE(asks({.bytes = kGiB}));
  EXPECT_TRUE(asks({.bytes = kGiB, .spillable = 4 * kGiB, .wait = 1ms}));
}

TEST_F(RestFromAsking, NeverCausesARefusal) {
  supply_.cure = "ask card";
  EXPECT_EQ(run(kSpillable), CUDA_SUCCESS);
  EXPECT_EQ(supply_.steps, (Steps{"refresh", "give back", "trim", "take mapped spill", "split",
                                  "ask card for holes", "spill",  //
                                  "refresh", "give back", "trim", "ask card"}));
}

TEST_F(RestFromAsking, IsKeptApartForIdleChunksAndForHoles) {
  supply_.holes_take = 1s;
  EXPECT_FALSE(asks(kSpillable));
  EXPECT_TRUE(supply_.took("ask card for holes"));
  EXPECT_TRUE(asks(kSpillable));
  EXPECT_FALSE(supply_.took("ask card for holes"));
}

TEST_F(Remedies, NoRestFollowsAskingThatHelped) {
  supply_.answers_take = kNever;
  supply_.room_at = 100ms;
  EXPECT_EQ(run(kSpillable), CUDA_SUCCESS);
  supply_.room_at = 200ms;
  EXPECT_EQ(run(kSpillable), CUDA_SUCCESS);
  EXPECT_FALSE(supply_.took("spill"));
}

TEST_F(Remedies, TheGpuIsWaitedForUntilTheFirstFreeThatIsEnough) {
  supply_.frees_done_at = {1s, 1min, kNever};
  supply_.room_at = 1min;
  EXPECT_EQ(run(), CUDA_SUCCESS);
  EXPECT_LE(timer_.elapsed(), 1min + timeouts::kGpuBeforeRefusal.longest_pause);
}

TEST_F(Remedies, AFreeThatEndsBetweenAReapAndTheCountIsReapedToo) {
  supply_.frees_done_at = {1ms};
  supply_.reap_helps_at = 1ms;
  supply_.count_takes = 2ms;
  EXPECT_EQ(run(), CUDA_SUCCESS);
}

TEST_F(Remedies, ARequestThatCanSpillWaitsForTheGpuOnlyBriefly) {
  supply_.frees_done_at = {kNever};
  supply_.cure = "spill";
  EXPECT_EQ(run(kSpillable), CUDA_SUCCESS);
  EXPECT_EQ(timer_.elapsed(), timeouts::kGpuBeforeSpill.timeout);
}

TEST_F(Remedies, SpillIsTriedAgainWhenAFreeHasMadeRoomOnTheHost) {
  supply_.frees_done_at = {1s, kNever};
  supply_.cure = "spill";
  supply_.can_spill_at = 1s;
  EXPECT_EQ(run(kSpillable), CUDA_SUCCESS);
  EXPECT_GE(timer_.elapsed(), 1s);
}

TEST_F(Remedies, ASplitTakesWhatIsKnownToBeMissingAndNoMore) {
  supply_.memory = {.idle = 100 * kMiB, .free = 200 * kMiB, .holes = 8 * kGiB};
  supply_.holes = 8 * kGiB;
  supply_.lacks = kGiB - 300 * kMiB;
  EXPECT_EQ(run(), CUDA_SUCCESS);
  EXPECT_EQ(supply_.splits, (Splits{{supply_.lacks, Urgency::kNeeded}}));

  // The figures now say that it fits, but the driver wants more.
  supply_.lacks += 40 * kMiB;
  supply_.splits.clear();
  EXPECT_EQ(run(), CUDA_SUCCESS);
  EXPECT_EQ(supply_.splits, (Splits{{32 * kMiB, Urgency::kNeeded}, {64 * kMiB, Urgency::kNeeded}}));
}

TEST_F(Remedies, ForAnUnknownSizeSplitsDoubleUntilTheHolesAreGone) {
  supply_.holes = 100 * kMiB;
  EXPECT_TRUE(run({}).is_short());
  EXPECT_EQ(
      supply_.splits,
      (Splits{{32 * kMiB, Urgency::kNeeded}, {64 * kMiB, Urgency::kNeeded}, {128 * kMiB, Urgency::kNeeded}}));
}

TEST_F(Remedies, SplitsEndEvenIfOtherThreadsKeepMakingHoles) {
  supply_.holes = 1000 * supply_.card_bytes;
  EXPECT_TRUE(run({}).is_short());
  EXPECT_EQ(supply_.splits.back().first, 2 * supply_.card_bytes);
}

TEST_F(Remedies, ASplitThatFallsShortIsStillFollowedByAnAttempt) {
  supply_.holes = supply_.lacks = 2 * kMiB;
  EXPECT_EQ(run(), CUDA_SUCCESS);
  EXPECT_EQ(supply_.steps.back(), "split");
}

TEST_F(Remedies, ASplitIsNeededOnlyOnceSpillHasFailed) {
  EXPECT_TRUE(run(kSpillable).is_short());
  EXPECT_EQ(supply_.splits, (Splits{{32 * kMiB, Urgency::kWanted}, {32 * kMiB, Urgency::kNeeded}}));
}

TEST_F(Remedies, ASplitKeepsOnTheCardWhatItCanOfABlockThatSpills) {
  supply_.memory = {.holes = kGiB};
  run({.bytes = 2 * kGiB, .spillable = kGiB + kMargin});
  // There is no second one once spill has failed, as the holes alone are not enough.
  EXPECT_EQ(supply_.splits, (Splits{{2 * kGiB, Urgency::kWanted}}));
}

TEST_F(Remedies, NothingIsSplitForABlockThatTheHolesAndSpillCannotHoldBesideTheMargin) {
  supply_.memory = {.holes = kGiB};
  EXPECT_TRUE(run({.bytes = 2 * kGiB + 1, .spillable = kGiB + kMargin}).is_short());
  EXPECT_FALSE(supply_.took("split"));
}

TEST_F(Remedies, TheSplitsThatTheWaitRepeatsAreOnlyWanted) {
  EXPECT_TRUE(run({.bytes = kGiB, .wait = 2 * timeouts::kWaitPause}).is_short());
  EXPECT_EQ(
      supply_.splits,
      (Splits{{32 * kMiB, Urgency::kNeeded}, {32 * kMiB, Urgency::kWanted}, {32 * kMiB, Urgency::kWanted}}));
}

TEST_F(Remedies, AfterTheWaitAndAFailedSpillASplitIsNeeded) {
  EXPECT_TRUE(run({.bytes = kGiB, .spillable = kGiB, .wait = timeouts::kWaitPause}).is_short());
  EXPECT_EQ(supply_.splits.back().second, Urgency::kNeeded);
}

TEST_F(Remedies, AgainstALimitHolesAreAskedOfTheGroup) {
  supply_.failure = over_limit();
  EXPECT_TRUE(run().is_over_limit());
  EXPECT_EQ(supply_.steps,
            (Steps{"refresh", "give back", "trim", "ask group", "split", "ask group for holes"}));
}

TEST_F(Remedies, ANeighbourThatSplitsIsWaitedForAsLongAsMemoryComes) {
  supply_.memory = {.free = kMiB, .evictable = kGiB};
  supply_.holes_take = kNever;
  supply_.trickle_until = 5 * timeouts::kNeighbours.timeout;
  EXPECT_TRUE(run().is_short());
  EXPECT_EQ(timer_.elapsed(), supply_.trickle_until + timeouts::kNeighbours.timeout);
  EXPECT_FALSE(supply_.is_asking);
}

TEST_F(Remedies, TheWaitEndsSoonAfterThereIsRoom) {
  supply_.room_at = 1001ms;
  EXPECT_EQ(run({.bytes = kGiB, .wait = 1min}), CUDA_SUCCESS);
  EXPECT_LE(timer_.elapsed(), supply_.room_at * 11 / 10);
  EXPECT_FALSE(supply_.waits_for);
}

TEST_F(Remedies, ALongWaitMostlyReadsTheFiguresAndEverMoreRarely) {
  supply_.memory = {.free = kMiB, .evictable = kGiB};
  EXPECT_TRUE(run({.bytes = kGiB, .wait = 1h}).is_short());
  EXPECT_EQ(timer_.elapsed(), 1h);
  EXPECT_LT(supply_.pauses, 1h / timeouts::kLongestWaitPause + 100);
  EXPECT_LT(std::ranges::count(supply_.steps, "refresh"), 1h / timeouts::kRarestSearch + 20);
}

TEST_F(Remedies, ALongWaitEndsWithinAPauseOfTheFiguresShowingRoom) {
  supply_.memory = {.free = 0};
  supply_.trickle_until = 1h;
  supply_.room_at = 1000 * FakeSupply::kTrickle;
  EXPECT_EQ(run({.bytes = 1000 * kMiB, .wait = 1h}), CUDA_SUCCESS);
  EXPECT_LE(timer_.elapsed(), supply_.room_at + timeouts::kLongestWaitPause);
}

TEST_F(Remedies, AWaitDoesNotSearchWhileTheLimitHasNoRoom) {
  supply_.failure = over_limit();
  supply_.memory = {.free = 8 * kGiB, .allowance = {.limit = 4 * kGiB, .room = kMiB}};
  EXPECT_TRUE(run({.bytes = kGiB, .wait = 1h}).is_over_limit());
  EXPECT_EQ(std::ranges::count(supply_.steps, "refresh"), 2) << "at the start and at the end";
}

TEST_F(Remedies, CtrlCEndsTheWait) {
  supply_.interrupt_at = 3s;
  EXPECT_TRUE(run({.bytes = kGiB, .wait = 1min}).is_short());
  EXPECT_EQ(timer_.elapsed(), 3s);
  EXPECT_FALSE(supply_.waits_for);
}

TEST_F(Remedies, TheWaitAsksAgainAndIncludesTheFirstSearch) {
  supply_.answers_take = 50ms;
  EXPECT_TRUE(run({.bytes = kGiB, .wait = 1s}).is_short());
  EXPECT_GT(std::ranges::count(supply_.steps, "ask card"), 10);
  EXPECT_GE(timer_.elapsed(), 1s);
  EXPECT_LE(timer_.elapsed(), 1s + supply_.answers_take);
}

TEST_F(Remedies, TheWaitComesBeforeSpill) {
  supply_.cure = "spill";
  EXPECT_EQ(run({.bytes = kGiB, .spillable = kGiB, .wait = 3s}), CUDA_SUCCESS);
  EXPECT_EQ(timer_.elapsed(), 3s);
}

TEST_F(Remedies, ThereIsNoWaitForAClaimThatTurnsOutLargerThanTheLimit) {
  supply_.failure = over_limit(supply_.card_bytes + 1);
  EXPECT_TRUE(run({.wait = 1min}).is_over_limit());
  EXPECT_EQ(timer_.elapsed(), 0s);
}

TEST_F(Remedies, TheMarginIsUsedOnlyByWhatCannotSpill) {
  supply_.fits_in_margin = true;
  EXPECT_EQ(run(), CUDA_SUCCESS);
  EXPECT_EQ(supply_.steps, Steps{"refresh"});

  EXPECT_EQ(run(kSpillable), CUDA_SUCCESS);
  EXPECT_TRUE(supply_.took("spill") && supply_.steps.back() == "refresh");

  supply_.cure = "spill";
  EXPECT_EQ(run(kSpillable), CUDA_SUCCESS);
  EXPECT_EQ(supply_.steps.back(), "spill");
}

}  // namespace
}  // namespace hbmshim::memory
