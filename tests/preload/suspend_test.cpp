// `hbmshim suspend` and `resume`, and what can go wrong around them.
#include <sys/resource.h>

#include <csignal>
#include <fstream>

#include "shim/meeting/order.h"
#include "tests/preload/support/swap_test.h"

namespace hbmshim::test {
namespace {

using meeting::Residence;
using namespace std::chrono_literals;

class Suspend : public Swap {
 protected:
  static constexpr size_t kSmallJob = 32 * kMiB;
};

TEST_F(Suspend, HoldsAJobOffTheCardUntilItIsResumed) {
  Job job({"HBMSHIM_TRACE=" + path("traces")});
  EXPECT_TRUE(mentions(command({"suspend", "--pid", job.id()}), "200.0 MiB are off the card"));
  EXPECT_LE(cudasim_card_bytes(0), kContext + kKeptBySwap);
  job.begin_check();
  EXPECT_TRUE(job.is_held());
  EXPECT_TRUE(mentions(command({"status"}), "suspended"));
  EXPECT_TRUE(mentions(command({"status"}), "has 200 MiB off the card"));
  const std::string json = command({"status", "--json"});
  for (const char* part : {R"("state": "suspended")", R"("swapped_bytes": 209715200)",
                           R"("unmovable_bytes": 75497472)", R"("swap_outs": 1)"})
    EXPECT_TRUE(mentions(json, part));
  EXPECT_TRUE(mentions(command({"metrics"}), R"(state="suspended"} 1)"));

  command({"resume", "--pid", job.id()});
  EXPECT_TRUE(job.is_on_card());
  EXPECT_TRUE(job.end_check());
  job.close_input();
  EXPECT_EQ(job.wait(), 0);
  EXPECT_TRUE(mentions(command({"report", path("traces")}), "1 suspend and 1 return"));
  EXPECT_TRUE(mentions(command({"report", "--json", path("traces")}), R"("in_bytes": 209715200)"));
  EXPECT_TRUE(mentions(command({"export", "-f", "chrome", path("traces")}), "suspend"));
}

TEST_F(Suspend, UntilUsedEndsWithTheNextCall) {
  Job job({}, kSmallJob);
  command({"suspend", "--until-used", "--pid", job.id()});
  EXPECT_TRUE(mentions(command({"status", "--json"}), R"("state": "swapped")"));
  EXPECT_TRUE(job.is_intact());
}

TEST_F(Suspend, CanBeRepeatedAndResumeNeedsNone) {
  Job job({}, kSmallJob);
  for (const char* verb : {"resume", "suspend", "suspend", "resume", "resume"})
    command({verb, "--pid", job.id()});
  EXPECT_TRUE(job.is_intact());
}

TEST_F(Suspend, AGroupLeavesItsLimitToo) {
  set({"HBMSHIM_GROUP=team", "HBMSHIM_LIMIT=400M"});
  Job first({}, kSmallJob);
  Job second({}, kSmallJob);
  Job other({"HBMSHIM_GROUP=other"}, kSmallJob);
  second.begin("work", {second.block, second.bytes, second.seed, UINT64_MAX});
  command({"suspend", "team"});
  EXPECT_FALSE(first.is_on_card() || second.is_on_card());
  EXPECT_TRUE(other.is_on_card());
  std::string why_not;
  const auto group = ledger::read_group(path("run"), "team", why_not);
  for (const ledger::MemberReport& member : group.value().cards.at(0).members)
    EXPECT_LE(member.charge, kContext + kKeptBySwap);

  command({"resume", "team"});
  second.begin_check();
  EXPECT_CU(second.finish());
  EXPECT_TRUE(second.end_check());
  EXPECT_TRUE(first.is_intact());
}

TEST_F(Suspend, NoMemberMovesIfOneCannotPause) {
  set({"HBMSHIM_GROUP=team"});
  Job quiet({}, kSmallJob);
  Job spinning({}, kSmallJob);
  spinning.run("spin", {60'000});
  EXPECT_TRUE(mentions(refusal({"suspend", "team", "--timeout", "600ms"}),
                       "pid " + spinning.id() + ": the GPU's work did not end in time"));
  EXPECT_TRUE(quiet.is_intact());
  EXPECT_EQ(quiet.swap().totals.departures, 0U);
  EXPECT_TRUE(mentions(command({"status"}), "could not leave: the GPU's work did not end in time"));
}

TEST_F(Suspend, TriesUntilALongKernelHasEnded) {
  Job job({}, kSmallJob);
  job.run("spin", {700});
  command({"suspend", "--pid", job.id()});
  EXPECT_FALSE(job.is_on_card());
}

TEST_F(Suspend, FailsWithTheCauseIfTheHostHasNoMemory) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer needs all its addresses";
  Job job;
  command({"suspend", "--until-used", "--pid", job.id()});  // which starts its threads
  EXPECT_TRUE(job.is_intact());
  std::this_thread::sleep_for(200ms);
  size_t pages = 0;
  std::ifstream("/proc/" + job.id() + "/statm") >> pages;
  const rlimit limit{pages * getpagesize() + 100 * kMiB, RLIM_INFINITY};
  ASSERT_EQ(prlimit(job.pid(), RLIMIT_AS, &limit, nullptr), 0);
  EXPECT_TRUE(mentions(refusal({"suspend", "--pid", job.id()}), "the kernel refuses more host memory"));
  EXPECT_TRUE(job.is_intact());
}

TEST_F(Suspend, AResumeWithoutRoomWaitsAndSaysForWhom) {
  Job job;
  command({"suspend", "--pid", job.id()});
  Job stranger({kWithoutShim}, 300 * kMiB);
  const auto resuming = begin_command({"resume", "--pid", job.id()});
  EXPECT_TRUE(mentions(resuming->read_line().value_or(""), "the room is held by pid " + stranger.id()));
  EXPECT_TRUE(mentions(command({"status", "--json"}), R"("state": "waiting")"));
  EXPECT_LE(job.run("held"), kContext + kKeptBySwap) << "it takes no half";
  stranger.run("free", {stranger.block});
  EXPECT_EQ(resuming->wait(), 0);
  EXPECT_TRUE(job.is_intact());
}

TEST_F(Suspend, AResumeGetsANeighboursIdleChunks) {
  Job job;
  command({"suspend", "--pid", job.id()});
  Job neighbour({"HBMSHIM_POOL=300M"}, 300 * kMiB);
  neighbour.run("free", {neighbour.block});
  command({"resume", "--pid", job.id()});
  EXPECT_TRUE(job.is_intact());
}

TEST_F(Suspend, AResumeDropsItsHolesIfItMust) {
  start({"CUDASIM_DEVICES=16G"});
  std::vector<CUdeviceptr> blocks(32);
  for (CUdeviceptr& block : blocks) stamp(block = allocate(2 * kMiB), 2 * kMiB, &block - blocks.data());
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (i % 4 != 0) MUST(cuMemFree(blocks[i]));
  }
  succeed(hbmshim_swap_out());
  Puppet stranger({kWithoutShim});
  stranger.run("start");
  stranger.run("allocate", {driver_free() - 20 * kMiB});
  for (size_t i = 0; i < blocks.size(); i += 4) EXPECT_TRUE(has_stamp(blocks[i], 2 * kMiB, i));
}

TEST_F(Suspend, BadNamesAreRefusedWithTheirCause) {
  Job job({}, kSmallJob);
  EXPECT_TRUE(mentions(refusal({"suspend"}), "name either a GROUP or one process"));
  EXPECT_TRUE(mentions(refusal({"resume", "team", "--pid", job.id()}), "name either a GROUP or one process"));
  EXPECT_TRUE(mentions(refusal({"suspend", "nobody"}), "no group"));
  EXPECT_TRUE(mentions(refusal({"suspend", "--pid", "x"}), "cannot read"));
  EXPECT_TRUE(mentions(refusal({"suspend", "--pid", "99999999"}), "there is no process 99999999"));
  EXPECT_TRUE(mentions(refusal({"suspend", "--pid", own_pid()}), "has no GPU memory under hbmshim"));
  EXPECT_TRUE(
      mentions(refusal({"suspend", "--pid", job.id(), "--timeout", "soon"}), "--timeout: cannot read"));
  job.stop();
  EXPECT_TRUE(mentions(refusal({"suspend", "--pid", job.id()}), "is stopped"));
}

TEST_F(Suspend, AnotherUsersOrderIsIgnored) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root";
  Job job({}, kSmallJob);
  const std::vector<meeting::Id> ids = {seats().at(0).id};
  for (const uid_t owner : {12345, 0}) {
    job.stop();  // until the file has its owner
    meeting::IssuedOrder order(path("run"), ids, {meeting::Step::kLeave, 0, 1s});
    ASSERT_EQ(chown(path("run/hbmshim-order-" + std::to_string(order.id())).c_str(), owner, 0), 0);
    job.signal(SIGCONT);
    const auto end = std::chrono::steady_clock::now() + (owner == 0 ? kDeadline : 1s);
    eventually([&] {
      order.renew(meeting::Step::kLeave);
      return !job.is_on_card() || std::chrono::steady_clock::now() > end;
    });
    EXPECT_EQ(job.is_on_card(), owner != 0);
  }
}

struct Moment {
  const char* name;
  int signal;
};
class KilledCommand : public Suspend, public testing::WithParamInterface<Moment> {};

TEST_P(KilledCommand, LeavesAGroupRunningOrSuspendedAsAWhole) {
  set({"HBMSHIM_GROUP=team"});
  Job first({}, 8 * kMiB);
  Job second({}, 8 * kMiB);
  second.run("slow_down_copies", {10});
  const bool is_stop = GetParam().signal == SIGSTOP;
  for (auto delay = is_stop ? 40ms : 0ms; delay <= (is_stop ? 40ms : 200ms); delay += 20ms) {
    const auto suspending = begin_command({"suspend", "team"});
    std::this_thread::sleep_for(delay);
    suspending->signal(GetParam().signal);
    first.begin_check();
    second.begin_check();
    // Either both answer by themselves, or both are suspended.
    const auto state = [](Job& job) {
      return job.swap().tenure.residence == Residence::kSuspended ? 2 : job.has_output(1ms) ? 1 : 0;
    };
    ASSERT_TRUE(eventually([&] { return state(first) != 0 && state(first) == state(second); }))
        << delay.count();
    command({"resume", "team"});
    EXPECT_TRUE(first.end_check());
    EXPECT_TRUE(second.end_check());
  }
}

INSTANTIATE_TEST_SUITE_P(, KilledCommand,
                         testing::Values(Moment{"Killed", SIGKILL}, Moment{"Stopped", SIGSTOP}), kByName);

TEST_F(Suspend, AMemberThatIsKilledLeavesTheRestSuspended) {
  set({"HBMSHIM_GROUP=team"});
  Job survivor({}, kSmallJob);
  Job victim({}, kSmallJob);
  victim.run("slow_down_copies", {200});
  const auto suspending = begin_command({"suspend", "team"});
  ASSERT_TRUE(eventually([&] { return victim.swap().to_move > 0; }));
  victim.signal(SIGKILL);
  EXPECT_EQ(suspending->wait(), 0) << suspending->read_rest();
  command({"resume", "team"});
  EXPECT_TRUE(survivor.is_intact());
}

TEST_F(Suspend, AMemberThatExitsDuringTheCopyLeavesTheRestSuspended) {
  set({"HBMSHIM_GROUP=team"});
  Job survivor({}, 8 * kMiB);
  Job leaver;
  leaver.run("slow_down_copies", {20});
  const auto suspending = begin_command({"suspend", "team"});
  ASSERT_TRUE(eventually([&] { return leaver.swap().to_move > 0; }));
  leaver.close_input();
  EXPECT_EQ(leaver.wait(), 0);
  EXPECT_EQ(suspending->wait(), 0) << suspending->read_rest();
  EXPECT_FALSE(survivor.is_on_card());
}

TEST_F(Suspend, AMemberThatIsStoppedForAMomentIsStillSuspended) {
  Job job;
  job.run("slow_down_copies", {20});
  const auto suspending = begin_command({"suspend", "--pid", job.id()});
  ASSERT_TRUE(eventually([&] { return job.swap().to_move > 0; }));
  job.stop();
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  job.signal(SIGCONT);
  EXPECT_EQ(suspending->wait(), 0) << suspending->read_rest();
  EXPECT_FALSE(job.is_on_card());
}

TEST_F(Suspend, ASuspendedJobEndsOnSigterm) {
  for (const bool is_held : {false, true}) {
    Job job({}, kSmallJob);
    command({"suspend", "--pid", job.id()});
    if (is_held) job.begin_check();
    EXPECT_TRUE(job.is_held());
    job.signal(SIGTERM);
    EXPECT_EQ(job.wait(), 128 + SIGTERM);
  }
}

TEST_F(Suspend, ASigtermWithAHandlerLetsTheHeldCallReturnEvenOnAFullCard) {
  for (const bool comes_first : {false, true}) {
    Job job;
    job.run("catch", {SIGTERM});
    command({"suspend", "--pid", job.id()});
    Job stranger({kWithoutShim}, 300 * kMiB);
    if (comes_first) job.signal(SIGTERM);
    job.begin("has_stamp_on_thread", {job.block, job.bytes, job.seed});
    if (!comes_first) {
      EXPECT_TRUE(job.is_held());
      job.signal(SIGTERM);
    }
    EXPECT_TRUE(job.end_check());
    EXPECT_EQ(job.run("signals"), 1U);
  }
}

TEST_F(Suspend, TheProgramsSignalHandlersAreAsItHasSetThem) {
  constexpr auto kFirst = [](int) {};
  static volatile std::sig_atomic_t chained = 0;
  static struct sigaction before {};
  start();
  const CUdeviceptr block = allocate(kMiB);
  std::signal(SIGINT, kFirst);
  std::signal(SIGTERM, kFirst);
  succeed(hbmshim_swap_out());
  struct sigaction chaining {};
  chaining.sa_flags = SA_SIGINFO;
  chaining.sa_sigaction = [](int signal, siginfo_t* details, void* context) {
    chained = chained + 1;
    before.sa_sigaction(signal, details, context);
  };
  sigaction(SIGTERM, &chaining, &before);
  read_word(block);
  EXPECT_EQ(std::signal(SIGINT, SIG_DFL), +kFirst);
  succeed(hbmshim_swap_out());
  raise(SIGTERM);
  EXPECT_EQ(chained, 1);
}

TEST_F(Suspend, ACommandThatIsStoppedAndGoesOnStartsAgain) {
  set({"HBMSHIM_GROUP=team"});
  Job first({}, 8 * kMiB);
  Job second({}, 8 * kMiB);
  second.run("slow_down_copies", {300});
  const auto suspending = begin_command({"suspend", "team"});
  ASSERT_TRUE(eventually([&] { return first.swap().reply.done == meeting::Step::kCopy; }));
  suspending->signal(SIGSTOP);
  EXPECT_TRUE(first.is_intact());
  suspending->signal(SIGCONT);
  EXPECT_EQ(suspending->wait(), 0);
  EXPECT_FALSE(first.is_on_card() || second.is_on_card());
}

TEST_F(Suspend, ASuspendedJobCanForkAndExit) {
  Job job({}, kSmallJob);
  const uint64_t module = job.run("load_module");
  command({"suspend", "--pid", job.id()});
  job.run("unload_module", {module});
  job.run("fork");
  job.run("free", {job.block});
  job.run("release_context");
  job.close_input();
  EXPECT_EQ(job.wait(), 0);
}

TEST_F(Suspend, AnExitHandlerGetsItsMemoryBack) {
  for (const bool is_early : {false, true}) {
    Puppet job;
    job.run("start");
    // The first allocation starts the library's threads, which end before the handlers that are older.
    if (is_early) job.run("check_in_exit_handler");
    job.run("stamp", {job.run("allocate", {kSmallJob}), kSmallJob, 1});
    if (!is_early) job.run("check_in_exit_handler");
    command({"suspend", "--until-used", "--pid", std::to_string(job.pid())});
    job.close_input();
    EXPECT_EQ(job.read_line(), "1");
    EXPECT_EQ(job.wait(), 0);
  }
}

}  // namespace
}  // namespace hbmshim::test
