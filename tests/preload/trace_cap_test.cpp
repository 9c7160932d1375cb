// A trace that outgrows its cap.
#include <fcntl.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "shim/base/descriptor.h"
#include "tests/preload/support/recorded.h"

namespace hbmshim::test {
namespace {

class TraceCap : public TraceTest {
 protected:
  static constexpr size_t kCap = 64 << 10;
  static constexpr size_t kPairsPerCap = kCap / 25;

  static void churn(size_t pairs) {
    for (size_t i = 0; i < pairs; ++i) MUST(cuMemFree(allocate(4096)));
  }
};

TEST_F(TraceCap, KeepsTheEndThePeakAndTheTotalsOfManyThreads) {
  start({"HBMSHIM_TRACE_CAP=64K"});
  MUST(cuMemFree(allocate(300 * kMiB)));
  allocate(100 * kMiB);
  std::array<std::future<void>, 4> threads;
  for (auto& thread : threads) thread = on_thread([] { churn(2 * kPairsPerCap); });
  // A reader finds a whole trace at any time.
  while (!is_done(threads.back())) ASSERT_FALSE(analysed().lacks_calls());
  for (auto& thread : threads) thread.get();
  EXPECT_EQ(try_allocate(kGiB), CUDA_ERROR_OUT_OF_MEMORY);

  const analysis::ProcessSummary process = analysed();
  EXPECT_LE(std::filesystem::file_size(process.path), kCap);
  EXPECT_GT(process.dropped_events, 14 * kPairsPerCap);
  EXPECT_EQ(process.device.allocations, 8 * kPairsPerCap + 2);
  EXPECT_EQ(process.device.peak_bytes, 300 * kMiB);
  EXPECT_EQ(process.device.leaked_bytes, 100 * kMiB);
  EXPECT_TRUE(process.ended_by_refusal());
  EXPECT_EQ(logged("ends here"), 0);
}

TEST_F(TraceCap, IsWholeAfterAKillAtAnyTime) {
  for (unsigned round = 0; round < 12; ++round) {
    set({"HBMSHIM_TRACE=" + path("round" + std::to_string(round))});
    const size_t pairs = 2 * kPairsPerCap + round * kPairsPerCap / 24;
    in_forked_child([&] {
      start({"HBMSHIM_TRACE_CAP=64K"});
      churn(pairs);
      return raise(SIGKILL);
    });
    const analysis::Analysis analysis = analysis::analyse({path("round" + std::to_string(round))});
    ASSERT_EQ(analysis.processes.size(), 1U);
    EXPECT_FALSE(analysis.processes[0].lacks_calls());
    EXPECT_EQ(analysis.processes[0].device.frees, pairs);
  }
}

TEST_F(TraceCap, TriesAgainAfterALackOfDescriptors) {
  start({"HBMSHIM_TRACE_CAP=64K"});
  churn(1);
  const Descriptor opened(open(trace_files().at(0).c_str(), O_RDONLY | O_CLOEXEC));
  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit none{0, usual.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &none), 0);
  // With seven eighths of the cap written, the writer has waited for an attempt.
  for (trace::Header header; trace::Commit::of(header.commit).length < kCap / 8 * 7 + 200; churn(1))
    ASSERT_EQ(pread(opened.get(), &header, sizeof header, 0), sizeof header);
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
  EXPECT_TRUE(eventually([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    churn(1);
    return analysed().dropped_events > 0;
  }));
}

TEST_F(TraceCap, AForkedChildDoesNotKeepTheFile) {
  start();
  const auto holds_trace = [] {
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
      if (std::error_code gone; read_symlink(entry, gone).extension() == ".hbmtrace") return 1;
    }
    return 0;
  };
  EXPECT_EQ(holds_trace(), 1);
  EXPECT_EQ(in_forked_child(holds_trace), 0);
}

TEST_F(TraceCap, FollowsAFileThatWasMoved) {
  start({"HBMSHIM_TRACE_CAP=64K"});
  std::filesystem::rename(trace_files().at(0), path("moved.hbmtrace"));
  churn(3 * kPairsPerCap);
  EXPECT_TRUE(trace_files().empty());
  EXPECT_EQ(analysis::analyse({path("moved.hbmtrace")}).processes.at(0).device.frees, 3 * kPairsPerCap);
}

TEST_F(TraceCap, DoesNotBringBackAFileThatWasDeleted) {
  start({"HBMSHIM_TRACE_CAP=64K"});
  std::filesystem::remove(trace_files().at(0));
  churn(3 * kPairsPerCap);
  EXPECT_TRUE(trace_files().empty());
  EXPECT_EQ(logged("its file is no longer there"), 1);
}

TEST_F(TraceCap, EndsThereIfItsLiveBlocksFillIt) {
  start({"HBMSHIM_TRACE_CAP=64K"});
  for (int i = 0; i < 5000; ++i) allocate(512);
  EXPECT_EQ(try_allocate(kGiB), CUDA_ERROR_OUT_OF_MEMORY);
  const Recorded now = recorded();
  EXPECT_EQ(now.header.ending, trace::Ending::kSizeCap);
  EXPECT_NEAR(std::filesystem::file_size(now.path), kCap - 100, 100);
  EXPECT_EQ(logged("(HBMSHIM_TRACE_CAP), and its start cannot be dropped: its stacks and live blocks"), 1);
  EXPECT_EQ(logged("2.4 MiB in 5000 allocations"), 1) << "the holders are known all the same";
}

}  // namespace
}  // namespace hbmshim::test
