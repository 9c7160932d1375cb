// Jobs that make way for each other by themselves.
#include <csignal>

#include "tests/preload/support/swap_test.h"

namespace hbmshim::test {
namespace {

using namespace std::chrono_literals;

class Turns : public Swap {
 protected:
  static constexpr const char* kSwaps = "HBMSHIM_SWAP=256M";
  static constexpr const char* kSoonIdle = "HBMSHIM_SWAP_AFTER=100ms";
  static constexpr const char* kNeverIdle = "HBMSHIM_SWAP_AFTER=1h";

  // Until the job's next command.
  static void keep_busy(Job& job) { job.begin("work", {job.block, job.bytes, job.seed, UINT64_MAX}); }
  static testing::AssertionResult has_worked(Job& job) {
    job.begin_check();
    if (const CUresult result = job.finish(); result != CUDA_SUCCESS)
      return testing::AssertionFailure() << "error " << result;
    return job.end_check();
  }
};

TEST_F(Turns, TwoJobsThatDoNotFitAnswerInTurn) {
  Job first({kSwaps, kSoonIdle});
  Job second({kSwaps, kSoonIdle});
  for (int round = 0; round < 3; ++round) {
    EXPECT_TRUE(first.is_intact());
    EXPECT_TRUE(second.is_intact());
  }
  EXPECT_EQ(first.swap().totals.returns, 3U);
  EXPECT_LT(first.swap().holding.swapped, kJob / 2) << "it gives only what is needed";
  EXPECT_EQ(second.run("in_pool", {second.block}), 1U);
}

TEST_F(Turns, AnIdleJobMakesWayForOneWithoutSwapAndWaitsForItsEnd) {
  Job notebook({kSwaps, "HBMSHIM_SWAP_AFTER=500ms"});
  Job colleague;
  notebook.begin_check();
  EXPECT_TRUE(notebook.is_held());
  EXPECT_TRUE(colleague.is_intact());
  colleague.run("free", {colleague.block});
  EXPECT_TRUE(notebook.end_check());
}

TEST_F(Turns, EveryRouteGetsRoom) {
  Job idle({kSwaps, kSoonIdle}, 256 * kMiB);
  start();
  for (const Route route : {kBlocks, kAsync, kPhysical, kFlatArray}) {
    Hoard hoard;
    EXPECT_TRUE(hoard.take(route, kJob)) << kRouteNames.at(route);
    hoard.release();
    EXPECT_TRUE(idle.is_intact());
  }
}

TEST_F(Turns, AContextGetsRoom) {
  Job idle({"HBMSHIM_SWAP=1G", kSoonIdle}, 420 * kMiB);
  Job newcomer({}, 8 * kMiB);
  EXPECT_FALSE(idle.is_on_card());
}

TEST_F(Turns, AFullGroupIsLeftByAMemberAndNotByAnOutsider) {
  set({"CUDASIM_DEVICES=2G"});
  Job outsider({kSwaps, kSoonIdle});
  set({"HBMSHIM_GROUP=team", "HBMSHIM_LIMIT=400M"});
  Job first({kSwaps, kSoonIdle});
  Job second({kSwaps, kSoonIdle});
  EXPECT_TRUE(first.is_intact());
  EXPECT_TRUE(second.is_intact());
  EXPECT_EQ(outsider.swap().totals.departures, 0U);
  EXPECT_LE(first.run("held") + second.run("held"), 404 * kMiB);
}

TEST_F(Turns, NobodyLeavesWithoutTheSettingOrForAHopelessRequest) {
  Job fixed({kSoonIdle}, 100 * kMiB);
  Job willing({kSwaps, kSoonIdle}, 100 * kMiB);
  start();
  EXPECT_CU_EQ(try_allocate(280 * kMiB), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(fixed.swap().totals.departures + willing.swap().totals.departures, 0U);
  EXPECT_CU(try_allocate(180 * kMiB));
  EXPECT_TRUE(fixed.is_on_card());
}

TEST_F(Turns, AJobGivesNoMoreThanItsSetting) {
  Job idle({"HBMSHIM_SWAP=64M", kSoonIdle});
  start();
  allocate_all(8 * kMiB);
  EXPECT_GT(idle.swap().holding.swapped, 50 * kMiB);
  EXPECT_LE(idle.swap().holding.swapped, 64 * kMiB);
}

TEST_F(Turns, TheLongestIdleLeavesFirst) {
  Job older({kSwaps, kSoonIdle}, 100 * kMiB);
  Job newer({kSwaps, kSoonIdle}, 100 * kMiB);
  start();
  std::this_thread::sleep_for(200ms);
  allocate(140 * kMiB);
  EXPECT_FALSE(older.is_on_card());
  EXPECT_TRUE(newer.is_on_card());
}

TEST_F(Turns, WhatCouldBeHadCountsAsFree) {
  start();
  Job job({kSwaps, "HBMSHIM_SWAP_AFTER=1s"});
  keep_busy(job);
  EXPECT_LT(reported_free(), kJob);
  EXPECT_TRUE(has_worked(job));
  EXPECT_TRUE(eventually([] { return reported_free() > kCard - 2 * kContext - 8 * kMiB; }))
      << reported_free();
  EXPECT_CU(try_allocate(reported_free() - 16 * kMiB));
}

TEST_F(Turns, ABusyJobStaysForAnEqualWithoutSwapAndLeavesForAHigherOne) {
  Job busy({kSwaps, "HBMSHIM_SWAP_AFTER=2s", "HBMSHIM_TURN=0"});
  keep_busy(busy);
  Puppet equal;
  equal.run("start");
  EXPECT_CU_EQ(equal.attempt("allocate", {kJob}), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(busy.swap().totals.departures, 0U);
  {
    Job urgent({"HBMSHIM_PRIORITY=1"});
    EXPECT_FALSE(busy.is_on_card());
    EXPECT_TRUE(urgent.is_intact());
  }
  EXPECT_TRUE(has_worked(busy));
}

TEST_F(Turns, ALowerJobIsRefusedBesideABusyHigherOneUnlessItWaits) {
  Job high({kSwaps, "HBMSHIM_SWAP_AFTER=1s", "HBMSHIM_TURN=0", "HBMSHIM_PRIORITY=5"});
  keep_busy(high);
  {
    Puppet low({kSwaps});
    low.run("start");
    EXPECT_CU_EQ(low.attempt("allocate", {kJob}), CUDA_ERROR_OUT_OF_MEMORY);
  }
  Puppet patient({kSwaps, "HBMSHIM_WAIT=1m"});
  patient.run("start");
  patient.begin("allocate", {kJob});
  EXPECT_FALSE(patient.has_output(1500ms));
  EXPECT_TRUE(has_worked(high));
  EXPECT_CU(patient.finish());
}

TEST_F(Turns, AJobThatCannotLeaveTakesNoTurn) {
  Job busy({kSwaps, kNeverIdle, "HBMSHIM_TURN=0"});
  for (const char* setting : {"HBMSHIM_MOVE=0", "HBMSHIM_SWAP=2M"}) {
    Puppet fixed({kSwaps, setting});
    fixed.run("start");
    EXPECT_CU_EQ(fixed.attempt("allocate", {kJob}), CUDA_ERROR_OUT_OF_MEMORY) << setting;
  }
}

TEST_F(Turns, TheFirstBlockOnAFullCardCanLeaveAgain) {
  Job idle({kSwaps, kSoonIdle});
  Puppet newcomer({kSwaps});
  newcomer.run("start");
  Puppet stranger({kWithoutShim});
  stranger.run("start");
  stranger.run("exhaust", {kBlocks});
  EXPECT_EQ(newcomer.run("in_pool", {newcomer.run("allocate", {64 * kMiB})}), 1U);
}

TEST_F(Turns, AJobThatIsSuspendedWhileItWaitsTakesNothingAndComesBack) {
  set({"HBMSHIM_LIMIT=300M"});
  Job job({"HBMSHIM_WAIT=1s"}, 140 * kMiB);
  job.begin("allocate", {120 * kMiB});
  ASSERT_TRUE(eventually([&] { return logged("waiting up to") == 1; }));
  command({"suspend", "--pid", job.id()});
  std::this_thread::sleep_for(300ms);
  EXPECT_LE(cudasim_card_bytes(0), kContext + kKeptBySwap);
  command({"resume", "--pid", job.id()});
  EXPECT_CU_EQ(job.finish(), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_TRUE(job.is_intact());
}

TEST_F(Turns, AJobThatIsSuspendedWhileItWaitsForItsTurnKeepsNobodyWaiting) {
  set({kSwaps, kNeverIdle, "HBMSHIM_TURN=1h"});
  std::optional<Job> holder(std::in_place);
  Job waiter({}, 8 * kMiB);
  waiter.begin("allocate", {kJob});
  ASSERT_TRUE(eventually([&] { return waiter.swap().want.bytes > 0; }));
  command({"suspend", "--pid", waiter.id()});
  EXPECT_EQ(waiter.swap().want.bytes, 0U);
  holder.reset();
  command({"resume", "--pid", waiter.id()});
  EXPECT_CU(waiter.finish());
}

TEST_F(Turns, AJobThatIsStuckOnOneCardHoldsNobodyUpOnTheOther) {
  set({"CUDASIM_DEVICES=512M,512M", kSwaps, kSoonIdle});
  Job both({}, 8 * kMiB);
  both.run("start", {1});
  both.run("allocate", {kJob});
  command({"suspend", "--until-used", "--pid", both.id()});
  Puppet stranger({kWithoutShim});
  stranger.run("start", {1});
  stranger.run("allocate", {300 * kMiB});
  both.begin("allocate", {64 * kMiB});
  EXPECT_TRUE(both.is_held());

  Job first;
  Job second;
  EXPECT_TRUE(first.is_intact());
  EXPECT_TRUE(second.is_intact());
  EXPECT_EQ(logged("as the room is being made for another"), 0U);
}

TEST_F(Turns, AJobWithALongKernelIsNotIdle) {
  Job job({kSwaps, kSoonIdle});
  job.run("spin", {60'000});
  start();
  EXPECT_CU_EQ(try_allocate(kJob), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_TRUE(job.is_on_card());
}

// As when its kernel spins for a rank that is off another card.
TEST_F(Turns, AJobComesBackOnTheHostIfTheHolderNeverPauses) {
  Job away({kSwaps, "HBMSHIM_PRIORITY=1"});
  command({"suspend", "--until-used", "--pid", away.id()});
  Job holder({kSwaps});
  holder.run("spin", {600'000});
  away.begin_check();
  ASSERT_TRUE(away.has_output(50s));
  EXPECT_TRUE(away.end_check());
  EXPECT_GT(away.run("mapped_on_host"), 0U);
  holder.signal(SIGKILL);
  EXPECT_TRUE(eventually([&] { return away.run("mapped_on_host") == 0; }));
  EXPECT_TRUE(away.is_intact());
}

TEST_F(Turns, ThreeBusyJobsThatEachNeedMostOfTheRoomAllFinish) {
  constexpr uint64_t kPart = 20 * kMiB;
  std::array<std::optional<Puppet>, 3> jobs;
  for (auto& job : jobs) job.emplace(Settings{kSwaps, kNeverIdle, "HBMSHIM_TURN=150ms"}).run("start");
  std::vector<std::future<void>> threads;
  threads.reserve(jobs.size());
  std::atomic<int> finished = 0;
  for (auto& job : jobs) {
    threads.push_back(std::async(std::launch::async, [&] {
      // They all load at once, piece by piece.
      std::vector<uint64_t> blocks(kJob / kPart);
      for (uint64_t& block : blocks) job->run("stamp", {block = job->run("allocate", {kPart}), kPart, 1});
      // None ends before each has had three more turns, so a starved one would hold up all.
      const uint64_t enough = swap_of(job->pid()).totals.returns + 3;
      for (bool is_done = false; finished < 3;) {
        for (const uint64_t block : blocks) job->run("work", {block, kPart, 1, 2});
        if (!is_done && (is_done = swap_of(job->pid()).totals.returns >= enough)) ++finished;
      }
      job->close_input();
      EXPECT_EQ(job->wait(), 0);
    }));
  }
  for (auto& thread : threads) thread.get();
}

TEST_F(Turns, AKilledAskerOrHolderHoldsNobodyUp) {
  Job holder({kSwaps, kSoonIdle});
  holder.run("slow_down_copies", {20});
  for (const bool asker_dies : {true, false}) {
    Puppet asker;
    asker.run("start");
    asker.begin("allocate", {300 * kMiB});
    ASSERT_TRUE(eventually([&] { return swap_of(asker.pid()).want.question != 0; }));
    (asker_dies ? asker : holder).signal(SIGKILL);
    if (asker_dies) {
      holder.run("stamp", {holder.block, holder.bytes, holder.seed + 1});
      EXPECT_EQ(holder.run("has_stamp", {holder.block, holder.bytes, holder.seed + 1}), 1U);
    } else {
      EXPECT_CU(asker.finish());
    }
  }
}

TEST_F(Turns, AStoppedHolderIsNotWaitedFor) {
  Job holder({kSwaps, kSoonIdle});
  start({kSwaps});
  holder.stop();
  EXPECT_CU_EQ(try_allocate(kJob), CUDA_ERROR_OUT_OF_MEMORY);
}

TEST_F(Turns, CtrlCEndsAWaitForATurn) {
  Job holder({kSwaps, kNeverIdle, "HBMSHIM_TURN=1h"});
  Puppet waiter({kSwaps, "HBMSHIM_TURN=1h"});
  waiter.run("start");
  waiter.run("catch", {SIGINT});
  waiter.begin("allocate", {kJob});
  ASSERT_TRUE(eventually([&] { return logged("until pid " + holder.id()) == 1; }));
  EXPECT_TRUE(mentions(command({"status"}), "has been waiting for 200 MiB"));
  EXPECT_TRUE(eventually([&] { return waiter.signal(SIGINT), waiter.has_output(500ms); }));
  EXPECT_CU_EQ(waiter.finish(), CUDA_ERROR_OUT_OF_MEMORY);
}

TEST_F(Turns, AMadeUpHolderIsGivenUpOn) {
  Job stranger({kWithoutShim}, 300 * kMiB);
  start();
  meeting::Neighbours liar(path("run"), {kFirstCard, kCard});
  std::atomic<bool> ends = false;
  auto lying = std::async(std::launch::async, [&] {
    for (; !ends; std::this_thread::sleep_for(1ms)) {
      const uint64_t question = liar.seats().empty() ? 0 : liar.seats().front().record.swap.want.question;
      liar.publish([&](meeting::SeatRecord& record) {
        record.swap.tenure.allows_swap = 1;
        record.swap.holding.swappable = kCard;
        record.swap.answers.front() = {question, meeting::Answer::kGiven};
      });
      liar.keep_seat();
    }
  });
  std::this_thread::sleep_for(50ms);
  EXPECT_CU_EQ(try_allocate(kJob), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(logged("makes way"), 1U) << "it was not believed at all";
  ends = true;
  lying.get();
}

}  // namespace
}  // namespace hbmshim::test
