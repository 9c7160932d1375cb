// A trace's file: its name, what survives, and how it ends without ending the job.

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <random>
#include <thread>

#include "tests/preload/support/recorded.h"

namespace hbmshim::test {
namespace {

using TraceFile = TraceTest;

void make_pairs(size_t count) {
  for (size_t i = 0; i < count; ++i) MUST(cuMemFree(allocate(4096)));
}

TEST_F(TraceFile, IsNamedByHostRankAndPid) {
  Puppet puppet({"RANK=3", "SLURM_PROCID=0"});
  puppet.run("start");
  const Recorded now = recorded();
  EXPECT_TRUE(now.path.ends_with("-rank3-" + std::to_string(puppet.pid()) + ".hbmtrace")) << now.path;
  EXPECT_EQ(now.process.rank, 3);
  EXPECT_EQ(now.process.pid, puppet.pid());
  EXPECT_EQ(now.process.command, std::vector<std::string>{PUPPET});
  EXPECT_NEAR(now.process.start_unix_ns / 1e9, time(nullptr), 60);
}

TEST_F(TraceFile, AProgramThatNeverStartsCudaLeavesNone) {
  output_of({"ls"});
  EXPECT_FALSE(std::filesystem::exists(path("deep")));
}

TEST_F(TraceFile, AnExecGetsItsOwnAndAForkNone) {
  Puppet puppet;
  for (const uint64_t bytes : {1, 2}) {
    puppet.run("start");
    puppet.run("allocate", {bytes});
    puppet.run(bytes == 1 ? "exec" : "fork");
  }
  const std::vector<std::string> files = trace_files();
  ASSERT_EQ(files.size(), 2);
  EXPECT_EQ(Recorded(files[0]).blocks.at(0).requested + Recorded(files[1]).blocks.at(0).requested, 3);
}

TEST_F(TraceFile, AForkedChildThatExitsLeavesItAlone) {
  start();
  allocate(1);
  EXPECT_EQ(in_forked_child([] { return try_allocate(2) == CUDA_SUCCESS ? 1 : 0; }), 0);
  make_pairs(1000);
  EXPECT_EQ(recorded().blocks.size(), 1001);
}

TEST_F(TraceFile, AKillWhileItIsMadeLeavesNoneThatIsUnreadable) {
  set({"HBMSHIM_RUNTIME_DIR=/dev/null/none"});  // so the first blocks to be reserved are the trace's
  const auto die_in_fallocate = [] {
    sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                           BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fallocate, 0, 1),
                           BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
                           BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    const sock_fprog filter{std::size(steps), steps};
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) return 1;
    return cuInit(0) == CUDA_SUCCESS ? 0 : 2;
  };
  const int status = in_forked_child(die_in_fallocate);
  if (status == 1) GTEST_SKIP() << "no seccomp";
  ASSERT_EQ(status, -1);
  ASSERT_EQ(trace_files().size(), 1);
  EXPECT_FALSE(trace_files()[0].ends_with(".hbmtrace")) << trace_files()[0];
}

TEST_F(TraceFile, HoldsEveryCallThatReturnedBeforeAKill) {
  std::mt19937 random(5);
  for (int round = 0; round < 5; ++round) {
    std::filesystem::remove_all(path("deep"));
    Puppet puppet;
    puppet.run("start");
    const size_t returned = 1 + random() % 1000;
    for (size_t i = 0; i < returned; ++i) puppet.run("allocate", {512});
    puppet.begin("allocate", {512});
    puppet.signal(SIGKILL);
    puppet.wait();
    const Recorded now = recorded();
    EXPECT_EQ(now.header.ending, trace::Ending::kNone);
    EXPECT_TRUE(now.blocks.size() == returned || now.blocks.size() == returned + 1) << now.blocks.size();
  }
}

TEST_F(TraceFile, IsTrimmedAtExitAndHoldsTheFreesOfExitHandlers) {
  Puppet puppet;
  puppet.run("start");
  puppet.run("free_in_exit_handler", {puppet.run("allocate", {1})});
  puppet.close_input();
  ASSERT_EQ(puppet.wait(), 0);
  const Recorded now = recorded();
  EXPECT_EQ(now.header.ending, trace::Ending::kExited);
  EXPECT_EQ(now.alive(), 0);
  EXPECT_EQ(std::filesystem::file_size(now.path), trace::Commit::of(now.header.commit).length);
}

TEST_F(TraceFile, DoesNotHangAnExitFromASignalHandler) {
  if (kSanitized) GTEST_SKIP() << "the sanitizers object to such an exit";
  for (uint64_t microseconds = 2000; microseconds < 2010 && !HasFailure(); ++microseconds) {
    Puppet puppet;
    puppet.run("start");
    puppet.begin("mark_until_a_signal_handler_exits", {microseconds});
    EXPECT_EQ(puppet.wait(), 0);
  }
}

TEST_F(TraceFile, AnEventTakesAtMostFortyBytes) {
  start();
  make_pairs(5000);
  EXPECT_LE(trace::Commit::of(recorded().header.commit).length, 10'000 * 40);
}

TEST_F(TraceFile, EndsAtTheLimitOnFileSizes) {
  start();
  allocate(1);
  const rlimit limit{100'000, RLIM_INFINITY};
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
  make_pairs(5000);
  EXPECT_EQ(recorded().header.ending, trace::Ending::kWriteFailed);
  EXPECT_EQ(logged("File too large"), 1);
}

TEST_F(TraceFile, EndsOnAFullDisk) {
  std::filesystem::create_directories(path("deep/traces"));
  const std::vector<std::string> on_small_disk = {
      "unshare",
      "--map-root-user",
      "--mount",
      "--propagation=private",
      "sh",
      "-c",
      R"(mount --no-mtab -t tmpfs -o size=32k tmpfs "$0" && exec "$@")",
      path("deep/traces")};
  ChildProcess trial(
      [&] {
        auto line = on_small_disk;
        return line.emplace_back("true"), line;
      }(),
      {kWithoutShim}, ChildProcess::Stderr::kCapture);
  const std::string complaint = trial.read_rest();
  if (trial.wait() != 0) GTEST_SKIP() << "no private mount namespace: " << complaint;

  Puppet puppet(on_small_disk, {});
  puppet.run("start");
  for (int i = 0; i < 2000; ++i) puppet.run("allocate", {512});
  puppet.close_input();
  EXPECT_EQ(puppet.wait(), 0);
  EXPECT_EQ(logged("No space left on device"), 1);
}

TEST_F(TraceFile, NeverTouchesAFileThatHasTakenItsDescriptor) {
  start();
  const int number = descriptors("deep/traces").at(0);
  const int own = open(path("own").c_str(), O_RDWR | O_CREAT, 0600);
  ASSERT_EQ(dup2(own, number), number);
  make_pairs(2000);
  EXPECT_EQ(std::filesystem::file_size(path("own")), 0);
  EXPECT_EQ(write(number, "x", 1), 1);
  EXPECT_EQ(recorded().header.ending, trace::Ending::kWriteFailed);
}

TEST_F(TraceFile, AFolderThatCannotBeMadeCostsOnlyTheTrace) {
  std::ofstream(path("deep")).close();
  start();
  make_pairs(1);
  EXPECT_EQ(
      logged("running without a trace: cannot make a file in " + path("deep/traces") + ": Not a directory"),
      1);
}

}  // namespace
}  // namespace hbmshim::test
